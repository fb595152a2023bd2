"""Accelerated pipelines wherever a tf.data.Dataset is used."""

import functools
import gc
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.distribute import input_lib

from tests.support import pipelines
from tests.support.pipelines import LENGTHS, Dataset, Reader, accelerated, get_id, ids, outcomes
from tfrush.tf import TFRecordDataset, explain
from tfrush.tf._lowering import assembly

v1 = tf.compat.v1
Policy = tf.data.experimental.AutoShardPolicy
COUNT = sum(LENGTHS)
BATCHES = [list(range(start, min(start + 50, COUNT))) for start in range(0, COUNT, 50)]
#: It is added to the ids that Rust has parsed, so that each test sees who did.
MARK = 1000


@pytest.fixture
def marked(monkeypatch):
    """Gives batches of ids without the mark, which they must all have."""
    columns = assembly._columns

    def marking(*arguments):
        rows, numbers = columns(*arguments)
        return rows, numbers + MARK

    monkeypatch.setattr(assembly, "_columns", marking)
    return lambda batches: [(np.asarray(batch) - MARK).tolist() for batch in batches]


def is_filled(record):
    return tf.strings.length(record) > 0


@pytest.fixture(params=["accelerate", "TFRecordDataset", "after_a_filter"])
def numbered(request):
    """Makes batches of ids in either of the two ways, or with a step of TensorFlow before the parsing."""
    if request.param == "after_a_filter":
        return lambda files, step=lambda ds: ds: accelerated(
            step(Reader(files)).filter(is_filled).map(get_id).batch(50)
        )
    if request.param == "accelerate":
        return lambda files, step=lambda ds: ds: accelerated(step(Reader(files)).map(get_id).batch(50))
    return lambda files, step=lambda ds: ds: step(TFRecordDataset(files)).map(get_id).batch(50)


def drain(session, tensor):
    batches = []
    with pytest.raises(tf.errors.OutOfRangeError):
        while True:
            batches.append(session.run(tensor).tolist())
    return batches


@pytest.mark.slow
def test_keras_learns_the_same_weights(files):
    keras = pytest.importorskip("keras")
    if keras.backend.backend() != "tensorflow":
        pytest.skip("Keras runs on another backend")
    weights = []
    for cls in (TFRecordDataset, Reader):
        dense = keras.layers.Dense(10, kernel_initializer="zeros")
        model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), dense])
        model.compile("sgd", "mse")
        dataset = cls(files).repeat().map(pipelines.labelled_image).batch(8)
        model.fit(dataset, epochs=2, steps_per_epoch=5, shuffle=False, verbose=0)
        weights.append(model.get_weights()[0])
        assert ("_tfrush_outcome" in vars(dataset)) == (cls is TFRecordDataset)
    assert weights[0].any()
    np.testing.assert_array_equal(*weights)


def test_in_a_traced_function(files, numbered, marked):
    def total(dataset):
        result = tf.constant(0, tf.int64)
        for batch in dataset:
            result += tf.reduce_sum(batch - MARK)
        return result

    captured, expected = numbered(files), sum(range(COUNT))
    assert tf.function(total)(numbered(files)) == expected
    assert tf.function(lambda: total(captured))() == expected
    assert tf.function(lambda: total(numbered(files)))() == expected
    assert tf.function(lambda names: total(numbered(names)))(tf.constant(files)) == expected
    assert marked([tf.function(lambda: next(iter(captured.skip(1))))()]) == BATCHES[1:2]
    assert marked([tf.function(lambda iterator: next(iterator))(iter(captured))]) == BATCHES[:1]


def test_files_that_a_traced_function_lists_are_repeated_natively(files, marked):
    @tf.function
    def epochs(pattern):
        dataset = Dataset.list_files(pattern).repeat(2).interleave(Reader, 1).map(get_id).batch(2 * COUNT)
        return accelerated(dataset).get_single_element()

    (numbers,) = marked([epochs(tf.constant(str(Path(files[0]).parent / "part-*")))])
    assert sorted(numbers[:COUNT]) == sorted(numbers[COUNT:]) == list(range(COUNT))


