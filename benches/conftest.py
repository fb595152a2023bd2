"""Fixtures for the benchmarks: the workloads' files, written on first use and warm in the page cache."""

import os
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")


@pytest.fixture(scope="session")
def bench_data():
    return Path(os.environ.get("TFRUSH_BENCH_DATA", Path(__file__).parents[1] / ".bench-data"))


@pytest.fixture
def workload(bench_data):
    """`workload(name)` gives its `Workload` and the paths of its files."""
    from benches.baseline import warm
    from benches.workloads import WORKLOADS, files

    def prepare(name):
        paths = files(bench_data, name)
        warm(paths)
        return WORKLOADS[name], paths

    return prepare


@pytest.fixture(autouse=True)
def index_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TFRUSH_CACHE", str(folder))
    return folder
