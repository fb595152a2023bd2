"""Errors say what was expected, what was found and what to do."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tfrush
from tests.support.examples import example, sequence_example, written
from tfrush import Fixed, Image, Padded, Ragged, Raw, Steps, Tensor

TENSOR = tf.io.serialize_tensor(np.arange(6, dtype=np.float32)).numpy()
JPEG = tf.io.encode_jpeg(np.zeros((8, 8, 3), np.uint8)).numpy()
LENGTHS = [tf.io.RaggedFeature.RowLengths("n")]

CURES = {
    "misspelt": (example(**dict.fromkeys(["a", "b", "c", "d", "e", "xs"], 1)), Fixed("int64"), "names are 'xs'"),
    "absent": (example(y=1), Fixed("int64"), "give it a default"),
    "empty": (example(x=np.zeros(0, int)), Fixed("int64"), "an empty list; give it a default"),
    "kind": (example(x=0.5), Fixed("int64"), "expected an int64 list, found a float list; read it as 'float32'"),
    "ragged kind": (example(x=1), Ragged(bytes), "found an int64 list"),
    "count": (example(x=[1, 2, 3]), Fixed("int64"), r"found 3; give it the shape \(3,\)"),
    "range": (example(x=300), Fixed("uint8"), "from 0 to 255, found 300"),
    "bool": (example(x=[0, 2]), Ragged(bool), "from 0 to 1, found 2"),
    "item": (example(x=[1] * 5), Ragged("int64", (4,)), "a multiple of 4 values, found 5"),
    "long": (example(x=[1] * 5), Padded("int64", 4), "truncate=True"),
    "wider type": (example(x=bytes(48)), Raw("float32", (6,)), "expected 24 bytes.*found 48; an 8-byte type"),
    "other shape": (example(x=bytes(20)), Raw("float32", (6,)), r"the shape \(5,\) would fit"),
    "tensor as raw": (example(x=TENSOR), Raw("float32", (6,)), r"use Tensor\(.float32.\)"),
    "tensor as flat raw": (example(x=TENSOR), Raw("float32"), "use Tensor"),
    "tensor as list": (example(x=TENSOR), Fixed("float32", (6,)), "use Tensor"),
    "jpeg as raw": (example(x=JPEG), Raw("uint8", (8, 8, 3)), "JPEG: use Image"),
    "tensor as image": (example(x=TENSOR), Image(), "use Tensor"),
    "raw as tensor": (example(x=bytes(24)), Tensor("float32"), "use Raw"),
    "tensor type": (example(x=TENSOR), Tensor("int32"), "found one of float32"),
    "tensor shape": (example(x=TENSOR), Tensor("float32", (2, 3)), r"found \(6,\)"),
    "base64": (example(x=b"QUJD" * 4), Raw("uint8", (2, 2, 3)), "base64"),
    "stored shape": (example(x=[1] * 5, n=[2, 3]), Fixed("int64", "n"), r"6 values for the shape \(2, 3\), found 5"),
    "no stored shape": (example(x=[1], ns=1), Fixed("int64", "n"), "'n', which is missing.*'ns'"),
    "shape in a tuple": (example(x=[1] * 6, n=[2, 3]), Fixed("int64", ("n",)), "give its name alone"),
    "list as feature": (sequence_example(x=[[1]]), Fixed("int64"), "wrap its spec in Steps"),
    "step": (sequence_example(x=[[1], [2, 3]]), Steps(Fixed("int64")), "step 1: expected 1 value"),
    "partition": (example(x=[1, 2], n=[3]), tf.io.RaggedFeature(tf.int64, partitions=LENGTHS), "add up to its 2"),
    "event": (tf.compat.v1.Event(wall_time=1.5).SerializeToString(), Fixed("int64"), r"TensorBoard.*records\(\)"),
}


@pytest.mark.parametrize("name", CURES)
def test_the_message_has_the_cure(name):
    record, spec, message = CURES[name]
    for serialized in (record, [record]):
        with pytest.raises(tfrush.ParseError, match=message) as caught:
            tfrush.parse(serialized, {"x": spec})
        assert caught.value.feature == "x"


def test_the_first_faulty_record_is_named_after_the_batches_before_it(tmp_path):
    records = [example(a=1, b=[2]) for _ in range(200)]
    records[130], records[135] = example(a=1, b=0.5), example(b=[2])
    path = written(tmp_path / "data", records)
    batches = iter(tfrush.read(path, {"a": Fixed("int64"), "b": Ragged("int64")}, batch_size=64))
    assert [len(next(batches)["a"]) for _ in range(2)] == [64, 64]
    with pytest.raises(tfrush.ParseError) as caught:
        next(batches)
    error = caught.value
    assert (error.path, error.record, error.offset, error.feature) == (path, 130, 130 * (len(records[0]) + 16), "b")


def test_a_key_that_is_never_met_is_warned_of(tmp_path):
    path = written(tmp_path / "data", [example(label=1, tokens=[1, 2])])
    with pytest.warns(UserWarning, match="'token'.*'tokens'"):
        list(tfrush.read(path, {"label": Fixed("int64"), "token": Ragged("int64")}))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Fixed("complex64"),
        lambda: Fixed("uint8", default=256),
        lambda: Fixed("int64", default=0.5),
        lambda: Fixed("int64", (2,), default=[1, 2, 3]),
        lambda: Fixed("int64", (-1, -1)),
        lambda: Raw(bytes),
        lambda: Raw("uint8", (1 << 20, 1 << 20)),
        lambda: Ragged("int64", (None,)),
        lambda: Padded("int64", 5, multiple_of=4),
        lambda: Tensor("float32", "shape"),
        lambda: Image((224, 224, 3)),
        lambda: Image(scale=1 / 255),
        lambda: Steps(Steps(Fixed("int64"))),
        lambda: tfrush.parse(b"", {"x": "int64"}),
        lambda: tfrush.parse("text", {"x": Fixed("int64")}),
        lambda: tfrush.parse(b"", {"x": Padded("int64", mask="x")}),
    ],
)
def test_a_bad_argument_is_refused_at_once(make):
    with pytest.raises((TypeError, ValueError)):
        make()


LIMITED = """
import resource, sys, time
import tfrush
from tfrush import *
with open("/proc/self/statm") as file:
    limit = int(file.read().split()[0]) * resource.getpagesize() + (256 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for line in sys.stdin:
    record, spec = line.split(" ", 1)
    start = time.process_time()
    try:
        tfrush.parse([bytes.fromhex(record)] * 64, {"x": eval(spec)})
    except tfrush.ParseError:
        print(time.process_time() - start)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_huge_declared_sizes_are_refused_before_they_are_allocated():
    def tensor(dtype, *dims, **values):
        made = tf.make_tensor_proto([], dtype, [0])
        made.tensor_shape.CopyFrom(tf.TensorShape(dims).as_proto())
        made.MergeFrom(type(made)(**values))
        return example(x=made.SerializeToString())

    sides = JPEG.index(b"\xff\xc0") + 5
    cases = [
        (example(x=JPEG[:sides] + b"\xea\x60" * 2 + JPEG[sides + 4 :]), ["Image()", "Image(8)", "Image(stack=True)"]),
        (tensor(tf.float32, 40_000, 40_000, float_val=[1]), ["Tensor('float32')", "Tensor('float32', stack=True)"]),
        (tensor(tf.float32, 2**30, 2**30, tensor_content=bytes(4)), ["Tensor('float32')"]),
        (tensor(tf.string, 2**30, string_val=[b"a"]), ["Tensor(bytes)"]),
        (tensor(tf.string, 2**20, string_val=[bytes(4096)]), ["Tensor(bytes)"]),
    ]
    for shape in ([40_000, 40_000], [2**62, 4], [2**32, 2**32], [-5, -1], [0, 2**62], [1] * 1000):
        cases.append((example(x=bytes(4), n=shape), ["Raw('int32', 'n')", "Raw('uint8', 'n', stack=True)"]))
        cases.append((example(x=[1], n=shape), ["Fixed('int64', 'n')", "Fixed('int8', 'n', stack=True)"]))
    lines = [f"{record.hex()} {spec}\n" for record, specs in cases for spec in specs]
    done = subprocess.run([sys.executable, "-c", LIMITED], input="".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seconds = list(map(float, done.stdout.split()))
    assert len(seconds) == len(lines) and max(seconds) < 1
