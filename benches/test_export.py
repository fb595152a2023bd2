"""All of a workload as arrays: `to_numpy` beside concatenating the batches of the fastest tuned tf.data pipeline."""

import shutil

import numpy as np
import pytest

import tfrush
from benches.timing import seconds

#: How many times as fast as TensorFlow `to_numpy` is to be.
TARGETS = {"boards": 3, "vectors": 10, "clicks": 10}


@pytest.mark.parametrize("name", TARGETS)
def test_export(race, workload, tuned, scratch, index_cache, name):
    (load, paths), pipeline, sums, iterators = workload(name), tuned(name), {}, []

    def concatenated():
        # Freeing it may wait for the autotuner, so that happens off the clock.
        iterators.append(pipeline.as_numpy_iterator())
        batches = list(iterators[-1])
        return {key: np.concatenate([batch[key] for batch in batches]) for key in load.spec}

    readers = {
        "to_numpy": lambda: tfrush.to_numpy(paths, load.features),
        "export": lambda: tfrush.load(tfrush.export(paths, scratch / "out", load.features)),
        "tf.data": concatenated,
    }

    def rate(label):
        shutil.rmtree(index_cache, ignore_errors=True)
        columns = {}
        elapsed = seconds(lambda: columns.update(readers[label]()))
        iterators.clear()
        # The fastest pipeline may keep no order, so the bits are added up.
        sums[label] = {key: (column.shape, int(column.view("i4").sum())) for key, column in columns.items()}
        return load.records / elapsed

    race(
        {label: lambda label=label: rate(label) for label in readers},
        [("to_numpy", "tf.data", TARGETS[name])],
        rounds=5,
    )
    assert sums["to_numpy"] == sums["export"] == sums["tf.data"]
