"""The same data in other shapes, other batch sizes and a cold cache."""

import dataclasses
import os
import random
import resource

import numpy as np
import pytest
import tensorflow as tf

import tfrush
import tfrush.tf
from benches.tf_data import fastest_tuned
from benches.timing import at_most, dataset, passes, plain_read, seconds
from benches.workloads import Workload
from tests.support.files import run


def assert_same(first, second):
    for key, column in next(iter(first)).items():
        np.testing.assert_array_equal(column, next(iter(second))[key])


def shuffled_keys(record, rng):
    features = tf.train.Example.FromString(record).features.feature
    entries = [tf.train.Features(feature={key: value}).SerializeToString() for key, value in features.items()]
    rng.shuffle(entries)
    # The order changes neither the record's length nor its head.
    return record[: len(record) - sum(map(len, entries))] + b"".join(entries)


@pytest.mark.parametrize("name", ["vectors", "clicks"])
def test_keys_in_random_order(race, workload, scratch, name):
    (load, paths), rng = workload(name), random.Random(0)
    distinct = [shuffled_keys(record, rng) for record in next(iter(tfrush.records(paths, batch_size=load.distinct)))]
    mixed = tfrush.write(scratch / "a", [distinct] * (load.records // load.distinct), shards=8)
    usual, ours = dataset(load, paths), dataset(load, mixed)
    assert_same(usual, ours)
    race({"random": passes(ours, load.records), "usual": passes(usual, load.records)}, [("random", "usual", 0.6)])


@pytest.mark.parametrize("name", ["boards", "vectors", "clicks"])
def test_number_of_files(race, workload, scratch, name):
    load, paths = workload(name)
    readers = {"8 files": dataset(load, paths)}
    for label, shards in {"1 file": 1, "2,000 files": 2000}.items():
        copy = tfrush.write(scratch / str(shards), tfrush.records(paths, batch_size=1000), shards=shards)
        readers[label] = dataset(load, copy)
        assert_same(readers[label], readers["8 files"])
    ratios = [(label, "8 files", 0.8) for label in [*readers][1:]]
    race({label: passes(reader, load.records) for label, reader in readers.items()}, ratios)


def test_three_features_of_forty(race, workload):
    load, paths = workload("clicks")
    every = dataset(load, paths)
    few = every.replace(features=dict([*load.features.items()][::14]))
    assert_same(few, every)
    race({"3": passes(few, load.records), "40": passes(every, load.records)}, [("3", "40", 1)])


def beside_tuned(race, load, paths):
    ours, theirs = dataset(load, paths), fastest_tuned(load, paths, 0.3)
    readers = {"tfrush": ours, "tfrush as tf.data": tfrush.tf.dataset(ours), "tuned tf.data": theirs}
    ratios = [(label, "tuned tf.data", 1) for label in [*readers][:2]]
    race({label: at_most(reader, load.batch, 0.5) for label, reader in readers.items()}, ratios)


def test_short_strings(race, scratch):
    rng, keys = np.random.default_rng(0), [f"word{number}" for number in range(8)]
    columns = {key: [b"%x" % number for number in rng.integers(1 << 32, size=256_000)] for key in keys}
    load = Workload(256_000, 0, 1024, None, dict.fromkeys(keys, ("string", [])))
    paths = tfrush.write(scratch / "a", columns, shards=8)
    assert next(iter(dataset(load, paths)))[keys[3]].tolist() == columns[keys[3]][:1024]
    beside_tuned(race, load, paths)


@pytest.mark.parametrize("batch", [1, 4, 32])
@pytest.mark.parametrize("name", ["boards", "vectors", "clicks", "tokens"])
def test_small_batches(race, workload, name, batch):
    load, paths = workload(name)
    beside_tuned(race, dataclasses.replace(load, batch=batch), paths)


def test_cold_cache(race, workload):
    load, paths = workload("boards")

    def cold(read):
        for path in paths:
            with open(path) as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        before = resource.getrusage(resource.RUSAGE_SELF).ru_inblock
        rate = load.records / seconds(read)
        if resource.getrusage(resource.RUSAGE_SELF).ru_inblock == before:
            pytest.skip("these files never leave memory")
        return rate

    contenders = {
        "tfrush": lambda: cold(lambda: sum(1 for _ in dataset(load, paths))),
        "sequential read": lambda: cold(lambda: plain_read(paths, 1)),
    }
    race(contenders, [("tfrush", "sequential read", 0.85)], rounds=9)


def test_first_batch(race, workload):
    def first(load, paths):
        return lambda: 1000 * seconds(lambda: next(iter(dataset(load, paths))))

    race({name: first(*workload(name)) for name in ("boards", "boards_gzip", "clicks", "photos")}, unit="ms")


def test_ten_times_the_data(race, workload):
    _, paths = workload("boards")
    code = """
        ds = tfrush.read(sys.argv[2:] * int(sys.argv[1]), {"train_x": tfrush.Raw("int32", (9, 9, 28))}, batch_size=1000)
        start = time.perf_counter()
        batches = sum(1 for _ in ds)
        print(1000 * (time.perf_counter() - start) / batches, memory("VmHWM") / 1e6)
    """

    def figure(times, at):
        return lambda: float(run(code, times, *paths).split()[at])

    names = {"ms a batch": 0, "peak MB": 1}
    contenders = {f"{name}, {times}x": figure(times, at) for name, at in names.items() for times in (1, 10)}
    race(contenders, [(f"{name}, 10x", f"{name}, 1x", None) for name in names], unit="")