def test_iterators_are_independent_and_outlive_their_dataset(files, numbered, marked):
    dataset = numbered(files)
    iterators = [dataset.as_numpy_iterator(), dataset.as_numpy_iterator()]
    del dataset
    gc.collect()
    assert [marked(pair) for pair in zip(*iterators, strict=True)] == [[batch] * 2 for batch in BATCHES]


def test_a_dropped_dataset_is_freed(files, numbered):
    dataset = numbered(files)
    next(iter(dataset))
    reference = weakref.ref(getattr(dataset, "original", dataset))
    del dataset
    gc.collect()
    assert reference() is None


def test_further_loops_make_no_further_ops(files, numbered, marked, monkeypatch):
    """TensorFlow would keep a kernel for each op that has a new name."""
    dataset = numbered(files)
    assert marked(dataset) == BATCHES
    monkeypatch.delattr(tf.raw_ops, "TakeDataset")
    assert marked(dataset) == BATCHES


def test_the_iterators_of_graph_mode(files, numbered, marked):
    with tf.Graph().as_default(), v1.Session() as session:
        dataset = numbered(files)
        assert marked(drain(session, v1.data.make_one_shot_iterator(dataset).get_next())) == BATCHES

        initializable = v1.data.make_initializable_iterator(dataset)
        for _ in range(2):
            session.run(initializable.initializer)
            assert marked(drain(session, initializable.get_next())) == BATCHES

        reinitializable = v1.data.Iterator.from_structure(tf.int64)
        for source, expected in ((dataset.take(1), BATCHES[:1]), (dataset, BATCHES)):
            session.run(reinitializable.make_initializer(source))
            assert marked(drain(session, reinitializable.get_next())) == expected

        names = v1.placeholder(tf.string, [None])
        fed = v1.data.make_initializable_iterator(numbered(names, lambda records: records.repeat(2).skip(COUNT)))
        session.run(fed.initializer, {names: files})
        assert marked(drain(session, fed.get_next())) == BATCHES


def test_a_seeded_shuffle_of_graph_mode_starts_again_with_each_initialiser(files):
    def orders(cls):
        with tf.Graph().as_default(), v1.Session() as session:
            dataset = cls(files).shuffle(30, seed=1).map(get_id).batch(50).repeat(2)
            found = [drain(session, dataset.make_one_shot_iterator().get_next())]
            iterator = dataset.make_initializable_iterator()
            for _ in range(2):
                session.run(iterator.initializer)
                found.append(drain(session, iterator.get_next()))
            assert any(op.type == "TfrushHold" for op in session.graph.get_operations()) == (cls is TFRecordDataset)
            return found

    assert orders(TFRecordDataset) == orders(v1.data.TFRecordDataset)


@pytest.mark.parametrize("is_batched", [True, False])
def test_an_iterator_goes_on_from_a_checkpoint(files, tmp_path, is_batched):
    def make():
        numbers = TFRecordDataset(Dataset.list_files(files)).shuffle(20).repeat(2).map(get_id)
        return (
            numbers.batch(10)
            if is_batched
            else numbers.map(lambda number: tf.abs(number)).window(3).flat_map(lambda window: window)
        )

    first, second = iter(make()), iter(make())
    assert pipelines.runs_natively(first) and [next(first) for _ in range(7)]
    path = tf.train.Checkpoint(iterator=first).write(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(iterator=second).read(path)
    assert outcomes(second) == outcomes(first) != []


def test_a_strategy_splits_the_batches_as_tensorflows(files, numbered, marked):
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    assert marked(strategy.experimental_distribute_dataset(numbered(files).prefetch(2))) == BATCHES
    assert marked(strategy.distribute_datasets_from_function(lambda _: numbered(files))) == BATCHES


@pytest.mark.parametrize("policy", [Policy.AUTO, Policy.FILE, Policy.DATA, Policy.OFF], ids=lambda policy: policy.name)
def test_each_worker_gets_the_records_that_tensorflow_gives_it(files, numbered, marked, policy):
    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = policy
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])

    def part(dataset, worker):
        context = tf.distribute.InputContext(2, worker, 2)
        workers = strategy.extended._input_workers
        return input_lib.DistributedDataset(workers, strategy, dataset.with_options(options), 2, context)

    for worker in range(2):
        theirs = [batch.numpy().tolist() for batch in part(Reader(files).map(get_id).batch(50), worker)]
        assert marked(part(numbered(files), worker)) == theirs


