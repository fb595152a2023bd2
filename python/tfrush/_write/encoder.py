"""Turns batches into the columns that the native writer takes."""

from __future__ import annotations

import itertools
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _specs as specs
from .._arrays import RaggedArray, SparseArray
from .._specs.base import Key
from .._specs.layouts import encoded
from . import casts, features, rows, shapes
from .features import Context, Stored
from .rows import Column, Shape, Splits, offsets_of

if TYPE_CHECKING:
    from .._native.writing import _Column

# By stored key, and whether it is a feature list.
Table = dict[tuple[bytes, bool], "_Column"]


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the user's call."""
    package, frame, level = str(Path(__file__).parents[1]), sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def batch_of(record: Mapping[Key, Any]) -> dict[Key, Any]:
    """A batch of one record."""
    return {name: _with_batch_axis(row) if hasattr(row, "dense_shape") else [row] for name, row in record.items()}


def _with_batch_axis(row: Any) -> SparseArray:
    indices = np.insert(np.asarray(row.indices, np.int64), 0, 0, axis=1)
    return SparseArray(indices, row.values, np.array([1, *row.dense_shape]))


class Encoder:
    """Keeps the columns that have no spec to one kind of list, across the batches of one writer."""

    def __init__(self, features: Mapping[str, Any] | None) -> None:
        self._specs: dict[Any, specs.Spec] = {} if features is None else specs.normalize(features)
        self._masks = {mask for spec in self._specs.values() if (mask := _mask_of(spec)) is not None}
        self._required = [name for name, spec in self._specs.items() if not _may_be_absent(spec)]
        # These come last, when the features that their shapes name are known.
        self._late = {name for name, spec in self._specs.items() if shapes.names_in(getattr(_step(spec), "shape", ()))}
        self._inferred: dict[Key, np.dtype[Any]] = {}
        self._warned: set[Key] = set()

    def encode(self, batch: Mapping[Key, Any]) -> tuple[int, list[_Column]]:
        """The number of rows, and the columns. A batch that is refused changes nothing."""
        table: Table = {}
        inferred = dict(self._inferred)
        first: tuple[Key, int] | None = None
        for name in sorted(batch.keys(), key=self._late.__contains__):
            if not isinstance(name, str | bytes):
                raise TypeError(f"a column's name must be a str, not {name!r}")
            if name in self._masks:
                continue
            try:
                given = batch[name]
                column, present = rows.without_absent(given)
                count = rows.length(column) if present is None else len(present)
                first = first or (name, count)
                if count != first[1]:
                    raise ValueError(f"it has {count} rows, but {first[0]!r} has {first[1]}")
                if count:
                    is_python = type(rows.first_leaf(given)) in (int, float)
                    self._add(table, batch, name, column, present, is_python, inferred)
            except (TypeError, ValueError) as error:
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"column {name!r}: {error}") from None
        count = first[1] if first else 0
        for name in self._required if count or not first else ():
            key = self._specs[name].key
            if name not in batch and (encoded(name if key is None else key), False) not in table:
                raise ValueError(f"column {name!r} has a spec but no values; the columns are {list(batch.keys())}")
        self._inferred = inferred
        return count, list(table.values())

    def _add(
        self,
        table: Table,
        batch: Mapping[Key, Any],
        name: Key,
        column: Column,
        present: NDArray[np.bool_] | None,
        is_python: bool,
        inferred: dict[Key, np.dtype[Any]],
    ) -> None:
        def rounded(message: str) -> None:
            if name not in self._warned:
                warn(f"column {name!r} is rounded: {message}")
                self._warned.add(name)

        spec = self._specs.get(name)
        if spec is not None and present is not None and not _may_be_absent(spec):
            raise ValueError(f"row {present.argmin()} is missing, which {spec!r} could not read back")
        mask = None
        if spec is not None and (mask_name := _mask_of(spec)) is not None and mask_name in batch:
            mask = rows.without_absent(batch[mask_name])[0]
        steps = None
        if isinstance(spec, specs.Steps) or (spec is None and _is_nested(column)):
            steps, column = rows.peel(column)
            mask = None if mask is None else rows.peel(mask)[1]
        if spec is None:
            stored = _infer(name, column, inferred, rounded)
        else:
            # A Python float has no dtype that the spec could contradict.
            context = Context(rounded if is_python else None, lambda key: _sizes(table, key, steps, present), mask)
            stored = list(features.store(name if spec.key is None else spec.key, column, _step(spec), context))
        marks = None if present is None else present.view(np.uint8)
        for key, values, lists in stored:
            if steps is None:
                _put(table, (encoded(key), values, _spread(lists, present), None, marks))
            else:
                _put(table, (encoded(key), values, lists, _spread(steps, present), marks))


