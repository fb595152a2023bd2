"""Ways to turn a reader into a rate, from a warm page cache."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import tfrush


def dataset(load, paths, **options):
    return tfrush.read(paths, load.features, **{"batch_size": load.batch, **options})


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
    """Records per second over one pass, or over `most` seconds if that ends first. `after` batches are not timed.

    The clock stops at the last batch: freeing a tf.data iterator may wait for its autotuner as long as the pass took.
    """

    def rate():
        start, count = time.perf_counter(), 0
        for count, _ in enumerate(batches, 1 - after):
            if count == 0:
                start = time.perf_counter()
            if (elapsed := time.perf_counter() - start) > most and count > 0:
                break
        return count * batch_size / elapsed

    return rate


def plain_read(paths, threads=None):
    """Reads the files into a small buffer on all cores, and does nothing with them."""

    def read(path):
        buffer = bytearray(512 << 10)
        with open(path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass

    with ThreadPoolExecutor(threads or os.cpu_count()) as pool:
        list(pool.map(read, paths))
