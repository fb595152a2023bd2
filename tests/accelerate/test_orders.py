"""The records come in TensorFlow's order, wherever that is determined."""

import random
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support import pipelines
from tests.support.pipelines import AUTOTUNE, INT, LENGTHS, Dataset, Reader, accelerated, get_id, ids, same
from tfrush.tf import TFRecordDataset, explain

pytestmark = pytest.mark.usefixtures("only_rust_parses")
EVERY_ID = list(range(sum(LENGTHS)))


def random_calls(rng, most, scale):
    """Steps that only count or reorder, for about `scale` elements."""
    calls = [
        ("repeat", rng.choice([0, 1, 2, 2, 3, 3])),
        ("take", rng.choice([-1, scale // 2, scale, 3 * scale])),
        ("skip", rng.choice([0, 1, scale // 3])),
        ("shard", shards := rng.randint(1, 3), rng.randrange(shards)),
        ("shuffle", rng.choice([1, 7, 1000]), rng.randrange(99), False),
        ("shuffle", rng.choice([2, 7, 1000]), rng.randrange(99)),
        ("prefetch", rng.choice([1, AUTOTUNE])),
    ]
    return rng.sample(calls, rng.randint(0, most))


def applied(dataset, calls):
    for name, *arguments in calls:
        dataset = getattr(dataset, name)(*arguments)
    return dataset


@pytest.mark.parametrize("seed", range(30))
def test_a_random_pipeline(files, seed):
    rng = random.Random(seed)
    of_names, of_a_file, of_records = random_calls(rng, 3, 5), random_calls(rng, 2, 30), random_calls(rng, 4, 100)
    parse = ("map", pipelines.batch_parser(id=INT, tokens=tf.io.VarLenFeature(tf.int64)))
    for call in (parse, ("batch", rng.choice([4, 32]), rng.random() < 0.5)):
        of_records.insert(rng.randint(0, len(of_records)), call)
    cycle, block = rng.choice([1, 2, 3, 8]), rng.choice([1, 1, 2, 50])

    def read(name):
        return applied(Reader(name), of_a_file)

    join = rng.choice(
        [
            lambda names: Reader(names, num_parallel_reads=cycle),
            lambda names: names.flat_map(read),
            lambda names: names.interleave(read, cycle, block),
            lambda names: names.interleave(read, cycle, block, num_parallel_calls=AUTOTUNE),
            lambda names: names.apply(tf.data.experimental.parallel_interleave(read, cycle, block)),
        ]
    )
    # How far TensorFlow reads ahead of a `take` decides the seeds of its next pass.
    passes = 1 if any(name == "take" for name, *_ in of_names + of_records) else 2
    how = same(lambda: applied(join(applied(Dataset.from_tensor_slices(files), of_names)), of_records), 999, passes)
    assert "ParseExampleV2" in how


def instructions(files):
    """As TensorFlow Datasets reads a split."""
    parts = Dataset.from_tensor_slices({"name": files, "skip": np.arange(5), "take": np.array([9, -1, 3, 20, -1])})
    return parts.interleave(lambda part: Reader(part["name"]).skip(part["skip"]).take(part["take"]), 16, 16, AUTOTUNE)


def nested(files):
    names = Dataset.list_files(files, shuffle=False)
    return Dataset.range(2).interleave(lambda index: Reader(names.shard(2, index)).repeat(), 2, 3)


def in_folder(files):
    folder = str(Path(files[0]).parent)
    return Dataset.range(5).map(lambda at: tf.strings.join([folder, "/part-", tf.as_string(at), ".tfrecord"]))


READERS = {
    "one_name": lambda files: Reader(files[0]),
    "paths": lambda files: Reader([[Path(files[0])], [Path(files[0])]], buffer_size=0),
    "tensor": lambda files: Reader(tf.constant(files), name="records"),
    "array": lambda files: Reader(np.array(files), "", 1 << 20, AUTOTUNE),
    "no_files": lambda files: Reader([]),
    "file_url": lambda files: Reader(f"file://{files[0]}"),
    "of_tf1": lambda files: tf.compat.v1.data.TFRecordDataset(files),
    "list_files": lambda files: Reader(Dataset.list_files(files, seed=4), num_parallel_reads=2).repeat(3),
    "endless_names": lambda files: Dataset.from_tensor_slices(files).repeat().shuffle(4, 1).interleave(Reader, 3),
    "automatic_cycle": lambda files: Dataset.from_tensor_slices(files).interleave(Reader),
    "automatic_parallel_cycle": lambda files: Dataset.from_tensor_slices(files).interleave(Reader, None, None, 2),
    "computed_names": lambda files: Reader(in_folder(files).repeat(2)),
    "filtered_names": lambda files: Reader(in_folder(files).filter(lambda name: name != files[1]).repeat(2)),
    "instructions": instructions,
    "nested": nested,
    "concatenated": lambda files: Reader(files[3]).shuffle(9, 1).take(30).concatenate(Reader(files).repeat()),
}


@pytest.mark.parametrize("name", READERS)
def test_a_reader(files, name):
    how = same(lambda: READERS[name](files).map(get_id).batch(50), most=8)
    assert "TensorFlow" not in how


LEFT_TO_TENSORFLOW = {
    "compression_type is not": lambda files: Reader(files, "gzip"),
    "buffer_size is not valid": lambda files: Reader(files, buffer_size=-2),
    "only TensorFlow can read 'ram://a'": lambda files: Reader("ram://a"),
}


@pytest.mark.parametrize("reason", LEFT_TO_TENSORFLOW)
def test_a_reader_that_is_left_to_tensorflow(files, reason):
    assert reason in same(lambda: LEFT_TO_TENSORFLOW[reason](files).batch(50), most=3, falls_back=True)


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_compressed_files(tmp_path, compression):
    files = pipelines.write_files(tmp_path, LENGTHS, compression)
    assert "TensorFlow" not in same(lambda: Reader(files, compression, num_parallel_reads=2).map(get_id).batch(9))


def test_files_of_many_blocks_and_a_buffer_that_holds_copies(tmp_path):
    records = [pipelines.example(id=number, filling=bytes(number % 900)) for number in range(3000)]
    files = [pipelines.write(tmp_path / str(part), records[part::3] * 3) for part in range(3)]
    same(lambda: Reader(files, num_parallel_reads=2).shuffle(2000, 1).map(get_id).repeat(2).batch(1000))


def test_a_map_in_an_interleave_is_moved_after_it(files):
    def make():
        return Dataset.from_tensor_slices(files).interleave(lambda name: Reader(name).map(get_id).skip(1), 2).batch(9)

    assert "TensorFlow" not in same(make)


def test_tfrushs_reader_is_found_inside_an_interleave(files):
    dataset = Dataset.from_tensor_slices(files).interleave(TFRecordDataset, 1).map(get_id).batch(9)
    assert ids(dataset) == EVERY_ID and pipelines.runs_natively(iter(dataset))


def test_an_unseeded_shuffle_keeps_to_its_buffer_and_its_epochs(files):
    dataset, count = accelerated(Reader(files).map(get_id).shuffle(10).repeat(2).batch(16)), sum(LENGTHS)
    epochs = [order[start : start + count] for order in (ids(dataset), ids(dataset)) for start in (0, count)]
    for epoch in epochs:
        assert sorted(epoch) == EVERY_ID
        assert max(number - place for place, number in enumerate(epoch)) == 9
    assert len(set(map(tuple, epochs))) == 4


def test_a_seed_gives_tensorflows_series_of_orders_to_every_pipeline_of_a_shuffle(files):
    parse = pipelines.batch_parser(id=INT)

    def series(run):
        records = Reader(files).shuffle(30, seed=7)
        shuffled, later = records.map(get_id), records.batch(16).repeat(2).map(lambda batch: parse(batch)["id"])
        pipelines_ = (shuffled.batch(16), shuffled.repeat().take(130).batch(16), later, shuffled.batch(16).repeat(2))
        return [ids(run(dataset)) for dataset in pipelines_ * 2]

    assert series(accelerated) == series(lambda dataset: dataset)


@pytest.mark.filterwarnings("error::tfrush.tf.FallbackWarning")
def test_passes_within_one_function_get_different_orders_of_a_seeded_shuffle(files):
    def two_loops(dataset):
        first = second = tf.zeros(16, tf.int64)
        for batch in dataset:
            first = batch
        for batch in dataset:
            second = batch
        return first, second

    def two_iterators(dataset):
        return next(iter(dataset)), next(iter(dataset))

    def orders(reader, passes):
        @tf.function
        def run():
            return passes(reader(files).shuffle(30, seed=7).map(get_id).batch(16, drop_remainder=True))

        # The two iterators start at once, and either may be the first.
        return [sorted(batch.numpy().tolist() for batch in run()) for _ in range(10)]

    for passes in (two_loops, two_iterators):
        assert orders(TFRecordDataset, passes) == orders(Reader, passes)


@pytest.mark.parametrize("of_names", [False, True])
def test_the_parts_of_one_unseeded_order_never_overlap(files, of_names):
    def shuffled(dataset):
        return dataset.shuffle(200, reshuffle_each_iteration=False)

    names = Dataset.from_tensor_slices(files)
    numbers = Reader(shuffled(names)).map(get_id) if of_names else shuffled(Reader(files).map(get_id))
    first = accelerated(numbers.take(40).batch(16))
    assert ids(first) + ids(numbers.skip(40).batch(16)) == ids(numbers.batch(16))
    assert "ParseExampleV2" in explain(first)


def test_listed_files_are_shuffled_anew_in_each_epoch(files):
    dataset = accelerated(Reader(Dataset.list_files(files)).repeat(20).map(get_id).batch(sum(LENGTHS)))
    epochs = [tuple(batch) for batch in dataset.as_numpy_iterator()]
    assert "TensorFlow" not in explain(dataset)
    assert [sorted(epoch) for epoch in epochs] == [EVERY_ID] * 20
    assert len(set(epochs)) > 3
