"""tfrush.tf.TFRecordDataset gives the elements of tf.data.TFRecordDataset, bit for bit."""

import itertools
import random
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support import pipelines
from tests.support.pipelines import INT, outcomes, parser
from tfrush.tf import TFRecordDataset, explain

LENGTHS = [41, 1, 0, 57, 23]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return pipelines.write_files(tmp_path_factory.mktemp("dropin"), LENGTHS)


def same(make, most=150):
    """Compares what `make` does with either class, and gives tfrush's explanation."""
    ours, theirs = make(TFRecordDataset), make(tf.data.TFRecordDataset)
    assert isinstance(ours, tf.data.Dataset)
    assert ours.element_spec == theirs.element_spec
    assert tf.data.experimental.cardinality(ours) == theirs.cardinality()
    assert outcomes(ours, most) == outcomes(theirs, most)
    return explain(ours)


def get_id(record):
    return parser(id=INT)(record)["id"]


def ids(dataset):
    return np.concatenate(list(dataset.as_numpy_iterator())).tolist()


@pytest.mark.parametrize("name", pipelines.PIPELINES)
def test_a_tutorials_pipeline(files, name, no_handover):
    how = same(lambda cls: pipelines.PIPELINES[name](cls(files)))
    places = {line.split()[0].split("(")[0]: line.split()[1] for line in reversed(how.splitlines()) if line}
    assert places["TFRecordDataset"] == "native", how
    assert (places.get("map") == "native") == (name not in pipelines.READ), how
    batch = next((place for step, place in places.items() if step.endswith("batch")), None)
    assert (batch == "native") == (name in pipelines.BATCHED or name.startswith("batches_of")), how


def test_it_can_be_patched_in_for_tensorflows_class(files, monkeypatch):
    expected = outcomes(pipelines.PIPELINES["mnist"](tf.data.TFRecordDataset(files)), 20)
    monkeypatch.setattr(tf.data, "TFRecordDataset", TFRecordDataset)
    dataset = pipelines.PIPELINES["mnist"](tf.data.TFRecordDataset(files))
    assert outcomes(dataset, 20) == expected and "in Rust" in explain(dataset)


@pytest.fixture
def no_handover(monkeypatch):
    """Ordinary records must not be left to TensorFlow's parser, which would hide any fault of ours."""
    from tfrush.tf._dropin.passes import Passes

    answers, ask = [], Passes.left_over
    monkeypatch.setattr(Passes, "left_over", lambda *args: answers.append(ask(*args)) or answers[-1])
    yield
    assert not any(answers)


def random_chain(rng):
    """Calls with one map and one batch among them. Each seeded shuffle comes where its order must be TensorFlow's."""
    calls = [
        rng.choice(
            [
                ("repeat", (rng.choice([0, 1, 2, 3, 3, None]),)),
                ("take", (rng.choice([-1, 0, 5, 100, 100, 300]),)),
                ("skip", (rng.choice([0, 1, 2, 42, 130]),)),
                ("shard", (shards := rng.randint(1, 4), rng.randrange(shards))),
                ("shuffle", (rng.choice([1, 7, 1000]), rng.randrange(99), False)),
                ("prefetch", (rng.choice([1, tf.data.AUTOTUNE]),)),
            ]
        )
        for _ in range(rng.randint(2, 6))
    ]
    for call in [
        ("map", (pipelines.batch_parser(id=INT, tokens=tf.io.VarLenFeature(tf.int64)),)),
        ("batch", (rng.choice([1, 4, 32]), rng.random() < 0.5)),
    ]:
        calls.insert(rng.randint(0, len(calls)), call)
    return calls


@pytest.mark.parametrize("seed", range(24))
def test_a_random_chain(files, seed, no_handover):
    rng = random.Random(seed)
    calls, reads = random_chain(rng), rng.choice([None, None, 2, 3, 8])

    def make(cls):
        dataset = cls(files, num_parallel_reads=reads)
        for name, arguments in calls:
            dataset = getattr(dataset, name)(*arguments)
        return dataset

    assert same(make, most=80).split()[1] == "native"


CONSTRUCTORS = {
    "one_name": lambda cls, files: cls(files[0]),
    "paths": lambda cls, files: cls([[Path(files[0])], [Path(files[0])]], buffer_size=0),
    "tensor": lambda cls, files: cls(tf.constant(files), name="records"),
    "array": lambda cls, files: cls(np.array(files), "", 1 << 20, tf.data.AUTOTUNE),
    "slices": lambda cls, files: cls(tf.data.Dataset.from_tensor_slices(files).shard(2, 1)).repeat(2),
    "list_files": lambda cls, files: cls(tf.data.Dataset.list_files(files, seed=4), num_parallel_reads=2),
}
LEFT_TO_TENSORFLOW = {
    "no_files": lambda cls, files: cls([]),
    "url": lambda cls, files: cls(f"file://{files[0]}"),
    "unknown_compression": lambda cls, files: cls(files, "gzip"),
    "computed_names": lambda cls, files: cls(tf.data.Dataset.from_tensor_slices(files).map(tf.identity)),
    "bad_buffer_size": lambda cls, files: cls(files, buffer_size=-2),
    "missing": lambda cls, files: cls([files[1], files[0] + "*"]),
    "folder": lambda cls, files: cls(str(Path(files[0]).parent)),
}


