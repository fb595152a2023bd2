"""Stores one column as its spec says: the inverse of each decoder."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _specs as specs
from .._arrays import RaggedArray, SparseArray
from .._specs.base import Key
from . import casts, shapes, tensors
from .casts import BYTES, OnRounding
from .rows import (
    STRINGS,
    Column,
    Rows,
    Shape,
    Splits,
    as_array,
    as_objects,
    flatten,
    length,
    offsets_of,
    peel,
    splits_of,
)


class Stored(NamedTuple):
    """What goes under one key: `values`, in one list for each row of the column."""

    key: Key
    values: Any
    lists: Splits


@dataclasses.dataclass
class Context:
    """What a column may need of the rest of its batch.

    Attributes:
        sizes: The rows of the integer feature under a key, if there is one. A single row stands for all.
        mask: The column that a `Padded` spec names.
    """

    on_rounding: OnRounding
    sizes: Callable[[Key], list[Shape] | None]
    mask: Column | None = None


def store(key: Key, column: Column, spec: specs.Spec, context: Context) -> Iterator[Stored]:
    """The column's own feature, and those that hold its shapes, partitions or indices."""
    match spec:
        case specs.Raw():
            return _raw(key, column, spec, context)
        case specs.Tensor():
            return _tensor(key, column, spec, context)
        case specs.Image():
            return _image(key, column)
        case specs.SparseFeature():
            return _sparse(key, column, spec, context)
        case specs.RaggedFeature() if spec.partitions:
            return _partitioned(key, column, spec, context)
    return _listed(key, flatten(column, spec.dtype, context.on_rounding), spec, context)


def _listed(key: Key, rows: Rows, spec: specs.Spec, context: Context) -> Iterator[Stored]:
    if isinstance(spec, specs.Fixed):
        uniform = isinstance(rows.splits, tuple)
        count = rows.splits[0] if uniform else len(rows.splits) - 1
        yield from _named_sizes(list(rows.distinct_shapes() if uniform else rows.shapes()), count, spec.shape, context)
    elif isinstance(spec, specs.Padded):
        rows = _unpadded(rows, spec, context.mask)
    elif isinstance(spec, specs.Ragged | specs.FixedLenSequenceFeature) and spec.shape:
        for shape in rows.distinct_shapes():
            shapes.check(shape, (-1, *spec.shape))
    yield Stored(key, casts.listed(rows.values, spec.dtype, context.on_rounding), rows.splits)


def _named_sizes(found: list[Shape], count: int, pattern: shapes.Pattern, context: Context) -> Iterator[Stored]:
    """Checks the shapes `found`, one for each row or one for all, and stores the named sizes that the batch lacks."""
    if not count:
        return
    given = {name: rows for name in shapes.names_in(pattern) if (rows := context.sizes(name)) is not None}
    columns = [found, *given.values()]
    is_uniform = all(len(rows) == 1 for rows in columns)
    cases = list(zip(*(rows if is_uniform or len(rows) > 1 else rows * count for rows in columns), strict=True))
    resolved = {
        case: shapes.resolve(case[0], pattern, dict(zip(given, case[1:], strict=True))) for case in dict.fromkeys(cases)
    }
    for name in resolved[cases[0]]:
        sizes = [resolved[case][name] for case in cases]
        values = np.fromiter(itertools.chain.from_iterable(sizes), np.int64)
        if is_uniform:
            yield Stored(name, np.tile(values, count), (count, len(values)))
        else:
            yield Stored(name, values, splits_of([len(each) for each in sizes]))


def _unpadded(rows: Rows, spec: specs.Padded, mask: Column | None) -> Rows:
    offsets = offsets_of(rows.splits)
    if mask is not None:
        marks = flatten(mask, None, None)
        if not np.array_equal(offsets_of(marks.splits), offsets):
            raise ValueError(f"its mask {spec.mask!r} must have its shape")
        keep = casts.exactly(marks.values, np.dtype(bool))
        if not np.isin(np.flatnonzero(keep[1:] > keep[:-1]) + 1, offsets).all():
            raise ValueError(f"its mask {spec.mask!r} has a true after a false, but padding can only end a row")
        offsets = splits_of(keep)[offsets]
        rows = Rows(rows.values[keep], offsets, ())
    longest = np.diff(offsets).max(initial=0)
    if spec.length is not None and longest > spec.length and not spec.truncate:
        raise ValueError(f"expected at most {spec.length} values in a row, found {longest}")
    return rows


def _each_row(column: Column, context: Context) -> Iterable[Any]:
    if not isinstance(column, RaggedArray | SparseArray):
        return column
    rows = flatten(column, None, context.on_rounding)
    pieces = RaggedArray(rows.values, offsets_of(rows.splits))
    return (piece.reshape(shape) for piece, shape in zip(pieces, rows.shapes(), strict=True))


