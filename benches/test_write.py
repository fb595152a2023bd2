"""Writing the workloads from memory: tfrush beside `tf.train.Example`s given to `tf.io.TFRecordWriter`.

tfrush's time includes syncing the file, and TensorFlow's does not. `disk` writes and syncs as many bytes from a buffer.
"""

import itertools
import os

import numpy as np
import pytest
import tensorflow as tf

import tfrush
from benches.workloads import WORKLOADS, serialize

#: How many times as fast as TensorFlow. Boards may instead be at the disk's limit.
TARGETS = {"vectors": 50, "clicks": 50, "tokens": 50, "boards": 5, "boards_gzip": None}


@pytest.fixture(scope="module", params=TARGETS)
def case(request):
    load, rng = WORKLOADS[request.param], np.random.default_rng(0)
    return request.param, load, [load.row(rng) for _ in range(load.distinct)]


def as_columns(load, rows):
    """All the workload's records, as arrays."""
    picks = np.arange(load.records) % len(rows)
    columns = {}
    for key, spec in load.spec.items():
        values = [row[key] for row in rows]
        if key in load.raw:
            dtype, shape = load.raw[key]
            columns[key] = np.frombuffer(b"".join(values), dtype).reshape(-1, *shape)[picks]
        elif isinstance(spec, tf.io.RaggedFeature):
            cycled = [values[pick] for pick in picks]
            columns[key] = tfrush.RaggedArray(np.concatenate(cycled), np.cumsum([0, *map(len, cycled)]))
        else:
            columns[key] = np.array(values, spec.dtype.as_numpy_dtype)[picks]
    return columns


@pytest.fixture
def timed(benchmark, case, tmp_path):
    """Times `write(path)`, each round into a new file, and returns the last file."""
    name, path = case[0], tmp_path / "data"

    def timed(write, records):
        benchmark.group = f"write {name}"
        benchmark.pedantic(write, (path,), setup=lambda: path.unlink(missing_ok=True), rounds=3)
        benchmark.extra_info.update(records=records, target=TARGETS[name])
        if benchmark.stats:
            benchmark.extra_info["records_per_second"] = records / benchmark.stats["min"]
        return path

    yield timed
    path.unlink(missing_ok=True)


def check(path, load, rows):
    stored = tf.data.TFRecordDataset(str(path), load.compression).take(100).as_numpy_iterator()
    parsed = tf.train.Example.FromString
    assert list(map(parsed, stored)) == [parsed(serialize(row)) for row in rows[:100]]


def test_tfrush(timed, case):
    _, load, rows = case
    columns, features = as_columns(load, rows), {key: tfrush.Raw(*raw) for key, raw in load.raw.items()} or None
    path = timed(lambda path: tfrush.write(path, columns, features, compression=load.compression), load.records)
    check(path, load, rows)
    assert tfrush.count(path) == load.records


def test_tensorflow(timed, case):
    _, load, rows = case
    # A part, since all would take minutes. Boards go whole: their time is mostly the file system's.
    records = load.records if load.raw and not load.compression else load.distinct

    def write(path):
        with tf.io.TFRecordWriter(str(path), load.compression) as writer:
            for row in itertools.islice(itertools.cycle(rows), records):
                writer.write(serialize(row))

    check(timed(write, records), load, rows)


def test_disk(timed, case):
    _, load, rows = case
    if load.compression:
        pytest.skip("compression, not the disk, is the limit")
    size = sum(len(serialize(row)) + 16 for row in rows) * load.records // len(rows)
    block = memoryview(np.random.default_rng(0).bytes(1 << 20))

    def write(path):
        with open(path, "wb") as file:
            for start in range(0, size, len(block)):
                file.write(block[: size - start])
            file.flush()
            os.fsync(file.fileno())

    assert timed(write, load.records).stat().st_size == size
