"""On unusual records and damaged files, TensorFlow's answer and error type win."""

import functools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support import cases
from tests.support.pipelines import INT, STRING, batch_parser, example, outcomes, parser, write
from tfrush.tf import TFRecordDataset, explain

CLASSES = (TFRecordDataset, tf.data.TFRecordDataset)
get_id = parser(id=INT)


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    """One file to overwrite, and both classes' pipelines over it for each spec, since lowering takes the time."""
    path, made = write(tmp_path_factory.mktemp("cases") / "case.tfrecord", []), {}

    def pipelines(spec):
        if repr(spec) not in made:
            parse = functools.partial(tf.io.parse_example, features=spec)
            made[repr(spec)] = [cls(path).batch(100).map(parse) for cls in CLASSES]
        return made[repr(spec)]

    return path, pipelines


@pytest.mark.parametrize("case", cases.EXAMPLE_CASES, ids=lambda case: case.name)
def test_an_example_case(readers, case):
    path, pipelines = readers
    write(path, case.records)
    try:
        ours, theirs = pipelines(case.spec)
    except (ValueError, TypeError):
        assert isinstance(cases.tf_example(case), Exception)
    else:
        assert outcomes(ours) == outcomes(theirs)


@pytest.fixture(scope="module")
def record_readers(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("files") / "case.tfrecord", [])
    return Path(path), functools.cache(lambda compression: [cls(path, compression) for cls in CLASSES])


@pytest.mark.parametrize("case", cases.FILE_CASES, ids=lambda case: case.name)
def test_a_file_case(record_readers, case):
    path, readers = record_readers
    path.write_bytes(case.content)
    ours, theirs = map(outcomes, readers(case.compression))
    records, their_records = (
        [item for item in found if item is not tf.errors.DataLossError] for found in (ours, theirs)
    )
    # A file that TensorFlow ends early is read further, or is an error.
    assert records[: len(their_records)] == their_records
    assert len(ours) - len(records) in ((0, 1) if theirs == their_records else (1,))
    if case.name in ("plain", "gzip", "zlib", "plain_starts_like_gzip", "gzip_two_members", "gzip_empty_file"):
        assert ours == theirs


@pytest.fixture
def files(tmp_path):
    """Ids from 0 to 59. Record 13 has none, the id of 27 is in two chunks, and 45 is damaged."""
    records = [example(id=number) for number in range(60)]
    records[13] = example(other=1)
    chunks = cases._field(3, cases._packed_ints(27), cases._packed_ints(99))
    records[27] = cases._field(1, cases._entry(b"id", chunks))
    paths = [write(tmp_path / f"{start}.tfrecord", records[start : start + 10]) for start in range(0, 60, 10)]
    content = bytearray(Path(paths[4]).read_bytes())
    content[len(cases.frame(records[40:45])) + 14] ^= 1
    Path(paths[4]).write_bytes(content)
    return paths


FAULTY = {
    "map_then_batch": lambda cls, files: cls(files).map(get_id).batch(4),
    "batch_then_map": lambda cls, files: cls(files).batch(4).map(batch_parser(id=INT)),
    "unbatched": lambda cls, files: cls(files).repeat(2).map(get_id),
    "ignored_records": lambda cls, files: cls(files).map(get_id).ignore_errors().batch(4),
    "ignored_batches": lambda cls, files: cls(files).map(get_id).batch(4).ignore_errors(),
    "in_turns": lambda cls, files: cls(files, num_parallel_reads=3).map(get_id).batch(4),
    "shuffled": lambda cls, files: cls(files).shuffle(8, seed=1).map(get_id).batch(4),
    "before_the_fault": lambda cls, files: cls(files).map(get_id).take(13).batch(4),
    "passed_over": lambda cls, files: cls(files).shard(2, 0).map(get_id).batch(4),
    "per_record": lambda cls, files: cls(files).map(lambda record: tf.as_string(get_id(record)["id"])).batch(4),
    "per_record_in_a_later_map": lambda cls, files: (
        cls(files).map(get_id).map(lambda f: (f, tf.as_string(f["id"]))).repeat(2)
    ),
    "start_of_an_endless_one": lambda cls, files: cls(files).repeat().take(20).map(get_id),
    "skipped_unusual_record": lambda cls, files: cls(files[2:4]).map(get_id).skip(9).batch(4),
}


@pytest.mark.parametrize("name", FAULTY)
def test_faults_come_in_tensorflows_places(files, name):
    ours, theirs = (FAULTY[name](cls, files) for cls in CLASSES)
    assert "ParseExampleV2" in explain(ours)
    assert outcomes(ours) == outcomes(theirs)


