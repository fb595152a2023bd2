"""Writing the workloads from memory: tfrush beside `tf.train.Example`s given to `tf.io.TFRecordWriter`.

tfrush's time includes syncing the file, and TensorFlow's does not. `disk` writes and syncs as many bytes from a buffer.
"""

import itertools
import os

import numpy as np
import pytest
import tensorflow as tf

import tfrush
from benches.tf_data import serialize
from benches.timing import seconds
from benches.workloads import WORKLOADS

#: How many times as fast as TensorFlow. Boards may instead be at the disk's limit.
TARGETS = {"vectors": 50, "clicks": 50, "tokens": 50, "boards": 5, "boards_gzip": None}


def as_columns(load, rows):
    """All the workload's records, as arrays."""
    picks = np.arange(load.records) % len(rows)
    columns = {}
    for key, (stored, stored_shape) in load.spec.items():
        values = [row[key] for row in rows]
        if key in load.raw:
            dtype, shape = load.raw[key]
            columns[key] = np.frombuffer(b"".join(values), dtype).reshape(-1, *shape)[picks]
        elif stored_shape is None:
            cycled = [values[pick] for pick in picks]
            columns[key] = tfrush.RaggedArray(np.concatenate(cycled), np.cumsum([0, *map(len, cycled)]))
        else:
            columns[key] = np.array(values, stored)[picks]
    return columns


@pytest.mark.parametrize("name", TARGETS)
def test_write(race, scratch, name):
    load, rng = WORKLOADS[name], np.random.default_rng(0)
    rows = [load.row(rng) for _ in range(load.distinct)]
    columns, features = as_columns(load, rows), {key: tfrush.Raw(*raw) for key, raw in load.raw.items()} or None
    size, block = sum(len(serialize(row)) + 16 for row in rows) * load.records // len(rows), rng.bytes(1 << 20)
    # A part, since all would take minutes. Boards go whole: their time is mostly the file system's.
    part = load.records if name == "boards" else min(load.distinct, 4096)

    def ours(path):
        tfrush.write(path, columns, features, compression=load.compression)

    def theirs(path):
        with tf.io.TFRecordWriter(str(path), load.compression) as writer:
            for row in itertools.islice(itertools.cycle(rows), part):
                writer.write(serialize(row))

    def disk(path):
        with open(path, "wb") as file:
            file.writelines(memoryview(block)[: size - start] for start in range(0, size, len(block)))
            file.flush()
            os.fsync(file.fileno())

    def rate(write, records):
        (path := scratch / write.__name__).unlink(missing_ok=True)
        os.sync()
        return records / seconds(lambda: write(path))

    contenders = {"tfrush": lambda: rate(ours, load.records), "TensorFlow": lambda: rate(theirs, part)}
    if not load.compression:
        contenders["disk"] = lambda: rate(disk, load.records)
    race(contenders, [("tfrush", other, TARGETS[name] if other != "disk" else None) for other in [*contenders][1:]])
    stored = tf.data.TFRecordDataset(str(scratch / "ours"), load.compression).take(100).as_numpy_iterator()
    parsed = tf.train.Example.FromString
    assert list(map(parsed, stored)) == [parsed(serialize(row)) for row in rows[:100]]
    assert tfrush.count(scratch / "ours") == load.records
