"""Each pipeline of the differential suite in steady state, with tfrush's class and with TensorFlow's."""

import pytest
import tensorflow as tf

import tfrush.tf
from benches.timing import at_most
from tests.support import pipelines


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return pipelines.write_files(tmp_path_factory.mktemp("dropin"), [5000] * 4)


# That one is in the suite for TensorFlow's error on its first batch.
@pytest.mark.parametrize("name", [name for name in pipelines.PIPELINES if name != "partitions"])
def test_pipeline(race, files, name):
    classes = {"tfrush": tfrush.tf.TFRecordDataset, "tf.data": tf.data.TFRecordDataset}
    ours, theirs = (pipelines.PIPELINES[name](cls(files)) for cls in classes.values())
    assert pipelines.outcomes(ours, 2) == pipelines.outcomes(theirs, 2)
    contenders = {
        "tfrush": at_most(ours.repeat(), 1, 0.2, after=2),
        "tf.data": at_most(theirs.repeat(), 1, 0.2, after=2),
    }
    race(contenders, [("tfrush", "tf.data", 0.9)], unit="elements/s", rounds=7)