def _raw(key: Key, column: Column, spec: specs.Raw, context: Context) -> Iterator[Stored]:
    count, dtype = length(column), spec.dtype
    holds_text = dtype.kind in "SU"

    def row_of(given: Any) -> NDArray[Any]:
        if not isinstance(given, STRINGS) or holds_text:
            return casts.exactly(as_array(given), dtype, context.on_rounding)
        if isinstance(given, str):
            raise TypeError(f"expected {dtype}, found str")
        stored = np.frombuffer(given, np.uint8)
        if len(stored) % dtype.itemsize:
            raise ValueError(f"{len(stored)} bytes are no whole number of {dtype} values")
        return stored.view(dtype)

    if isinstance(column, np.ndarray) and column.dtype != BYTES:
        data = casts.as_bytes(casts.exactly(column, dtype, context.on_rounding))
        found = [column.shape[1:]]
        values: Any = b"", data, (count, math.prod(found[0]) * dtype.itemsize)
    else:
        arrays = [row_of(row) for row in _each_row(column, context)]
        found, values = [array.shape for array in arrays], [casts.as_bytes(array) for array in arrays]
    yield from _named_sizes(found, count, spec.shape, context)
    yield Stored(key, values, (count, 1))


def _tensor(key: Key, column: Column, spec: specs.Tensor, context: Context) -> Iterator[Stored]:
    count, dtype = length(column), spec.dtype

    def cast(array: NDArray[Any]) -> NDArray[Any]:
        array = casts.exactly(as_objects(array), dtype, context.on_rounding)
        # TensorFlow refuses a bool byte other than 0 and 1, which a view can have.
        return np.asarray(array.view(np.uint8) != 0) if dtype.kind == "b" else array

    if isinstance(column, np.ndarray) and dtype != BYTES:
        found = [column.shape[1:]]
        size = math.prod(found[0]) * dtype.itemsize
        values: Any = tensors.header(dtype, found[0]), casts.as_bytes(cast(column)), (count, size)
    else:
        arrays = [cast(as_array(row)) for row in _each_row(column, context)]
        found, values = [array.shape for array in arrays], [tensors.serialize(array) for array in arrays]
    if spec.shape is not None and count:
        shapes.check_tensor(found, spec.shape)
    yield Stored(key, values, (count, 1))


def _image(key: Key, column: Column) -> Iterator[Stored]:
    rows = flatten(column, None, None)
    if rows.values.size and (rows.values.dtype != BYTES or list(rows.distinct_shapes()) != [()]):
        raise TypeError("Image takes the bytes of one JPEG or PNG file for each row; tfrush.Raw stores pixels")
    images = rows.values.tolist()
    for row, image in enumerate(images):
        if image[:3] != b"\xff\xd8\xff" and image[:4] != b"\x89PNG":
            raise ValueError(f"row {row} is neither a JPEG nor a PNG file: it starts with {image[:12]!r}")
    yield Stored(key, images, rows.splits)


def _sparse(key: Key, column: Column, spec: specs.SparseFeature, context: Context) -> Iterator[Stored]:
    if not isinstance(column, SparseArray) or column.indices.shape[1:] != (len(spec.size) + 1,):
        raise TypeError(f"expected a tfrush.SparseArray of rank {len(spec.size) + 1}, with the batch axis")
    order = np.argsort(column.indices[:, 0], kind="stable")
    indices = column.indices[order]
    splits = np.searchsorted(indices[:, 0], np.arange(length(column) + 1)).astype(np.int64)
    if splits[0] != 0 or splits[-1] != len(column.values):
        raise ValueError("a sparse array needs one index within its shape for each value")
    for axis, index_key in enumerate(spec.index_key, 1):
        yield Stored(index_key, indices[:, axis].copy(), splits)
    yield Stored(key, casts.listed(as_objects(column.values[order]), spec.dtype, context.on_rounding), splits)


def _partitioned(key: Key, column: Column, spec: specs.RaggedFeature, context: Context) -> Iterator[Stored]:
    splits, column = peel(column)
    records = offsets_of(splits)
    for kind, by in spec.partitions:
        splits, column = peel(column)
        offsets = offsets_of(splits)
        if not isinstance(by, int):
            yield Stored(by, *_partition(kind, records, offsets))
        elif (np.diff(offsets) != by).any():
            raise ValueError(f"expected inner rows of {by} values, found other lengths")
        records = offsets[records]
    rows = flatten(column, spec.dtype, context.on_rounding)
    for shape in rows.distinct_shapes():
        shapes.check(shape, ())
    yield Stored(key, casts.listed(rows.values, spec.dtype, context.on_rounding), records)


def _partition(kind: str, records: NDArray[np.int64], offsets: NDArray[np.int64]) -> tuple[NDArray[np.int64], Splits]:
    """Says in the way of `kind`, and within each record, how `offsets` cut items into rows."""
    lengths, counts = np.diff(offsets), np.diff(records)
    limits = offsets[1:] - np.repeat(offsets[records[:-1]], counts)
    if kind == "RowSplits":
        return np.insert(limits, records[:-1], 0), records + np.arange(len(records))
    if kind == "ValueRowIds":
        if (lengths[records[1:][counts > 0] - 1] == 0).any():
            raise ValueError("ValueRowIds cannot store an empty row at the end of a record; RowLengths can")
        return np.repeat(np.arange(len(lengths)) - np.repeat(records[:-1], counts), lengths), offsets[records]
    return {"RowLengths": lengths, "RowLimits": limits, "RowStarts": limits - lengths}[kind], records