def test_what_is_saved_has_tensorflows_ops(files, numbered, tmp_path):
    dataset = numbered(files).take(9)
    dataset.save(str(tmp_path / "elements"))
    assert ids(Dataset.load(str(tmp_path / "elements"))) == list(range(COUNT))
    assert ids(dataset.snapshot(str(tmp_path / "snapshot"))) == list(range(COUNT))
    assert b"Tfrush" not in b"".join(path.read_bytes() for path in (tmp_path / "snapshot").glob("*.pbtxt"))

    module = tf.Module()
    module.dataset = dataset
    module.first = tf.function(lambda: next(iter(module.dataset)), input_signature=[])
    tf.saved_model.save(module, str(tmp_path / "model"))
    assert b"Tfrush" not in (tmp_path / "model" / "saved_model.pb").read_bytes()
    assert tf.saved_model.load(str(tmp_path / "model")).first().numpy().tolist() == BATCHES[0]


def test_the_data_service_gets_tensorflows_graph(files, numbered, monkeypatch):
    sent = []

    def register(variant, **_):
        sent.append(tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1).numpy())
        raise InterruptedError

    from tensorflow.python.ops import gen_experimental_dataset_ops as ops

    for name in ("register_dataset", "register_dataset_v2"):
        monkeypatch.setattr(ops, name, register)
    with pytest.raises(InterruptedError):
        numbered(files).take(9).apply(tf.data.experimental.service.distribute("parallel_epochs", "grpc://localhost:1"))
    assert b"ParseExampleV2" in sent[0] and b"Tfrush" not in sent[0]


def test_files_on_a_server(files):
    from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
    from threading import Thread

    handler = functools.partial(SimpleHTTPRequestHandler, directory=Path(files[0]).parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        urls = [f"http://127.0.0.1:{server.server_port}/{Path(name).name}" for name in files]
        try:
            assert ids(accelerated(Reader(urls).map(get_id).batch(50))) == list(range(COUNT))
            assert "cannot open the first URL" in explain(Reader(urls[0] + "-missing"))
        finally:
            server.shutdown()


SCRIPT = """
import sys
import tensorflow as tf
from helper import parse

assert __name__ == "__main__" and sys.argv[0].endswith("train.py") and sys.argv[1] == "--help"
records = tf.data.Dataset.from_tensor_slices(sys.argv[2:]).interleave(tf.data.TFRecordDataset, 1)
iterator = iter(records.repeat().map(parse).batch(4096).prefetch(50))
print(int(next(iterator)["id"][29]), type(iterator._dataset).__name__)
sys.exit(3)
"""


@pytest.mark.slow
def test_a_script_runs_unchanged_and_can_end_in_the_middle_of_a_pass(files, tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "helper.py").write_text(
        "import tensorflow as tf\n"
        "def parse(record): return tf.io.parse_single_example(record, {'id': tf.io.FixedLenFeature([], tf.int64)})\n"
    )
    command = [sys.executable, "-m", "tfrush.tf", tmp_path / "train.py", "--help", *files]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (3, "29 Lowered\n"), done.stderr
