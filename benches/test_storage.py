"""Boards from an S3 server on loopback, through a proxy that may add 30 ms to every request."""

import os

import numpy as np
import pytest

from benches.timing import dataset, seconds
from tests.support import storage


@pytest.fixture(scope="module")
def remote(workload, tmp_path_factory):
    load, paths = workload("boards")
    with pytest.MonkeyPatch.context() as patch:
        storage.isolate(patch, tmp_path_factory.mktemp("home"))
        with storage.S3() as s3, storage.proxy(s3.port) as proxy:
            if s3.name != "SeaweedFS":
                pytest.skip("moto is too slow to show a delay: put SeaweedFS's `weed` on the path")
            ds = dataset(load, s3.upload("s3://data/boards", paths), storage_options=proxy.options)
            np.testing.assert_array_equal(ds[-1]["train_x"], dataset(load, paths)[-1]["train_x"])
            yield ds, proxy, sum(map(os.path.getsize, paths))


@pytest.mark.parametrize("shuffle", [False, True])
def test_delay(race, remote, shuffle):
    ds, proxy, _ = remote

    def rate(delay):
        proxy.delay, batches = delay, ds.replace(shuffle=shuffle)
        return ds.num_records / seconds(lambda: sum(1 for _ in batches))

    race({"30 ms": lambda: rate(0.03), "no delay": lambda: rate(0)}, [("30 ms", "no delay", 0.7)])


def test_download_of_a_shard(race, remote):
    ds, proxy, size = remote

    def share(rank):
        proxy.sizes.clear()
        assert sum(1 for _ in ds.replace(shuffle=True, shard=(rank, 4))) == 24
        return 100 * sum(proxy.sizes) / size

    race({f"rank {rank}": lambda rank=rank: share(rank) for rank in range(4)}, unit="% of the bytes", rounds=1)
