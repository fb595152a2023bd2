"""Writes Go boards as raw bytes, trains a small Keras model on them, and times tfrush beside TFRecordDataset."""

import argparse
import tempfile
import time

import keras
import numpy as np
import tensorflow as tf

import tfrush
import tfrush.tf

FEATURES = {"train_x": tfrush.Raw("int32", (9, 9, 28)), "train_y": tfrush.Raw("int32", (81,))}


def games(count):
    """Batches of random planes. The move to learn is the one point that is set in the first plane."""
    rng = np.random.default_rng(0)
    for _ in range(count // 1000):
        moves = np.eye(81, dtype=np.int32)[rng.integers(81, size=1000)]
        planes = (rng.random((1000, 9, 9, 28), np.float32) < 0.2).astype(np.int32)
        planes[..., 0] = moves.reshape(-1, 9, 9)
        yield {"train_x": planes, "train_y": moves}


def with_tensorflow(paths):
    def parse(records):
        parsed = tf.io.parse_example(records, dict.fromkeys(FEATURES, tf.io.FixedLenFeature([], tf.string)))
        return {
            name: tf.reshape(tf.io.decode_raw(parsed[name], tf.int32), (-1, *spec.shape))
            for name, spec in FEATURES.items()
        }

    records = tf.data.TFRecordDataset(paths, buffer_size=1 << 20, num_parallel_reads=tf.data.AUTOTUNE)
    return records.batch(1000).map(parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def rate(batches):
    start, records = time.perf_counter(), 0
    for batch in batches:
        records, elapsed = records + len(batch["train_y"]), time.perf_counter() - start
    return records / elapsed


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--records", type=int, default=40_000)

with tempfile.TemporaryDirectory() as folder:
    paths = tfrush.write(f"{folder}/boards", games(parser.parse_args().records), FEATURES, shards=4)

    model = keras.Sequential([keras.Input((9, 9, 28)), keras.layers.Conv2D(1, 1), keras.layers.Flatten()])
    model.compile(
        keras.optimizers.Adam(0.05), keras.losses.CategoricalCrossentropy(from_logits=True), metrics=["accuracy"]
    )
    boards = tfrush.read(paths, FEATURES, batch_size=100, shuffle=True)
    history = model.fit(tfrush.tf.dataset(boards.select("train_x", "train_y")), epochs=2, shuffle=False, verbose=2)
    assert history.history["accuracy"][-1] > 0.9

    in_order = tfrush.read(paths, FEATURES, batch_size=1000)
    readers = {
        "tf.data.TFRecordDataset": with_tensorflow(paths),
        "tfrush, as tf.data": tfrush.tf.dataset(in_order),
        "tfrush, as numpy": in_order,
    }
    for name, reader in readers.items():
        print(f"{name:24}{max(rate(reader) for _ in range(3)):>10,.0f} records/s")
