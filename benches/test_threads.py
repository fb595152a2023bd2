"""More threads against one. tfrush writes these files, so that this runs where TensorFlow is not installed."""

import os

import numpy as np
import pytest

import tfrush
from benches.timing import at_most, dataset, passes
from benches.workloads import SHARDS, WORKLOADS

TARGETS = {2: 1.7, 16: 8}


def written(load, folder, shards):
    rng = np.random.default_rng(0)
    rows = [load.row(rng) for _ in range(load.distinct)]
    columns = {key: [row[key] for row in rows] for key in load.spec}
    floats = {key: np.float32(columns[key]) for key, (dtype, _) in load.spec.items() if dtype == "float32"}
    tfrush.write(folder / "distinct", columns | floats)
    distinct = next(iter(tfrush.records(folder / "distinct", batch_size=load.distinct)))
    records = (distinct * -(-load.records // load.distinct))[: load.records]
    return tfrush.write(folder / "part", [records], shards=shards, compression=load.compression)


@pytest.mark.parametrize("shards", [SHARDS, 1])
@pytest.mark.parametrize("name", WORKLOADS)
def test_threads(race, scratch, name, shards):
    """On many cores a pass takes milliseconds, and mostly fills fresh buffers. `steady` goes on over many epochs."""
    load = WORKLOADS[name]
    paths, counts = written(load, scratch, shards), sorted({1, 2, len(os.sched_getaffinity(0))})
    # One compressed stream needs its index to be read on several cores.
    assert tfrush.count(paths) == load.records
    contenders, ratios = {}, []
    for count in counts:
        ds = dataset(load, paths, threads=count)
        contenders[f"passes {count}"] = passes(ds, load.records, 0.5)
        contenders[f"steady {count}"] = at_most(
            ds.replace(epochs=None), load.batch, 0.5, load.records // load.batch // 4
        )
        ratios += [(f"{kind} {count}", f"{kind} 1", TARGETS.get(count)) for kind in ("passes", "steady") if count > 1]
    race(contenders, ratios)
