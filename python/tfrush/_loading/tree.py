"""The numeric arrays of an element, wherever they are in it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import RaggedArray, SparseArray

Array = NDArray[Any]
#: Takes an array, the name of its column, and whether the array is a column itself and not a part of one.
Visitor = Callable[[Array, str, bool], Any]


def _is_numeric(value: Any) -> bool:
    # The types of ml_dtypes have the kind "V", as records do.
    return isinstance(value, np.ndarray | np.generic) and (
        value.dtype.kind in "biufc" or not issubclass(value.dtype.type, np.flexible | np.object_ | _TIMES)
    )


_TIMES = np.datetime64 | np.timedelta64


def _holds_numbers(column: Any) -> bool:
    while isinstance(column, RaggedArray | SparseArray):
        column = column.values
    return all(map(_is_numeric, column)) if isinstance(column, list) else _is_numeric(column)


def map_arrays(visit: Visitor, value: Any, name: str = "", whole: bool = True) -> Any:
    """`value` with `visit`'s result in place of each numeric array. Columns of bytes and other objects stay."""
    if _is_numeric(value):
        return visit(np.asarray(value), name, whole)
    if isinstance(value, Mapping):
        items = {key: map_arrays(visit, part, f"{name}[{key!r}]", whole) for key, part in value.items()}
        if type(value) is dict or not isinstance(value, MutableMapping):
            return items
        same_kind = copy.copy(value)
        same_kind.update(items)
        return same_kind
    if isinstance(value, RaggedArray | SparseArray):
        if not _holds_numbers(value):
            return value
        if isinstance(value, SparseArray):
            return SparseArray(*(map_arrays(visit, part, name, False) for part in value))
        return RaggedArray._trusted(map_arrays(visit, value.values, name, False), visit(value.row_splits, name, False))
    if isinstance(value, tuple):
        parts = [map_arrays(visit, part, f"{name}[{at}]", whole) for at, part in enumerate(value)]
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    if isinstance(value, list) and not (value and isinstance(value[0], bytes)):
        return [map_arrays(visit, part, name, False) for part in value]
    return value


def map_together(convert: Callable[[list[Any]], list[Any]], prepare: Visitor, element: Any) -> Any:
    """As `map_arrays` with `prepare`, whose results `convert` then replaces in one call."""
    prepared: list[Any] = []
    map_arrays(lambda *leaf: prepared.append(prepare(*leaf)), element)
    results = iter(convert(prepared))
    return map_arrays(lambda *_: next(results), element)


def plain(array: Array) -> Array:
    """`array` as frameworks take it: contiguous, aligned, writable and native-endian. A batch's columns are so."""
    if array.flags.carray and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")
