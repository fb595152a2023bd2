"""The workloads' files as TensorFlow writes them, and tf.data's pipelines for them.

python -m benches.tf_data FOLDER [NAME ...]     writes FOLDER/NAME/part-0000N-of-00008.tfrecord
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benches.timing import at_most
from benches.workloads import SHARDS, WORKLOADS, Row, Workload

AUTOTUNE = tf.data.AUTOTUNE


def spec_of(load: Workload) -> dict[str, Any]:
    return {
        key: tf.io.RaggedFeature(tf.as_dtype(dtype))
        if shape is None
        else tf.io.FixedLenFeature(shape, tf.as_dtype(dtype))
        for key, (dtype, shape) in load.spec.items()
    }


def serialize(row: Row) -> bytes:
    example = tf.train.Example()
    for key, value in row.items():
        feature = example.features.feature[key]
        if isinstance(value, bytes):
            feature.bytes_list.value.append(value)
        else:
            values = np.ravel(value)
            (feature.float_list if values.dtype.kind == "f" else feature.int64_list).value.extend(values.tolist())
    return bytes(example.SerializeToString())


def files(folder: Path, name: str) -> list[str]:
    """The workload's shards under `folder`, written on first use."""
    load, home = WORKLOADS[name], folder / name
    paths = [str(home / f"part-{i:05}-of-{SHARDS:05}.tfrecord") for i in range(SHARDS)]
    done = folder / f"{name}.done"
    if not done.exists():
        home.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        rows = itertools.cycle([serialize(load.row(rng)) for _ in range(load.distinct)])
        for path in paths:
            with tf.io.TFRecordWriter(path, load.compression) as writer:
                for record in itertools.islice(rows, load.records // SHARDS):
                    writer.write(record)
        done.touch()
    return paths


def _decode_photo(jpeg: Any) -> Any:
    return tf.saturate_cast(tf.round(tf.image.resize(tf.io.decode_jpeg(jpeg, channels=3), (224, 224))), tf.uint8)


def _finish(load: Workload, parsed: Row, lead: tuple[int, ...]) -> Row:
    for key, (dtype, shape) in load.raw.items():
        parsed[key] = tf.reshape(tf.io.decode_raw(parsed[key], dtype), lead + shape)
    if load.jpeg:
        parsed[load.jpeg] = _decode_photo(parsed[load.jpeg])
    return parsed


def tutorial_pipeline(load: Workload, paths: list[str]) -> Any:
    """As tutorials write it: one record at a time, then batch."""
    records = tf.data.TFRecordDataset(paths, load.compression)
    parsed = records.map(lambda record: _finish(load, tf.io.parse_single_example(record, spec_of(load)), ()))
    ragged = any(shape is None for _, shape in load.spec.values())
    return (parsed.ragged_batch if ragged else parsed.batch)(load.batch).prefetch(AUTOTUNE)


def tuned_pipelines(load: Workload, paths: list[str]) -> Iterator[tuple[str, Any]]:
    """What an expert would try. The baseline is the fastest of these in the same run."""

    def one(record: Any) -> Row:
        return _finish(load, tf.io.parse_single_example(record, spec_of(load)), ())

    def many(records: Any) -> Row:
        return _finish(load, tf.io.parse_example(records, spec_of(load)), (-1,))

    def read(path: Any, buffer: int | None, parallel: int | None = None) -> Any:
        return tf.data.TFRecordDataset(path, load.compression, buffer, parallel)

    for buffer in (None, 1 << 20):
        if load.raw or load.jpeg:
            fused = read(paths, buffer).map(one, num_parallel_calls=AUTOTUNE, deterministic=False)
            yield f"map-then-batch, buffer {buffer}", fused.batch(load.batch).prefetch(AUTOTUNE)
        if load.jpeg:
            continue
        for parallel in (None, 2):
            batches = read(paths, buffer, parallel).batch(load.batch).map(many, num_parallel_calls=AUTOTUNE)
            yield f"batch-then-parse, buffer {buffer}, parallel reads {parallel}", batches.prefetch(AUTOTUNE)
        per_file = tf.data.Dataset.from_tensor_slices(paths).interleave(
            lambda path, buffer=buffer: read(path, buffer).batch(load.batch).map(many),
            cycle_length=2,
            num_parallel_calls=2,
            deterministic=False,
        )
        yield f"parse inside interleave, buffer {buffer}", per_file.prefetch(AUTOTUNE)


def fastest_tuned(load, paths, most=1.0):
    """The two leaders are timed twice."""
    timed = [(at_most(each, load.batch, most)(), each) for _, each in tuned_pipelines(load, paths)]
    leaders = sorted(timed, key=lambda pair: -pair[0])[:2]
    return max(leaders, key=lambda pair: max(pair[0], at_most(pair[1], load.batch, most)()))[1]


if __name__ == "__main__":
    for workload in sys.argv[2:] or WORKLOADS:
        size = sum(Path(path).stat().st_size for path in files(Path(sys.argv[1]), workload))
        print(f"{workload}: {WORKLOADS[workload].records:,} records, {size / 1e6:,.0f} MB")
