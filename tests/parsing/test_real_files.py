"""Files that other people's programs wrote: inferred specs lose nothing, and the values are TensorFlow's."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import tfrush
from tests.support.examples import assert_same
from tfrush._infer import survey

# Each pattern, with its compression and number of records.
FILES = {
    "analytics-zoo/mnist_test.tfrecord": ("", 20),
    "baskerville/train-0.tfr": ("ZLIB", 4),
    "gdmix/data.tfrecord": ("", 2),
    "ibc/*.tfrecord": ("", 755),
    "lingvo/translate*": ("", 8941),
    "spotify-tensorflow/part-*": ("", 130),
    "tensorflow-recorder/*.gz": ("GZIP", 2),
    "tfx/data_tfrecord-*.gz": ("GZIP", 424),
    "tfx/data_tfrecord_eval.gz": ("GZIP", 4500),
    "trax/para_crawl/ende/1.2.0/*.tfrecord-*": ("", 10),
    "wind-turbine-detector/test.record": ("", 80),
    "yggdrasil-decision-forests/toy*": ("GZIP", 4),
}
OTHERS = {
    "ibc/kitchen-complete-v0_0.tfrecord.spec": "other payload",
    "lingvo/events.out.tfevents.test": "TensorBoard Event",
    "ranking/train_elwc.tfrecord": "ranking list",
    "spotify-tensorflow/_stats.pb": "other payload",
}


def load(real_files, pattern):
    paths, (compression, count) = sorted(map(str, real_files.glob(pattern))), FILES[pattern]
    records = next(iter(tf.data.TFRecordDataset(paths, compression).batch(count + 1))).numpy().tolist()
    assert len(records) == count
    return paths, records


def stored(feature):
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else []


def listed(value):
    return [value] if isinstance(value, bytes) else np.ravel(value).tolist()


@pytest.mark.parametrize("pattern", FILES)
def test_inferred_specs_lose_no_value(real_files, pattern):
    paths, records = load(real_files, pattern)
    specs = eval(repr(tfrush.infer(paths)))
    for row, record in zip(tfrush.read(paths, specs), records, strict=True):
        message = tf.train.SequenceExample.FromString(record)
        expected = {key: [] for key in specs} | {key: stored(own) for key, own in message.context.feature.items()}
        expected |= {key: list(map(stored, own.feature)) for key, own in message.feature_lists.feature_list.items()}
        steps = {key: list(map(listed, row[key])) for key in specs if isinstance(specs[key], tfrush.Steps)}
        assert {key: steps[key] if key in steps else listed(row[key]) for key in row} == expected


@pytest.mark.parametrize("pattern", FILES)
def test_tensorflows_specs_give_tensorflows_values(real_files, pattern):
    paths, records = load(real_files, pattern)
    names = {"tf": tf}
    exec(survey(paths).tf_code(), names)
    if "sequences" in names:
        specs = names["context"], names["sequences"]
        assert_same(tfrush.parse_sequence(records, *specs), tf.io.parse_sequence_example(records, *specs))
        return
    sparse = {key: tf.io.VarLenFeature(spec.dtype) for key, spec in names["features"].items()}
    for specs in (names["features"], sparse):
        (batch,) = tfrush.read(paths, specs, batch_size=len(records))
        assert_same(batch, tf.io.parse_example(records, specs))


@pytest.mark.parametrize("pattern", ["analytics-zoo/mnist_test.tfrecord", "wind-turbine-detector/test.record"])
def test_offered_images_have_tensorflows_pixels(real_files, pattern):
    paths, _ = load(real_files, pattern)
    image = tfrush.infer(paths, decode=True)["image/encoded"]
    for row in tfrush.read(paths, {"image/encoded": image, "file": tfrush.Fixed(bytes, key="image/encoded")}):
        assert_array_equal(row["image/encoded"], tf.io.decode_jpeg(row["file"], dct_method="INTEGER_ACCURATE"))


@pytest.mark.parametrize(
    ("pattern", "key", "dtype", "shape"),
    [("baskerville/train-0.tfr", "target", "float16", (2048, 32)), ("ibc/*.tfrecord", "step_type", "int32", ())],
)
def test_raw_arrays_have_tensorflows_values(real_files, pattern, key, dtype, shape):
    paths, records = load(real_files, pattern)
    strings = tf.io.parse_example(records, {key: tf.io.FixedLenFeature([], tf.string)})[key]
    (batch,) = tfrush.read(paths, {key: tfrush.Raw(dtype, shape)}, batch_size=len(records))
    assert_same(batch[key], tf.reshape(tf.io.decode_raw(strings, dtype), (-1, *shape)))


@pytest.mark.parametrize("name", OTHERS)
def test_other_payloads_are_named(real_files, name):
    with pytest.raises(tfrush.ParseError, match=OTHERS[name]):
        tfrush.infer(real_files / name)
