"""Each op that runs once a batch gives the bits that it gives per record, on the values where kernels differ most."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.pipelines import STRING, Fixed, VarLen, example, outcomes, write
from tfrush.tf import TFRecordDataset, explain
from tfrush.tf._dropin.rules import RULES

ODD = [0.0, -0.0, np.inf, -np.inf, np.nan, 0.5, 1.5, -2.5, 3e9, -3e19, 3.4e38, 65520.0, 1e-7]
SPEC = {"x": STRING, "y": STRING, "n": Fixed([2, 3], tf.int64), "s": STRING, "list": VarLen(tf.int64)}
WEIGHTS = tf.constant([0.1, 7.0, -3.3])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    rng = np.random.default_rng(0)

    def floats():
        return np.where(rng.random(30) < 0.3, rng.choice(ODD, 30), rng.normal(size=30) * 100).astype("f").tobytes()

    def record():
        numbers = rng.integers(-(2**63), 2**63, 6) >> rng.integers(64, size=6)
        return example(x=floats(), y=floats(), n=numbers, s=rng.bytes(3), list=rng.integers(9, size=rng.integers(5)))

    return write(tmp_path_factory.mktemp("rules") / "odd.tfrecord", [record() for _ in range(150)])


def pipeline(cls, path, function):
    def parse(record):
        f = tf.io.parse_single_example(record, SPEC)
        x, y = (tf.reshape(tf.io.decode_raw(f[key], tf.float32), [2, 5, 3]) for key in "xy")
        return tuple(function(x, y, f["n"], f))

    return cls(path).map(parse).ragged_batch(67)


def each(functions, *arguments):
    return [function(*arguments) for function in functions]


def lists(x, y, n, f):
    tokens = tf.sparse.to_dense(f["list"])
    return tokens[1:] * 2, tokens[:-2], tokens[-9:3], tokens + tf.reshape(f["list"].values, [-1]), f["list"]


EXACT = {
    "unary": lambda x, y, n, f: each(
        [tf.negative, tf.abs, tf.square, tf.sign, tf.floor, tf.math.ceil, tf.round, tf.math.rint, tf.stop_gradient], x
    ),
    "tests": lambda x, y, n, f: (
        each([tf.math.is_nan, tf.math.is_inf, tf.math.is_finite], x)
        + each([tf.equal, tf.not_equal, tf.less, tf.less_equal, tf.greater, tf.greater_equal], x, y)
    ),
    "binary": lambda x, y, n, f: each([tf.add, tf.subtract, tf.multiply, tf.divide], x, y),
    "constants": lambda x, y, n, f: [x / 255, 3 / x, x / WEIGHTS, tf.raw_ops.Add(x=x, y=0.0), x / 3 * 7 - 1, y * 1.0],
    "broadcast": lambda x, y, n, f: [x * y[0, 0, 0], x[0, 0, 0] - WEIGHTS, x / y[0], tf.where(x > 0, y[0, 0], 2.0)],
    "clip": lambda x, y, n, f: [
        tf.clip_by_value(x, -1, 1),
        tf.raw_ops.ClipByValue(t=x, clip_value_min=0.5, clip_value_max=1.0),
    ],
    "casts": lambda x, y, n, f: (
        [tf.cast(x, t) for t in ("bool", "int32", "int64", "float16", "bfloat16", "float64")]
        + [tf.cast(n, t) for t in ("bool", "uint8", "int32", "float16", "bfloat16", "float32", "float64")]
    ),
    "integers": lambda x, y, n, f: [
        n * n + 3,
        n // 7,
        n % 7,
        n & 5,
        n | 5,
        n ^ 5,
        ~n,
        tf.one_hot(n % 5 - 1, 3, axis=1),
    ],
    "logic": lambda x, y, n, f: [(x > 0) & (y > 0) | ~(x > y), tf.raw_ops.ZerosLike(x=x), tf.raw_ops.OnesLike(x=n)],
    "reductions": lambda x, y, n, f: [
        *each([tf.reduce_sum, tf.reduce_max, tf.reduce_min], n, -1),
        *each([tf.reduce_any, tf.reduce_all], x > 0),
    ],
    "strings": lambda x, y, n, f: [tf.strings.to_hash_bucket_fast(f["s"], 99), tf.strings.length(f["s"]), f["s"] + "!"],
    "shapes": lambda x, y, n, f: [
        tf.reshape(x, [-1, 2]),
        tf.squeeze(tf.expand_dims(tf.ensure_shape(x, [2, None, 3]), -2)),
        tf.transpose(x),
        tf.reverse(x, [0, -1]),
        tf.stack([x, y], -1),
        tf.concat([x, tf.ones([2, 1, 3]), y], 1),
        *tf.unstack(x, axis=-1),
    ],
    "parts": lambda x, y, n, f: [
        x[..., None, ::-2],
        x[-1, 1:9],
        tf.pad(x, [[1, 0], [0, 2], [0, 0]]),
        tf.pad(n, [[1, 1], [0, 1]], constant_values=4),
        tf.tile(n, [2, 1]),
    ],
    "resizes": lambda x, y, n, f: [tf.image.resize(x, [3, 4]), tf.image.resize(x, [5, 2], "nearest")],
    "lists": lists,
}
INEXACT = {
    "Exp": lambda x, y, n, f: [tf.exp(x)],
    "Sum of floats": lambda x, y, n, f: [tf.reduce_sum(x)],
    "AddV2 after AddV2": lambda x, y, n, f: [x + WEIGHTS + y[0]],
    "of two products": lambda x, y, n, f: [x * y + x * 3],
    "between 0 and -0": lambda x, y, n, f: [tf.clip_by_value(x, 0, 1), tf.maximum(x, y)],
    "Mul by zero": lambda x, y, n, f: [x * 0],
    "Cast from float32 to uint8": lambda x, y, n, f: [tf.cast(x, tf.uint8)],
    "FloorDiv": lambda x, y, n, f: [5 // (n % 64)],
}


@pytest.mark.parametrize("name", EXACT | INEXACT)
def test_the_bits_are_tensorflows(path, name):
    ours, theirs = (pipeline(cls, path, (EXACT | INEXACT)[name]) for cls in (TFRecordDataset, tf.data.TFRecordDataset))
    how = explain(ours)
    assert "once a batch" in how if name in EXACT else name in how.split("per record")[1]
    assert to_first_error(ours) == to_first_error(theirs)


def test_a_list_is_not_sliced_as_if_it_were_a_tensor(path):
    classes = TFRecordDataset, tf.data.TFRecordDataset
    ours, theirs = (pipeline(cls, path, lambda x, y, n, f: [f["list"].values[0]]) for cls in classes)
    assert "each record's lists" in explain(ours) and to_first_error(ours) == to_first_error(theirs)


def to_first_error(dataset):
    found = outcomes(dataset)
    return found[: next((at + 1 for at, item in enumerate(found) if isinstance(item, type)), None)]


def test_ignoring_the_errors_of_a_function_costs_what_it_does_in_tensorflow(path):
    fails = INEXACT["FloorDiv"]
    ours, theirs = (
        cls(path).map(lambda r: fails(0, 0, tf.io.parse_single_example(r, SPEC)["n"], 0)[0]).batch(4).ignore_errors()
        for cls in (TFRecordDataset, tf.data.TFRecordDataset)
    )
    assert 0 < len(outcomes(theirs)) < 37 and outcomes(ours) == outcomes(theirs)


def test_every_rule_is_compared_above(path):
    words = " ".join(explain(pipeline(TFRecordDataset, path, function)) for function in EXACT.values())
    # The pipelines' suite passes sparse tensors from one map to another.
    assert set(RULES) - set(words.replace(",", " ").split()) == {"Identity", "NoOp", "DeserializeSparse"}
