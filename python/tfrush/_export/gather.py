"""Joins the batches of a column into flat arrays, in memory or on disk.

A gatherer's `finish` gives a layout: a dict of a `kind` and its parts, whose leaves come from the stores. With file
stores that is the column's entry in the manifest, and `layouts.build` makes the column from either.
"""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._arrays import RaggedArray, SparseArray
from .stores import FileStore, MemoryStore, ObjectStore, Store

_STEP_BYTES = 4 << 20


@dataclasses.dataclass(frozen=True)
class Place:
    """Where a column goes, and what its spec tells of it.

    Attributes:
        stem: The start of its files' paths, or None for memory.
        dtype: For a list that holds no array to tell it.
        fill: What a batch that is narrower than the widest is padded with. None if all must be equally wide.
    """

    stem: Path | None
    dtype: np.dtype[Any] | None = None
    fill: Any = None

    def part(self, name: str, **changes: Any) -> Place:
        """The place of one of the column's arrays."""
        return dataclasses.replace(self, stem=self.stem and self.stem.with_name(f"{self.stem.name}.{name}"), **changes)

    def store(self, dtype: np.dtype[Any], rank: int) -> Store:
        """A new store here."""
        if self.stem is not None:
            return FileStore(self.stem.with_name(f"{self.stem.name}.npy"), dtype, rank)
        return ObjectStore() if dtype.hasobject else MemoryStore(dtype)


class Gatherer(Protocol):
    """Collects one column."""

    def add(self, batch: Any) -> None:
        """Appends the rows of a batch."""

    def finish(self) -> Any:
        """The layout."""


def gatherer(first: Any, place: Place) -> Gatherer:
    """One for the column whose first batch is `first`."""
    if isinstance(first, RaggedArray):
        return _Ragged(first, place)
    if isinstance(first, SparseArray):
        return _Sparse(first, place)
    if isinstance(first, list):
        return _Arrays(place)
    return _Strings(place) if first.dtype.hasobject and place.stem is not None else _Dense(place)


class _Dense:
    def __init__(self, place: Place) -> None:
        self._place = place
        self._store: Store | None = None
        self._dtype: np.dtype[Any] = np.dtype(np.int64)
        # Runs of rows of one shape.
        self._runs: list[tuple[int, tuple[int, ...]]] = []
        self._size = 0

    def add(self, batch: NDArray[Any]) -> None:
        if self._store is None:
            self._store, self._dtype = self._place.store(batch.dtype, batch.ndim), batch.dtype
            self._runs.append((0, batch.shape[1:]))
        rows, shape = self._runs[-1]
        if batch.dtype != self._dtype:
            raise ValueError(f"one batch of it is {self._dtype}, and another {batch.dtype}")
        if batch.shape[1:] == shape:
            self._runs[-1] = rows + len(batch), shape
        elif self._place.fill is None or batch.ndim != len(shape) + 1:
            raise ValueError(f"it has rows of shape {shape} and of shape {batch.shape[1:]}, which make no one array")
        else:
            self._runs.append((len(batch), batch.shape[1:]))
        self._store.write(self._size, batch)
        self._size += batch.size

    def finish(self) -> Any:
        assert self._store is not None
        total = sum(rows for rows, _ in self._runs)
        widest = tuple(map(max, zip(*(shape for _, shape in self._runs), strict=True)))
        if len(self._runs) > 1:
            self._widen(self._store, total, widest)
        return self._store.finish((total, *widest))

    def _widen(self, store: Store, total: int, widest: tuple[int, ...]) -> None:
        """Moves the rows to their final places, from the last, so that none overwrites one that has yet to move."""
        width, end = math.prod(widest), self._size
        step = _STEP_BYTES // (width * self._dtype.itemsize + 1) + 1
        for rows, shape in reversed(self._runs):
            for left in range(rows, 0, -step):
                count = min(left, step)
                end, total = end - count * math.prod(shape), total - count
                narrow = store.read(end, count * math.prod(shape)).reshape(count, *shape)
                wide = np.empty((count, *widest), self._dtype)
                wide[...] = np.array(self._place.fill, self._dtype)
                wide[(slice(None), *map(slice, shape))] = narrow
                store.write(total * width, wide)


