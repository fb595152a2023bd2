"""File-to-GPU throughput, step time and thread scaling. It needs only tfrush and either torch or JAX.

python benches/gpu.py torch
python benches/gpu.py jax --device cpu     a dry run, whose figures mean nothing
"""

import argparse
import itertools
import os
import tempfile
import time

import numpy as np

import tfrush

#: The type and shape of a record, and how many make 38 MB.
WORKLOADS = {"boards": ("int32", (9, 9, 28), 4200), "pixels": ("uint8", (224, 224, 3), 256)}
STEP_SECONDS = 0.006


class Torch:
    def __init__(self, device):
        import torch

        self.torch, self.device = torch, "cuda" if device == "gpu" else device
        self.weights = torch.ones((2048 if device == "gpu" else 64,) * 2, device=self.device) / 2048

    def loader(self, ds):
        return tfrush.torch.loader(ds, self.device)

    def step(self, batch, products):
        state = self.weights + batch.view(-1)[:: 1 << 12].sum()
        for _ in range(products):
            state = state @ self.weights
        return state

    def wait(self, _):
        if self.device == "cuda":
            self.torch.cuda.synchronize()


class Jax:
    def __init__(self, device):
        import jax

        self.device, self.wait = jax.devices(device)[0], jax.block_until_ready
        weights = jax.device_put(np.ones((2048 if device == "gpu" else 64,) * 2, "f") / 2048, self.device)

        def step(batch, products):
            start = weights + batch.ravel()[:: 1 << 12].sum()
            return jax.lax.fori_loop(0, products, lambda _, state: state @ weights, start)

        self.step = jax.jit(step, static_argnums=1)

    def loader(self, ds):
        return tfrush.jax.loader(ds, self.device)


def seconds_each(batches, work, wait, count):
    """The first tenth warms the pool up."""
    for number, batch in enumerate(itertools.islice(batches, count + count // 10), -(count // 10)):
        if number == 0:
            wait(work(batch))
            start = time.perf_counter()
        result = work(batch)
    wait(result)
    return (time.perf_counter() - start) / count


def measure(name, framework, folder, count):
    dtype, shape, size = WORKLOADS[name]
    rows, spec = np.random.default_rng(0).integers(0, 256, (size, *shape), dtype), {"x": tfrush.Raw(dtype, shape)}
    paths = tfrush.write(f"{folder}/{name}", [{"x": rows}] * 24, spec, shards=8)
    ds = tfrush.read(paths, spec, batch_size=size, epochs=None, memory="2GiB").select("x")
    for threads in sorted({1, 2, len(os.sched_getaffinity(0))}):
        elapsed = seconds_each(ds.replace(threads=threads), len, bool, count // 4)
        print(f"{name}: {rows.nbytes / elapsed / 1e9:.1f} GB/s to numpy on {threads} threads")

    loader = framework.loader(ds)
    resident = next(iter(loader))
    assert resident[-1].tolist() == rows[-1].tolist()
    elapsed = seconds_each(loader, lambda batch: batch, framework.wait, count)
    print(f"{name}: {rows.nbytes / elapsed / 1e9:.1f} GB/s to the device")

    def step_time(batches, products):
        return seconds_each(batches, lambda batch: framework.step(batch, products), framework.wait, count)

    products = max(round(20 * STEP_SECONDS / step_time(itertools.repeat(resident), 20)), 1)
    alone, fed = step_time(itertools.repeat(resident), products), step_time(loader, products)
    print(f"{name}: a step takes {alone * 1e3:.2f} ms from device memory, and {fed * 1e3:.2f} ms from files")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("framework", choices=["torch", "jax"])
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--batches", type=int, default=400)
    arguments = parser.parse_args()
    chosen = {"torch": Torch, "jax": Jax}[arguments.framework](arguments.device)
    with tempfile.TemporaryDirectory() as scratch:
        for workload in WORKLOADS:
            measure(workload, chosen, scratch, arguments.batches)