@pytest.mark.parametrize("name", CONSTRUCTORS | LEFT_TO_TENSORFLOW)
def test_the_constructor(files, name):
    how = same(lambda cls: (CONSTRUCTORS | LEFT_TO_TENSORFLOW)[name](cls, files).batch(50), most=5)
    assert how.split()[1] == ("native" if name in CONSTRUCTORS else "TensorFlow")


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_compressed_files(tmp_path, compression):
    files = pipelines.write_files(tmp_path, LENGTHS, compression)
    assert "TensorFlow" not in same(lambda cls: cls(files, compression).map(get_id).batch(9))


def test_a_symbolic_name_is_left_to_tensorflow(files):
    same(lambda cls: tf.data.Dataset.from_tensor_slices(files).interleave(cls, 2).map(get_id).batch(9))
    same(lambda cls: tf.data.Dataset.from_tensor_slices(files).flat_map(lambda f: cls(f).map(get_id).batch(9)))


@pytest.mark.parametrize(
    "call",
    [
        lambda cls, files: cls(3),
        lambda cls, files: cls(None),
        lambda cls, files: cls(files, num_parallel_reads=0),
        lambda cls, files: cls(files).batch(0),
        lambda cls, files: cls(files).batch(2.5),
        lambda cls, files: cls(files).shard(2, 2),
        lambda cls, files: cls(files).shuffle(0),
        lambda cls, files: len(cls(files)),
    ],
)
def test_bad_arguments_fail_as_in_tensorflow(files, call):
    with pytest.raises(Exception) as theirs:
        call(tf.data.TFRecordDataset, files)
    with pytest.raises(theirs.type):
        call(TFRecordDataset, files)


def test_a_shuffle_keeps_to_its_buffer_and_its_epochs(files):
    dataset, count = TFRecordDataset(files).map(get_id).shuffle(10).repeat(2).batch(16), sum(LENGTHS)
    epochs = [order[start : start + count] for order in (ids(dataset), ids(dataset)) for start in (0, count)]
    for epoch in epochs:
        assert sorted(epoch) == list(range(count))
        assert max(number - place for place, number in enumerate(epoch)) == 9
    assert len(set(map(tuple, epochs))) == 4


def test_a_seed_gives_tensorflows_series_of_orders(files):
    ours, theirs = (
        cls(files).shuffle(30, seed=7).map(get_id).batch(16) for cls in (TFRecordDataset, tf.data.TFRecordDataset)
    )
    assert [ids(ours) for _ in range(3)] == [ids(theirs) for _ in range(3)]


def test_the_parts_of_one_unseeded_order_never_overlap(files):
    shuffled = TFRecordDataset(files).map(get_id).shuffle(200, reshuffle_each_iteration=False)
    first, rest = ids(shuffled.take(40).batch(16)), ids(shuffled.skip(40).batch(16)._reference)
    assert first != sorted(first)
    assert sorted(first + rest) == list(range(sum(LENGTHS)))


def test_listed_files_are_shuffled_anew_in_each_epoch(files):
    dataset = TFRecordDataset(tf.data.Dataset.list_files(files, seed=0)).repeat(8).map(get_id).batch(sum(LENGTHS))
    epochs = [tuple(batch) for batch in dataset.as_numpy_iterator()]
    assert "TensorFlow" not in explain(dataset)
    assert [sorted(epoch) for epoch in epochs] == [list(range(sum(LENGTHS)))] * 8
    assert len(set(epochs)) > 3


@pytest.mark.parametrize("seed", [None, 5])
def test_each_record_gets_its_own_draw_in_each_epoch(files, seed):
    def noisy(record):
        return tf.cast(get_id(record), tf.float64) * 0 + tf.random.uniform([], dtype=tf.float64, seed=seed)

    dataset = TFRecordDataset(files).map(noisy).shuffle(9, seed=1).batch(16).repeat(2)
    assert len(set(ids(dataset))) == 2 * sum(LENGTHS)
    assert ("in parallel" in explain(dataset)) == (seed is None)


def test_a_function_with_state_sees_the_records_that_are_dropped(files):
    def make(cls):
        count = tf.Variable(0, dtype=tf.int64)
        return cls(files).map(lambda record: (get_id(record), count.assign_add(1))).skip(5).shuffle(9, 1).batch(16)

    assert "ParseExampleV2 in Rust" in same(make)


def test_a_function_is_traced_once_and_at_once(files):
    traces = itertools.count(1)
    dataset = TFRecordDataset(files).map(lambda record: get_id(record) + next(traces)).batch(200)
    assert next(traces) == 2
    assert ids(dataset) == list(range(1, sum(LENGTHS) + 1))
    assert next(traces) == 3


def test_explain_names_each_step_and_the_reason(files):
    dataset = TFRecordDataset(files).repeat().map(pipelines.photo).batch(8).cache()
    lines = explain(dataset).splitlines()
    assert [line.split()[0] for line in lines] == ["TFRecordDataset", "repeat", "map", "batch(8)", "cache"]
    assert "per record and in parallel: DecodeJpeg is not known to give the same bits for a batch" in lines[2]
    assert explain(tf.data.Dataset.range(3)).startswith("TensorFlow runs all of it")


def test_an_unknown_version_is_left_to_tensorflow(files, monkeypatch):
    monkeypatch.setattr(tf, "__version__", "3.0.0")
    assert "does not know TensorFlow 3.0.0" in same(lambda cls: cls(files).map(get_id).batch(50))
