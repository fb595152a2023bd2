"""Every workload in file order: tfrush beside tf.data, a plain read of the files, and the other readers."""

import json
import subprocess
import time
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfrush.tf
from benches.tf_data import tutorial_pipeline
from benches.timing import at_most, dataset, passes, plain_read, seconds

#: Over tuned tf.data as numpy and as tf.data, and with one name replaced over the tutorial's pipeline.
TARGETS = {
    "boards": (6, 4.5, 10),
    "boards_gzip": (6, 4.5, 10),
    "pixels": (4, 3, 5),
    "vectors": (20, 6, 10),
    "clicks": (13, 8, 10),
    "tokens": (12, 5, 10),
    "photos": (1.8, 1.6, 1.2),
}
PEERS = Path(__file__).parents[1] / ".venv-peers"


def check(load, ours, theirs):
    for key, expected in next(iter(theirs)).items():
        column = next(iter(ours))[key]
        if isinstance(expected, tf.RaggedTensor):
            assert column.to_list() == expected.to_list()
        elif key == load.jpeg:
            assert np.abs(np.asarray(column, int) - expected.numpy()).mean() < 1.5
        else:
            np.testing.assert_array_equal(column, expected)


@pytest.mark.parametrize("name", TARGETS)
def test_read(race, workload, tuned, name):
    load, paths = workload(name)
    ours, tutorial = dataset(load, paths), tutorial_pipeline(load, paths)
    bridged = tfrush.tf.dataset(ours)
    with mock.patch.object(tf.data, "TFRecordDataset", tfrush.tf.TFRecordDataset):
        replaced = tutorial_pipeline(load, paths)
    for reader in (ours, bridged, replaced):
        check(load, reader, tutorial)
    contenders = {
        "plain read": lambda: load.records / seconds(lambda: plain_read(paths)),
        "tfrush": passes(ours, load.records),
        "tfrush as tf.data": passes(bridged, load.records),
        "one line changed": at_most(replaced, load.batch),
        "tuned tf.data": at_most(tuned(name), load.batch, 3),
        "tutorial tf.data": at_most(tutorial, load.batch),
    }
    pairs = [
        ("tfrush", "tuned tf.data"),
        ("tfrush as tf.data", "tuned tf.data"),
        ("one line changed", "tutorial tf.data"),
    ]
    race(contenders, [(*pair, target) for pair, target in zip(pairs, TARGETS[name], strict=True)])


@pytest.mark.parametrize("peer", ["tfrecord", "rustfrecord", "tfx-bsl", "nvidia-dali-cuda120"])
def test_peer(race, workload, peer):
    if not (python := PEERS / peer / "bin" / "python").exists():
        pytest.skip("it is not installed: `make peers` tries to")
    jobs = {}
    for name in TARGETS:
        load, paths = workload(name)
        jobs[name] = {"paths": paths, "spec": load.spec, "batch": load.batch, "raw": load.raw, "jpeg": load.jpeg}
        jobs[name]["gzip"] = bool(load.compression)
    command = [python, Path(__file__).with_name("peers.py"), peer]
    done = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True, check=False)
    if done.returncode:
        pytest.skip(f"it does not run: {done.stderr.splitlines()[-1:]}")
    rates = json.loads(done.stdout.splitlines()[-1])
    race({name: lambda rate=rate: rate for name, rate in rates.items()}, rounds=1)


@pytest.mark.parametrize(("size", "filters"), [("small", None), ("large", 32)])
def test_fit(race, workload, tuned, size, filters):
    """With a model that takes the time, on the same cores, any reader will do."""
    load, paths = workload("boards")
    hidden = [keras.layers.Conv2D(filters, 3, padding="same", activation="relu") for _ in range(2)] if filters else []
    model = keras.Sequential([keras.Input((9, 9, 28)), *hidden, keras.layers.Conv2D(1, 1), keras.layers.Flatten()])
    model.compile("sgd", keras.losses.CategoricalCrossentropy(from_logits=True))
    steps = 8 if filters else 48

    def fit(batches):
        pairs = batches.take(steps).map(lambda batch: (batch["train_x"], batch["train_y"]))
        model.fit(pairs.take(2), verbose=0, shuffle=False)

        def rate():
            times = [time.perf_counter()]
            clock = keras.callbacks.LambdaCallback(
                on_train_batch_end=lambda *_, **__: times.append(time.perf_counter())
            )
            model.fit(pairs, verbose=0, shuffle=False, callbacks=[clock])
            return steps * load.batch / (times[-1] - times[0])

        return rate

    readers = {
        "tfrush": tfrush.tf.dataset(dataset(load, paths)),
        "tuned tf.data": tuned("boards"),
        "tutorial tf.data": tutorial_pipeline(load, paths),
    }
    race({name: fit(reader) for name, reader in readers.items()}, [("tfrush", other, None) for other in [*readers][1:]])