def _step(spec: specs.Spec) -> specs.Spec:
    """What each row holds, or each step."""
    if not isinstance(spec, specs.Steps):
        return spec
    step = spec.spec
    return specs.Fixed(step.dtype, step.shape) if isinstance(step, specs.FixedLenSequenceFeature) else step


def _mask_of(spec: specs.Spec) -> str | None:
    return getattr(_step(spec), "mask", None)


def _may_be_absent(spec: specs.Spec) -> bool:
    if isinstance(spec, specs.Fixed):
        return spec.default is not None
    return not isinstance(spec, specs.Raw | specs.Tensor | specs.Image)


def _is_nested(column: Column) -> bool:
    if isinstance(column, list):
        return any(isinstance(row, RaggedArray) for row in column)
    return isinstance(column, RaggedArray) and isinstance(column.values, RaggedArray | list)


def _infer(name: Key, column: Column, known: dict[Key, np.dtype[Any]], rounded: casts.OnRounding) -> list[Stored]:
    values, lists, _ = rows.flatten(column, None, rounded)
    if name not in known and not values.size and values.dtype == np.float64:
        # Only empty lists so far, of no known kind. An absent key reads as one, whatever kind comes later.
        return []
    dtype = known.get(name) or casts.list_dtype(values.dtype)
    try:
        stored = casts.listed(values, dtype, rounded)
    except (TypeError, ValueError) as error:
        if dtype == casts.list_dtype(values.dtype):
            raise
        raise type(error)(f"earlier records made it a list of another kind, so give it a spec: {error}") from None
    known[name] = dtype
    return [Stored(name, stored, lists)]


def _spread(splits: Splits, present: NDArray[np.bool_] | None) -> Splits:
    """Adds an empty group for each absent row."""
    return splits if present is None else offsets_of(splits)[rows.splits_of(present)]


def _sizes(table: Table, key: Key, steps: Splits | None, present: NDArray[np.bool_] | None) -> list[Shape] | None:
    """The rows of the integer feature `key`, for each step if there are `steps`."""
    found = table.get((encoded(key), steps is not None)) or table.get((encoded(key), False))
    if found is None:
        return None
    _, values, lists, own_steps, _ = found
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "iu" or values.min(initial=0) < 0:
        raise ValueError(f"its shape names {key!r}, which must hold sizes")
    step_offsets = None if steps is None else offsets_of(_spread(steps, present))
    if own_steps is not None and not np.array_equal(offsets_of(own_steps), step_offsets):  # type: ignore[arg-type]
        raise ValueError(f"its shape names {key!r}, which must have as many steps")
    if isinstance(lists, tuple) and (values.reshape(lists) == values[: lists[1]]).all():
        return [tuple(values[: lists[1]].tolist())]
    flat = values.tolist()
    sizes = [tuple(flat[start:stop]) for start, stop in itertools.pairwise(offsets_of(lists).tolist())]
    if step_offsets is None or own_steps is not None:
        return sizes
    return [each for each, count in zip(sizes, np.diff(step_offsets).tolist(), strict=True) for _ in range(count)]


def _put(table: Table, column: _Column) -> None:
    """Two columns may share a key, as two that share a partition do, if they agree."""
    other = table.setdefault((column[0], column[3] is not None), column)
    if other is not column and not _same(other, column):
        raise ValueError(f"another column stores other values under the key {column[0].decode(errors='replace')!r}")


def _same(first: _Column, second: _Column) -> bool:
    def parts(column: _Column) -> list[Any]:
        _, values, lists, steps, present = column
        if isinstance(values, tuple):
            data = values[1]
            values = [values[0] + data[a:b].tobytes() for a, b in itertools.pairwise(offsets_of(values[2]))]
        elif isinstance(values, list):
            values = [item.encode() if isinstance(item, str) else bytes(item) for item in values]
        content = values if isinstance(values, list) else values.astype(casts.list_dtype(values.dtype)).tobytes()
        arrays = offsets_of(lists), None if steps is None else offsets_of(steps), present
        return [content, *(None if array is None else array.tobytes() for array in arrays)]

    return parts(first) == parts(second)
