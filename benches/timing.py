"""Ways to turn a reader into a rate, from a warm page cache."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import tfrush
from benches.workloads import tuned_pipelines


def features_of(load):
    """The workload's specs, as a user would give them."""
    features = load.spec | {key: tfrush.Raw(*layout) for key, layout in load.raw.items()}
    return features | ({load.jpeg: tfrush.Image((224, 224))} if load.jpeg else {})


def dataset(load, paths, **options):
    return tfrush.read(paths, features_of(load), **{"batch_size": load.batch, **options})


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def passes(batches, records, least=1.0):
    """Records per second over whole passes, start-up included, for at least `least` seconds."""

    def rate():
        start, count = time.perf_counter(), 0
        while time.perf_counter() - start < least:
            for _ in batches:
                pass
            count += 1
        return count * records / (time.perf_counter() - start)

    return rate


def at_most(batches, batch_size, most=1.5, after=0):
    """Records per second over one pass, or over `most` seconds if that ends first. `after` batches are not timed."""

    def rate():
        start, count = time.perf_counter(), 0
        for count, _ in enumerate(batches, 1 - after):
            if count == 0:
                start = time.perf_counter()
            if time.perf_counter() - start > most and count > 0:
                break
        return count * batch_size / (time.perf_counter() - start)

    return rate


def fastest_tuned(load, paths, most=1.0):
    """The two leaders are timed twice."""
    timed = [(at_most(each, load.batch, most)(), each) for _, each in tuned_pipelines(load, paths)]
    leaders = sorted(timed, key=lambda pair: -pair[0])[:2]
    return max(leaders, key=lambda pair: max(pair[0], at_most(pair[1], load.batch, most)()))[1]


def plain_read(paths, threads=None):
    """Reads the files into a small buffer on all cores, and does nothing with them."""

    def read(path):
        buffer = bytearray(512 << 10)
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass

    with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
        list(pool.map(read, paths))
