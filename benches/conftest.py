"""Fixtures for the benchmarks: the workloads' files, and races between readers."""

import functools
import os
import statistics
from pathlib import Path

import pytest

from benches.timing import plain_read
from benches.workloads import WORKLOADS

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


@pytest.fixture(scope="session")
def workload():
    """`workload(name)` gives its `Workload` and its files, which are written on first use and warm in the cache."""
    from benches.tf_data import files

    def prepare(name):
        paths = files(Path(os.environ.get("TFRUSH_BENCH_DATA", Path(__file__).parents[1] / ".bench-data")), name)
        plain_read(paths)
        return WORKLOADS[name], paths

    return prepare


@pytest.fixture(scope="session")
def tuned(workload):
    """`tuned(name)` gives the fastest of the tuned tf.data pipelines."""
    from benches.tf_data import fastest_tuned

    return functools.cache(lambda name: fastest_tuned(*workload(name)))


@pytest.fixture
def race(benchmark):
    """Lets contenders take turns, and notes each one's median. A contender is a function that returns its figure.

    `ratios` lists `(contender, other, target or None)`. A missed target shows in the report, and fails nothing.
    """

    def race(contenders, ratios=(), unit="records/s", rounds=3):
        taken = []
        benchmark.pedantic(lambda: taken.append({name: run() for name, run in contenders.items()}), rounds=rounds)
        figures = {name: statistics.median(each[name] for each in taken) for name in contenders}
        ratios = [(a, b, statistics.median(each[a] / each[b] for each in taken), target) for a, b, target in ratios]
        benchmark.extra_info.update(figures=figures, ratios=ratios, unit=unit)

    return race


@pytest.fixture(autouse=True)
def index_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TFRUSH_CACHE", str(folder))
    return folder


@pytest.fixture
def scratch(tmp_path):
    """A folder whose large files go when the benchmark ends."""
    yield tmp_path
    for path in filter(Path.is_file, tmp_path.rglob("*")):
        path.unlink()
