"""tfrush.tf.TFRecordDataset wherever a tf.data.Dataset is used."""

import gc
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.support import pipelines
from tests.support.pipelines import INT, outcomes, parser
from tfrush.tf import TFRecordDataset, explain

v1 = tf.compat.v1
BATCHES = [list(range(start, min(start + 8, 30))) for start in range(0, 30, 8)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return pipelines.write_files(tmp_path_factory.mktemp("modes"), [20, 10])


def numbered(files):
    return TFRecordDataset(files).map(lambda record: parser(id=INT)(record)["id"]).batch(8)


def drain(session, tensor, feed=None):
    batches = []
    with pytest.raises(tf.errors.OutOfRangeError):
        while True:
            batches.append(session.run(tensor, feed).tolist())
    return batches


def test_keras_learns_the_same_weights(files):
    keras = pytest.importorskip("keras")
    if keras.backend.backend() != "tensorflow":
        pytest.skip("Keras runs on another backend")
    weights = []
    for cls in (TFRecordDataset, tf.data.TFRecordDataset):
        dense = keras.layers.Dense(10, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), dense])
        model.compile("sgd", "mse")
        dataset = cls(files).repeat().map(pipelines.labelled_image).batch(8)
        model.fit(dataset, epochs=2, steps_per_epoch=5, shuffle=False, verbose=0)
        weights.append(model.get_weights()[0])
    assert weights[0].any()
    np.testing.assert_array_equal(*weights)


def test_in_a_traced_function(files):
    def total(dataset):
        result = tf.constant(0, tf.int64)
        for batch in dataset:
            result += tf.reduce_sum(batch)
        return result

    captured = numbered(files)
    assert tf.function(total)(numbered(files)) == 435
    assert tf.function(lambda: total(captured))() == 435
    assert tf.function(lambda: total(numbered(files)))() == 435
    assert tf.function(lambda iterator: next(iterator))(iter(captured)).numpy().tolist() == BATCHES[0]
    assert "TensorFlow" not in explain(captured)


def test_iterators_are_independent_and_outlive_their_dataset(files):
    dataset = numbered(files)
    iterators = [dataset.as_numpy_iterator(), dataset.as_numpy_iterator()]
    del dataset
    gc.collect()
    assert [[a.tolist(), b.tolist()] for a, b in zip(*iterators, strict=True)] == [[batch] * 2 for batch in BATCHES]


def test_the_iterators_of_graph_mode(files):
    with tf.Graph().as_default(), v1.Session() as session:
        dataset = numbered(files)
        assert drain(session, v1.data.make_one_shot_iterator(dataset).get_next()) == BATCHES
        assert "TensorFlow" not in explain(dataset)

        initializable = dataset.make_initializable_iterator()
        for _ in range(2):
            session.run(initializable.initializer)
            assert drain(session, initializable.get_next()) == BATCHES

        reinitializable = v1.data.Iterator.from_structure(dataset.output_types, dataset.output_shapes)
        for source, expected in ((dataset.take(1), BATCHES[:1]), (dataset, BATCHES)):
            session.run(reinitializable.make_initializer(source))
            assert drain(session, reinitializable.get_next()) == expected

        handle = v1.placeholder(tf.string, [])
        feedable = v1.data.Iterator.from_string_handle(handle, dataset.output_types, dataset.output_shapes)
        session.run(initializable.initializer)
        assert drain(session, feedable.get_next(), {handle: session.run(initializable.string_handle())}) == BATCHES


def test_graph_mode_shuffles_natively_and_takes_placeholders(files):
    with tf.Graph().as_default(), v1.Session() as session:
        dataset = TFRecordDataset(files).shuffle(30).map(pipelines.photo).batch(30)
        assert explain(dataset).splitlines()[1].split() == ["shuffle(30)", "native"]
        assert len(drain(session, dataset.make_one_shot_iterator().get_next()[1])[0]) == 30

        names = v1.placeholder(tf.string, [None])
        iterator = v1.data.make_initializable_iterator(numbered(names))
        session.run(iterator.initializer, {names: files})
        assert drain(session, iterator.get_next()) == BATCHES


def test_an_iterators_checkpoint_names_the_cure(files, tmp_path):
    for iterator in (iter(numbered(files)), numbered(files).as_numpy_iterator()):
        with pytest.raises(tf.errors.UnimplementedError, match=r"use tf\.data\.TFRecordDataset"):
            tf.train.Checkpoint(iterator=iterator).save(tmp_path / "checkpoint")


def test_what_reads_the_graph_gets_tensorflows(files, tmp_path):
    dataset = numbered(files)
    dataset.save(str(tmp_path / "saved"))
    assert outcomes(tf.data.Dataset.load(str(tmp_path / "saved"))) == outcomes(dataset)

    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.FILE
    from tensorflow.python.distribute import input_ops

    second_worker = input_ops.auto_shard_dataset(dataset.with_options(options), 2, 1)
    assert [batch.tolist() for batch in second_worker.as_numpy_iterator()] == [list(range(20, 28)), [28, 29]]

    distributed = tf.distribute.MirroredStrategy(["CPU:0"]).experimental_distribute_dataset(dataset)
    assert [batch.numpy().tolist() for batch in distributed] == BATCHES


def test_the_data_service_gets_tensorflows_graph(files, monkeypatch):
    sent = []

    def register(variant, **_):
        sent.append(tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1).numpy())
        raise InterruptedError

    from tensorflow.python.ops import gen_experimental_dataset_ops as ops

    for name in ("register_dataset", "register_dataset_v2"):
        monkeypatch.setattr(ops, name, register)
    with pytest.raises(InterruptedError):
        numbered(files).apply(tf.data.experimental.service.distribute("parallel_epochs", "grpc://localhost:1"))
    assert b"ParseExampleV2" in sent[0]
    assert b"TfrushCall" not in sent[0]


def test_a_script_can_end_in_the_middle_of_a_pass(files):
    script = (
        "import sys, tensorflow as tf, tfrush.tf\n"
        "parse = lambda record: tf.io.parse_single_example(record, {'id': tf.io.FixedLenFeature([], tf.int64)})\n"
        "iterator = iter(tfrush.tf.TFRecordDataset(sys.argv[1:]).repeat().map(parse).batch(4096).prefetch(50))\n"
        "print(int(next(iterator)['id'][29]))"
    )
    done = subprocess.run([sys.executable, "-c", script, *files], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "29\n"), done.stderr
