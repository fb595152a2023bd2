"""Joins the batches of each column. A column is taken apart into flat arrays, each of which goes to a store.

The result is the column's layout: a dict of a `kind` and its parts, as the manifest has it. In memory the leaves are
arrays in place of files. `layouts.build` makes the column from either.
"""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._arrays import PackedStrings, RaggedArray, SparseArray
from .._bulk import Batch, BulkRead, Column, flattened
from .._specs import ColumnType, Key
from .._specs.dtypes import Dtype
from .folder import stems
from .free_memory import within_memory
from .layouts import Layout, build
from .stores import Piece, Run, Store, Stores, add_run, padded_shape

_INT64 = np.dtype(np.int64)


@dataclasses.dataclass(frozen=True)
class _Place:
    """Where a column, or a part of one, goes.

    Attributes:
        stem: The start of its files' names.
        dtype: That of its values, for a list that holds no array to tell it.
        fill: What a batch that is narrower than the widest is padded with. None if all must be equally wide.
    """

    stores: Stores
    stem: str
    dtype: Dtype | None
    fill: Any

    def part(self, name: str) -> _Place:
        return dataclasses.replace(self, stem=f"{self.stem}.{name}")

    def store(self, name: str, dtype: Dtype, rank: int, fill: object = None) -> Store:
        return Store(self.stores, f"{self.stem}.{name}", dtype, rank, fill)


class _Gatherer(Protocol):
    def add(self, batch: Any) -> None:
        """Appends the rows of a batch."""

    def finish(self) -> Layout:
        """The whole column."""


def gather(batches: Iterable[Batch], types: Mapping[Key, ColumnType], stores: Stores) -> dict[Key, Layout]:
    """The layout of each column. `types` lacks the columns that a map makes."""
    gatherers: dict[Key, _Gatherer] = {}
    for batch in batches:
        if not gatherers:
            for (name, column), stem in zip(batch.items(), stems(batch), strict=True):
                known = types.get(name)
                place = _Place(stores, stem, known.dtype, known.fill) if known else _Place(stores, stem, None, None)
                gatherers[name] = _gatherer(column, place)
        for name, column in batch.items():
            try:
                gatherers[name].add(column)
            except ValueError as error:
                raise ValueError(f"column {name!r}: {error}") from None
        stores.flush_if_full()
    return {name: each.finish() for name, each in gatherers.items()}


def joined_in_memory(read: BulkRead, *, packed_strings: bool) -> Batch:
    """The batches of `read` as one."""
    with contextlib.closing(read.batches(packed_strings=packed_strings, whole=True)) as batches:
        layouts = gather(within_memory(batches), read.types, Stores(None, read.plan.threads))
    # The whole columns take the places of their stand-ins, which have no values.
    return {name: build(layout) for name, layout in layouts.items()} | read.whole


def _gatherer(first: Column, place: _Place) -> _Gatherer:
    """The one for the column whose first batch is `first`."""
    in_memory = place.stores.folder is None
    if isinstance(first, RaggedArray):
        return _Ragged(first, place)
    if isinstance(first, SparseArray):
        return _Sparse(first, place)
    if isinstance(first, list):
        return _ArraysInMemory() if in_memory else _Arrays(place)
    if isinstance(first, PackedStrings) and in_memory:
        return _PackedInMemory(place)
    if isinstance(first, PackedStrings) or first.dtype.hasobject:
        return _Objects(place) if in_memory else _Strings(len(first.shape), place)
    return Store(place.stores, place.stem, first.dtype, first.ndim, place.fill)


class _Splits:
    """Where each row starts, and where the last one ends."""

    def __init__(self, place: _Place) -> None:
        self.store = place.store("row_splits", _INT64, 1)
        self.store.add(np.zeros(1, np.int64))
        self._end = 0

    def add(self, ends: NDArray[np.int64]) -> None:
        if len(ends):
            self.store.add_piece(Piece(np.ascontiguousarray(ends), self._end), ends.shape)
            self._end += int(ends[-1])


class _Ragged:
    def __init__(self, first: RaggedArray, place: _Place) -> None:
        self._values = _gatherer(first.values, place.part("values"))
        self._splits = _Splits(place)

    def add(self, batch: RaggedArray) -> None:
        self._values.add(batch.values)
        self._splits.add(batch.row_splits[1:])

    def finish(self) -> Layout:
        return {"kind": "ragged", "values": self._values.finish(), "row_splits": self._splits.store.finish()}


