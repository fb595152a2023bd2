"""`tfrush.ray.read` beside `ray.data.read_tfrecords`, on a local Ray instance."""

import os

import numpy as np

import tfrush
from benches.timing import seconds
from tests.support.ray import local_ray


def test_clicks(race, workload):
    load, paths = workload("clicks")
    specs, tables = {key: tfrush.Fixed(spec.dtype.name) for key, spec in load.spec.items()}, {}
    with local_ray(os.cpu_count()) as ray:
        readers = {"tfrush": lambda paths: tfrush.ray.read(paths, specs), "Ray": ray.data.read_tfrecords}

        def rate(name):
            return load.records / seconds(lambda: tables.update({name: readers[name](paths).materialize()}))

        # Starts the workers, and lets them import both.
        readers["tfrush"](paths).materialize()
        readers["Ray"](tfrush.write(f"{os.environ['HOME']}/small", {"n": [1, 2]}, shards=2)).materialize()
        race({name: lambda name=name: rate(name) for name in readers}, [("tfrush", "Ray", 10)], rounds=1)
        ours, theirs = (table.take_batch(load.records + 1) for table in tables.values())
    for key in specs:
        np.testing.assert_array_equal(ours[key], theirs[key])
