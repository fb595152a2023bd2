"""All of a workload as arrays: `to_numpy` beside concatenating the batches of the fastest tuned tf.data pipeline."""

import shutil

import numpy as np
import pytest

import tfrush
from benches.baseline import rate
from benches.workloads import tuned_pipelines

#: How many times as fast as TensorFlow `to_numpy` is to be.
TARGETS = {"boards": 3, "vectors": 10, "clicks": 10}

pytestmark = pytest.mark.parametrize("name", TARGETS)


def features_of(load):
    return load.spec | {key: tfrush.Raw(*raw) for key, raw in load.raw.items()}


@pytest.fixture
def timed(benchmark, name, index_cache):
    """Times `read()`, each round with no index, and returns its last result."""

    def timed(read, load):
        benchmark.group = f"export {name}"
        result = benchmark.pedantic(read, setup=lambda: shutil.rmtree(index_cache, ignore_errors=True), rounds=3)
        benchmark.extra_info.update(records=load.records, target=TARGETS[name])
        if benchmark.stats:
            benchmark.extra_info["records_per_second"] = load.records / benchmark.stats["min"]
        return result

    return timed


def check(columns, load, paths):
    """The files cycle through their distinct rows, and the first pipeline that reads in order gives the first ones."""
    in_order = next(dataset for label, dataset in tuned_pipelines(load, paths) if label.startswith("batch-then-parse"))
    for key, first in next(in_order.as_numpy_iterator()).items():
        assert len(columns[key]) == load.records
        for start in (0, load.records // load.distinct // 2 * load.distinct):
            np.testing.assert_array_equal(columns[key][start : start + load.batch], first)


def test_to_numpy(timed, workload, name):
    load, paths = workload(name)
    check(timed(lambda: tfrush.to_numpy(paths, features_of(load)), load), load, paths)


def test_export(timed, workload, name, tmp_path):
    load, paths = workload(name)
    out = timed(lambda: tfrush.export(paths, tmp_path / "out", features_of(load)), load)
    check(tfrush.load(out), load, paths)
    shutil.rmtree(out)


def test_tensorflow(timed, workload, name):
    load, paths = workload(name)
    fastest = max((dataset for _, dataset in tuned_pipelines(load, paths)), key=lambda each: rate(each, load, 1.0))

    def read():
        batches = list(fastest.as_numpy_iterator())
        return {key: np.concatenate([batch[key] for batch in batches]) for key in load.spec}

    assert {len(column) for column in timed(read, load).values()} == {load.records}
