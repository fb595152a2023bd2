"""Random schemas and records, against TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

import tfrush
from tests.support.examples import assert_same, feature, written

KINDS = [tf.int64, tf.float32, tf.string]
RaggedFeature = tf.io.RaggedFeature
ROWS = [1, 2, 7, 59, 61, 130]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def values(rng, dtype, count):
    """Ints of every varint width, floats of any bits, strings on both sides of each length prefix."""
    if dtype == tf.int64:
        return rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 64) & pick(rng, [-1, 2**63 - 1, 2**63 - 1])
    if dtype == tf.float32:
        return np.frombuffer(rng.bytes(4 * count), np.float32)
    return [rng.bytes(pick(rng, [0, 1, 3, 8, 20, 119, 124, 126, 128, 300])) for _ in range(count)]


def varint(number):
    number, digits = int(number) % 2**64, []
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])


def field(number, body):
    return varint(number << 3 | 2) + varint(len(body)) + body


def encoded(rng, dtype, items):
    """A Feature, packed or now and then not, written bit for bit."""
    if dtype == tf.string:
        return field(1, b"".join(field(1, item) for item in items))
    number, tag = (3, b"\x08") if dtype == tf.int64 else (2, b"\x0d")
    parts = [varint(item) if dtype == tf.int64 else item.tobytes() for item in items]
    if not parts or rng.random() < 0.1:
        return field(number, b"".join(tag + part for part in parts))
    return field(number, field(1, b"".join(parts)))


def any_list(rng, dtype, count):
    return encoded(rng, dtype, values(rng, dtype, count))


def entries(rng, stored):
    """Most records keep one order of keys, which the reader learns, and the others break it."""
    keys = list(stored)
    if rng.random() < 0.3:
        rng.shuffle(keys)
    return b"".join(field(1, field(1, key.encode()) + field(2, stored[key])) for key in keys)


def new_key(rng, number):
    return "feature/é"[: rng.integers(10)] * pick(rng, [1, 1, 3, 4, 20]) + f"{number}"


def length(rng):
    return int(rng.integers(pick(rng, [2, 4, 4, 12, 100])))


def shape(rng):
    return pick(rng, [[], [], [1], [3], [2, 2], [9], [5, 8]])


def size(dims):
    return int(np.prod(dims))


def or_missing(rng, key, stored, no_kind=True):
    return pick(rng, [{key: stored}, {key: stored}, {key: stored}, {}, {key: b"" if no_kind else stored}])


def fixed(rng, key, dtype):
    dims = shape(rng)
    return tf.io.FixedLenFeature(dims, dtype), lambda: {key: any_list(rng, dtype, size(dims))}


def with_default(rng, key, dtype):
    dims = shape(rng)
    default = np.full(dims, {tf.int64: -7, tf.float32: 0.25, tf.string: b"none"}[dtype], dtype.as_numpy_dtype)
    spec = tf.io.FixedLenFeature(dims, dtype, default)
    return spec, lambda: or_missing(rng, key, any_list(rng, dtype, size(dims)), no_kind=False)


def var_len(rng, key, dtype):
    return tf.io.VarLenFeature(dtype), lambda: or_missing(rng, key, any_list(rng, dtype, length(rng)))


def ragged(rng, key, dtype):
    return RaggedFeature(dtype), var_len(rng, key, dtype)[1]


def padded(rng, key, dtype):
    dims = shape(rng)
    spec = tf.io.FixedLenSequenceFeature(dims, dtype, True, pick(rng, [None, b"?" if dtype == tf.string else 3]))
    return spec, lambda: or_missing(rng, key, any_list(rng, dtype, size(dims) * int(rng.integers(4))))


PARTITIONS = {
    RaggedFeature.RowLengths: lambda lengths: lengths,
    RaggedFeature.RowSplits: lambda lengths: np.append(0, np.cumsum(lengths)),
    RaggedFeature.RowStarts: lambda lengths: np.cumsum(lengths) - lengths,
    RaggedFeature.RowLimits: np.cumsum,
    RaggedFeature.ValueRowIds: lambda lengths: np.repeat(np.arange(len(lengths)), lengths),
}


def partitioned(rng, key, dtype):
    cuts = [pick(rng, list(PARTITIONS))(f"{key}/{level}") for level in range(rng.integers(1, 3))]
    uniform = pick(rng, [[], [], [RaggedFeature.UniformRowLength(2)]])

    def make():
        stored, count = {}, int(rng.integers(1, 4))
        for cut in cuts:
            lengths = rng.integers(0, 4, count)
            # Row ids cannot tell of empty rows at the end.
            lengths[-1] += 1
            stored[cut.key], count = encoded(rng, tf.int64, PARTITIONS[type(cut)](lengths)), int(lengths.sum())
        return stored | {key: any_list(rng, dtype, count * (2 if uniform else 1))}

    return RaggedFeature(dtype, partitions=cuts + uniform, validate=True), make


def sparse(rng, key, dtype):
    sizes = pick(rng, [[50], [7, 9]])
    index_keys = [f"{key}/{axis}" for axis in range(len(sizes))]

    def make():
        places = np.unravel_index(rng.permutation(size(sizes))[: rng.integers(6)], sizes)
        stored = {name: encoded(rng, tf.int64, place) for name, place in zip(index_keys, places, strict=True)}
        return stored | {key: any_list(rng, dtype, len(places[0]))}

    return tf.io.SparseFeature(index_keys, key, dtype, sizes), make


def schema(rng, sorts):
    """Specs, and a function that makes the Features of a record, some of which no spec asks for."""
    keys = [new_key(rng, number) for number in range(rng.integers(1, 9))]
    parts = {key: pick(rng, sorts)(rng, key, pick(rng, KINDS)) for key in keys}
    specs = {key: spec for key, (spec, _) in parts.items() if key == keys[0] or rng.random() < 0.8}
    return specs, lambda: {key: stored for _, make in parts.values() for key, stored in make().items()}


EVERY_SORT = [fixed, fixed, with_default, var_len, ragged, padded, partitioned, sparse]


@pytest.mark.parametrize("seed", range(100))
def test_examples(seed, tmp_path):
    rng = np.random.default_rng(seed)
    specs, make = schema(rng, EVERY_SORT)
    records = [field(1, entries(rng, make())) for _ in range(pick(rng, ROWS))]
    assert_same(tfrush.parse(records, specs), tf.io.parse_example(records, specs))
    assert_same(tfrush.parse(records[0], specs), tf.io.parse_single_example(records[0], specs))

    batches = tfrush.read(written(tmp_path / "data", records), specs, batch_size=70, threads=2)
    for start, batch in zip(range(0, len(records), 70), batches, strict=True):
        assert_same(batch, tf.io.parse_example(records[start : start + 70], specs))


@pytest.mark.parametrize("seed", range(60))
def test_a_record_that_does_not_fit_is_refused_as_in_tensorflow(seed):
    rng = np.random.default_rng(seed)
    specs, make = schema(rng, [fixed, var_len, ragged, padded])
    rows = [make() for _ in range(pick(rng, ROWS))]
    at, key = int(rng.integers(len(rows))), pick(rng, list(specs))
    # Packed, since TensorFlow writes beyond its buffer for too many unpacked floats.
    rows[at][key] = feature(pick(rng, [[1], [1, 2, 3, 4, 5], [0.5] * 3, [b"a"], [b"a"] * 7, None])).SerializeToString()
    records = [field(1, entries(rng, row)) for row in rows]
    try:
        expected = tf.io.parse_example(records, specs)
    except tf.errors.InvalidArgumentError:
        with pytest.raises(tfrush.ParseError) as caught:
            tfrush.parse(records, specs)
        assert (caught.value.record, caught.value.feature) == (at, key)
    else:
        assert_same(tfrush.parse(records, specs), expected)


def over_steps(sort):
    def stepped(rng, key, dtype):
        spec, make = sort(rng, key, dtype)
        if sort is fixed:
            spec = tf.io.FixedLenSequenceFeature(spec.shape, dtype, allow_missing=True)

        def make_lists():
            steps = [make() for _ in range(rng.integers(sort is partitioned, 4))]
            keys = {name for step in steps for name in step}
            return {name: b"".join(field(1, step.get(name, b"")) for step in steps) for name in sorted(keys)}

        return spec, make_lists

    return stepped


@pytest.mark.parametrize("seed", range(50))
def test_sequence_examples(seed):
    rng = np.random.default_rng(seed)
    context, make_context = schema(rng, [fixed, with_default, var_len, ragged])
    sequences, make_lists = schema(rng, [over_steps(sort) for sort in (fixed, var_len, ragged, partitioned)])
    records = [
        field(1, entries(rng, make_context())) + field(2, entries(rng, make_lists()))
        for _ in range(pick(rng, ROWS[:5]))
    ]
    specs = context, sequences
    assert_same(tfrush.parse_sequence(records, *specs), tf.io.parse_sequence_example(records, *specs))
    assert_same(tfrush.parse_sequence(records[0], *specs)[:2], tf.io.parse_single_sequence_example(records[0], *specs))
