"""Dealing a Dataset out to ranks, and a rank's share to its workers or replicas."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._dataset import Dataset, Iterator
from .._dataset.streams import Item
from .._native.devices import Pool

Shard = tuple[int, int]


def checked(ds: Dataset) -> Dataset:
    if not isinstance(ds, Dataset):
        raise TypeError(f"expected a Dataset from tfrush.read, records or mix, not {type(ds).__name__}")
    return ds


def share(ds: Dataset, shard: Shard | None) -> Dataset:
    """A copy of `ds` that reads only `shard`, unless it has one of its own."""
    return ds.replace(shard=ds._options.shard or shard)


def part(ds: Dataset, number: int, count: int) -> Dataset:
    """One of `count` readers that divide the records of `ds` and the cores among them.

    Unless the shuffle is "blocks", the readers in turn give the batches of `ds` in its own order.
    """
    rank, world = ds._options.shard or (0, 1)
    if count == 1:
        return ds.replace()
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads, memory = -(-(ds._options.threads or usable) // count), -(-ds._options.memory // count)
    return ds.replace(shard=(number * world + rank, count * world), threads=threads, memory=memory)


def batch_pool(ds: Dataset, gpu: int | None) -> Pool:
    """Memory for the batches of `ds` that outlasts an iteration, page-locked for the CUDA device `gpu`."""
    # At an epoch's end every buffer comes back: those read ahead, which get half of `memory`, and those on their way.
    return Pool(ds._options.memory, gpu)


class ShareIterator(Iterator):
    """Iterates a share of the user's Dataset, whose epoch and order follow as if it were iterated itself."""

    def __init__(self, origin: Dataset, own: Dataset, pool: Pool | None = None) -> None:
        self._origin = origin
        super().__init__(own, pool)

    def _accept(self, item: Item) -> Any:
        element, (_, epoch, _, ends_epoch, _) = super()._accept(item), item
        if ends_epoch and self._origin.epoch == epoch:
            self._origin.set_epoch(epoch + 1)
        return element

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        origin, order = self._origin, {"seed": self._options.seed, "shuffle": self._options.shuffle}
        origin._source, origin._options = self._source, origin._options.replace(order)
        origin.set_epoch(self._dataset.epoch)