class _Sparse:
    def __init__(self, first: SparseArray, place: _Place) -> None:
        self._shape = np.array([0, *first.dense_shape[1:]], np.int64)
        self._indices = place.store("indices", _INT64, 2)
        self._values = _gatherer(first.values, place.part("values"))
        self._dense_shape = place.store("dense_shape", _INT64, 1)

    def add(self, batch: SparseArray) -> None:
        indices = np.ascontiguousarray(batch.indices, np.int64)
        self._indices.add_piece(Piece(indices.reshape(-1), int(self._shape[0]), len(self._shape)), indices.shape)
        self._values.add(batch.values)
        self._shape[0] += batch.dense_shape[0]
        self._shape[1:] = np.maximum(self._shape[1:], batch.dense_shape[1:])

    def finish(self) -> Layout:
        self._dense_shape.add(self._shape)
        parts = {"indices": self._indices, "values": self._values, "dense_shape": self._dense_shape}
        return {"kind": "sparse"} | {name: part.finish() for name, part in parts.items()}


class _Strings:
    """Strings in files."""

    def __init__(self, rank: int, place: _Place) -> None:
        # All the padding shares one copy of the fill, at the start.
        fill = place.fill or b""
        self._data = place.store("data", np.dtype(np.uint8), 1)
        self._data.add(np.frombuffer(fill, np.uint8))
        self._end = len(fill)
        self._spans = place.store("spans", _INT64, rank + 1, None if place.fill is None else (0, len(fill)))

    def add(self, batch: PackedStrings | NDArray[Any]) -> None:
        strings = batch if isinstance(batch, PackedStrings) else _packed(batch)
        self._data.add(strings.data)
        self._spans.add_piece(Piece(strings.offsets, self._end, as_spans=True), (*strings.shape, 2))
        self._end += len(strings.data)

    def finish(self) -> Layout:
        return {"kind": "bytes", "data": self._data.finish(), "spans": self._spans.finish()}


def _packed(objects: NDArray[Any]) -> PackedStrings:
    """For the strings that come as objects, as those from a map do."""
    strings = [item.encode() if isinstance(item, str) else item for item in objects.reshape(-1).tolist()]
    offsets = np.cumsum([0, *map(len, strings)], dtype=np.int64)
    return PackedStrings(np.frombuffer(b"".join(strings), np.uint8), offsets, objects.shape)


class _PackedInMemory:
    """Strings in memory, as one buffer."""

    def __init__(self, place: _Place) -> None:
        self._data = place.store("data", np.dtype(np.uint8), 1)
        self._offsets = _Splits(place)
        self._runs: list[Run] = []

    def add(self, batch: PackedStrings) -> None:
        add_run(self._runs, batch.shape, may_pad=False)
        self._data.add(batch.data)
        self._offsets.add(batch.offsets[1:])

    def finish(self) -> Layout:
        return PackedStrings(build(self._data.finish()), build(self._offsets.store.finish()), padded_shape(self._runs))


class _Objects:
    """Strings in memory, as objects. Only the pointers to them are copied."""

    def __init__(self, place: _Place) -> None:
        self._fill = place.fill
        self._batches: list[NDArray[Any]] = []
        self._runs: list[Run] = []

    def add(self, batch: NDArray[Any]) -> None:
        add_run(self._runs, batch.shape, may_pad=self._fill is not None)
        self._batches.append(batch)

    def finish(self) -> Layout:
        whole = np.empty(padded_shape(self._runs), object)
        if len(self._runs) > 1:
            whole.fill(self._fill)
        end = len(whole)
        while self._batches:
            batch = self._batches.pop()
            whole[(slice(end - len(batch), end), *map(slice, batch.shape[1:]))] = batch
            end -= len(batch)
        return whole


class _Arrays:
    """Arrays of any shapes, in files."""

    def __init__(self, place: _Place) -> None:
        self._place = place.part("values")
        self._values: _Gatherer | None = None
        self._splits = _Splits(place)
        self._shapes = place.store("shapes", _INT64, 2, fill=-1)

    def add(self, batch: list[NDArray[Any] | PackedStrings]) -> None:
        rank = max((len(array.shape) for array in batch), default=0)
        shapes = [array.shape + (-1,) * (rank - len(array.shape)) for array in batch]
        self._shapes.add(np.array(shapes, np.int64).reshape(len(batch), rank))
        flat = list(map(flattened, batch))
        self._splits.add(np.cumsum(list(map(len, flat)), dtype=np.int64))
        for values in flat:
            self._values = self._values or _gatherer(values, self._place)
            self._values.add(values)

    def finish(self) -> Layout:
        values = self._values or _gatherer(np.empty(0, self._place.dtype), self._place)
        parts = {"values": values, "row_splits": self._splits.store, "shapes": self._shapes}
        return {"kind": "arrays"} | {name: part.finish() for name, part in parts.items()}


class _ArraysInMemory:
    """Arrays of any shapes, which stay where the reader has put them."""

    def __init__(self) -> None:
        self._arrays: list[NDArray[Any]] = []

    def add(self, batch: list[NDArray[Any]]) -> None:
        self._arrays += batch

    def finish(self) -> Layout:
        return self._arrays