class _Splits:
    def __init__(self, place: Place) -> None:
        self._splits, self._end = _Dense(place.part("row_splits")), 0
        self._splits.add(np.zeros(1, np.int64))

    def add(self, ends: NDArray[np.int64]) -> None:
        self._splits.add(ends + self._end)
        self._end += int(ends[-1]) if len(ends) else 0

    def finish(self) -> Any:
        return self._splits.finish()


class _Ragged:
    def __init__(self, first: RaggedArray, place: Place) -> None:
        self._values, self._splits = gatherer(first.values, place.part("values")), _Splits(place)

    def add(self, batch: RaggedArray) -> None:
        self._values.add(batch.values)
        self._splits.add(batch.row_splits[1:])

    def finish(self) -> Any:
        return {"kind": "ragged", "values": self._values.finish(), "row_splits": self._splits.finish()}


class _Strings:
    def __init__(self, place: Place) -> None:
        # All the padding shares one copy of the fill, at the start.
        fill = place.fill or b""
        self._data, self._end = _Dense(place.part("data")), len(fill)
        self._data.add(np.frombuffer(fill, np.uint8))
        self._spans = _Dense(place.part("spans", fill=None if place.fill is None else (0, len(fill))))

    def add(self, batch: NDArray[Any]) -> None:
        strings = [item.encode() if isinstance(item, str) else item for item in batch.reshape(-1).tolist()]
        data = b"".join(strings)
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        stops = self._end + np.cumsum(lengths)
        self._data.add(np.frombuffer(data, np.uint8))
        self._spans.add(np.stack([stops - lengths, stops], axis=-1).reshape(*batch.shape, 2))
        self._end += len(data)

    def finish(self) -> Any:
        return {"kind": "bytes", "data": self._data.finish(), "spans": self._spans.finish()}


class _Arrays:
    def __init__(self, place: Place) -> None:
        self._place, self._splits = place, _Splits(place)
        self._values: Gatherer | None = None
        self._shapes = _Dense(place.part("shapes", fill=-1))

    def add(self, batch: list[NDArray[Any]]) -> None:
        rank = max((array.ndim for array in batch), default=0)
        shapes = [array.shape + (-1,) * (rank - array.ndim) for array in batch]
        self._shapes.add(np.array(shapes, np.int64).reshape(len(batch), rank))
        self._splits.add(np.cumsum([array.size for array in batch], dtype=np.int64))
        if batch:
            self._add_values(np.concatenate([array.reshape(-1) for array in batch]))

    def _add_values(self, values: NDArray[Any]) -> Gatherer:
        self._values = self._values or gatherer(values, self._place.part("values"))
        self._values.add(values)
        return self._values

    def finish(self) -> Any:
        values = (self._values or self._add_values(np.empty(0, self._place.dtype))).finish()
        return {
            "kind": "arrays",
            "values": values,
            "row_splits": self._splits.finish(),
            "shapes": self._shapes.finish(),
        }


class _Sparse:
    def __init__(self, first: SparseArray, place: Place) -> None:
        self._place, self._shape = place, np.array([0, *first.dense_shape[1:]], np.int64)
        self._indices, self._values = _Dense(place.part("indices")), gatherer(first.values, place.part("values"))

    def add(self, batch: SparseArray) -> None:
        indices = batch.indices.copy()
        indices[:, 0] += self._shape[0]
        self._indices.add(indices)
        self._values.add(batch.values)
        self._shape[0] += batch.dense_shape[0]
        self._shape[1:] = np.maximum(self._shape[1:], batch.dense_shape[1:])

    def finish(self) -> Any:
        shape = _Dense(self._place.part("dense_shape"))
        shape.add(self._shape)
        parts = {"indices": self._indices, "values": self._values, "dense_shape": shape}
        return {"kind": "sparse"} | {name: part.finish() for name, part in parts.items()}
