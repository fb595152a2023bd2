"""`tfrush.ray.read` beside `ray.data.read_tfrecords`, on a local Ray instance."""

import os

import numpy as np

import tfrush
from benches.timing import seconds
from tests.support.ray import local_ray

# All of clicks would take Ray's reader more than ten minutes. A part favours it, as start-up then weighs more.
RECORDS = 16_384


def test_clicks(race, workload, scratch):
    load, paths = workload("clicks")
    paths = tfrush.write(scratch / "part", [next(iter(tfrush.records(paths, batch_size=RECORDS)))], shards=8)
    specs, tables = load.features, {}
    with local_ray(os.cpu_count()) as ray:
        readers = {"tfrush": lambda paths: tfrush.ray.read(paths, specs), "Ray": ray.data.read_tfrecords}

        def rate(name):
            return RECORDS / seconds(lambda: tables.update({name: readers[name](paths).materialize()}))

        # Starts the workers, and lets them import both.
        readers["tfrush"](paths).materialize()
        readers["Ray"](tfrush.write(f"{os.environ['HOME']}/small", {"n": [1, 2]}, shards=2)).materialize()
        race({name: lambda name=name: rate(name) for name in readers}, [("tfrush", "Ray", 10)], rounds=1)
        ours, theirs = (table.take_batch(RECORDS + 1) for table in tables.values())
    for key in specs:
        np.testing.assert_array_equal(ours[key], theirs[key])