@pytest.mark.parametrize("batch", [(1,), (4,), (7, True), (5000,)], ids=str)
@pytest.mark.parametrize("before", [0, 3000])
def test_faults_among_batches_of_records(files, tmp_path, batch, before):
    first = write(tmp_path / "first", [bytes([number % 256]) * 3000 for number in range(before)])
    ours, theirs = (cls([first, *files]).skip(2).repeat(2).batch(*batch) for cls in CLASSES)
    assert explain(ours).splitlines()[-1].endswith("native")
    expected = outcomes(theirs)
    assert outcomes(ours) == expected and tf.errors.DataLossError in expected


def fails_on_7(record):
    text = tf.as_string(get_id(record)["id"])
    return tf.strings.to_number(tf.strings.regex_replace(text, "^7$", "seven"))


COUNTED = {
    "take": lambda ds, parse: ds.map(parse).take(20),
    "take_of_endless": lambda ds, parse: ds.repeat().map(parse).take(20),
    "take_first": lambda ds, parse: ds.repeat().take(20).map(parse),
    "take_then_filter": lambda ds, parse: ds.map(parse).take(20).filter(lambda _: True),
    "skip": lambda ds, parse: ds.map(parse).skip(20),
    "shard": lambda ds, parse: ds.map(parse).shard(3, 1),
    "batch_after_repeat": lambda ds, parse: ds.map(parse).repeat(2).batch(5),
    "batch_after_prefetch": lambda ds, parse: ds.map(parse).prefetch(2).batch(5),
    "take_of_batches": lambda ds, _: ds.batch(4).take(5).map(batch_parser(id=INT)),
}


@pytest.mark.parametrize("parse", [get_id, fails_on_7], ids=["in_rust", "per_record"])
@pytest.mark.parametrize("name", COUNTED)
def test_ignored_errors_are_counted_as_in_tensorflow(files, name, parse):
    ours, theirs = (outcomes(COUNTED[name](cls(files), parse).ignore_errors()) for cls in CLASSES)
    assert ours == theirs != []


def test_a_record_that_is_dropped_after_the_map_still_fails(files):
    for cls in CLASSES:
        with pytest.raises(tf.errors.InvalidArgumentError, match="Feature: id"):
            list(cls(files).map(get_id).skip(20).batch(4))


def test_a_late_handover_loses_and_repeats_nothing(tmp_path):
    records = [example(id=number) for number in range(20_000)]
    records[19_000] = example(id=np.array([], int))
    path = write(tmp_path / "late.tfrecord", records)
    parse = parser(id=tf.io.FixedLenFeature([], tf.int64, default_value=-1))
    ours, theirs = (outcomes(cls(path).shuffle(50, seed=3).map(parse).batch(1000)) for cls in CLASSES)
    assert ours == theirs
    assert ours.count(tf.errors.InvalidArgumentError) == 1


def test_arrays_of_another_size_fail_as_in_tensorflow(tmp_path):
    sizes = [4, 4, 4, 4, 8, 8, 4, 8, 3]
    tensors = (tf.io.serialize_tensor(np.ones(size, np.uint8)).numpy() for size in sizes)
    path = write(tmp_path / "a.tfrecord", [example(a=bytes(size), t=t) for size, t in zip(sizes, tensors, strict=True)])
    for parse in (
        lambda f: tf.io.decode_raw(f["a"], tf.int16),
        lambda f: tf.reshape(tf.io.decode_raw(f["a"], tf.uint8), [2, 2]),
        lambda f: tf.reshape(tf.io.parse_tensor(f["t"], tf.uint8), [2, 4]),
    ):
        ours, theirs = (cls(path).map(parser(a=STRING, t=STRING)).map(parse).batch(2) for cls in CLASSES)
        assert "TensorFlow" not in explain(ours)
        assert outcomes(ours) == outcomes(theirs)


def test_damage_is_named_by_file_record_and_offset(files):
    dataset = TFRecordDataset(files[4:]).map(get_id).batch(2).prefetch(2)
    with pytest.raises(tf.errors.DataLossError, match=r"40\.tfrecord, record 5 at offset \d+: the record's data is"):
        list(dataset.as_numpy_iterator())
    with pytest.raises(tf.errors.DataLossError, match=r"40\.tfrecord, record 5"):
        dataset.reduce(0, lambda count, _: count + 1)


def test_a_wrong_compression_type_is_named_with_its_cure(tmp_path):
    with pytest.raises(tf.errors.DataLossError, match='pass compression_type="GZIP"'):
        list(TFRecordDataset(write(tmp_path / "a.gz", [b"record"], "GZIP")))


def test_a_file_that_goes_missing_is_not_found(files):
    dataset = TFRecordDataset(files[0]).map(get_id).batch(4)
    assert len(list(dataset)) == 3
    Path(files[0]).unlink()
    with pytest.raises(tf.errors.NotFoundError, match=r"0\.tfrecord"):
        list(dataset)
