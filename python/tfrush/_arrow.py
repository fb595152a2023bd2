"""Batches to Arrow and back. Numbers are shared, not copied, wherever the two lay them out alike."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import RaggedArray, SparseArray
from ._extras import needs
from ._specs import Spec

with needs("arrow"):
    import pyarrow as pa


def to_arrow(batch: Mapping[str, Any], features: Mapping[str, Spec] | None = None) -> Any:
    """A `pyarrow.RecordBatch`, whose types depend only on the specs, but for the width of a `Padded` with no length.

    | Column | Arrow type |
    |---|---|
    | `[B]` | the same type; `large_binary` for bytes |
    | `[B, *shape]` | a `fixed_size_list` for each further axis |
    | `RaggedArray` | a `large_list` for each ragged axis |
    | a list of arrays | `struct<data: large_list, shape: large_list<int64>>` |
    | `SparseArray` | `struct<indices: large_list<fixed_size_list<int64>>, values: large_list>` |

    bfloat16 and the like become float32, and a complex number a list of two floats. Those, bool and bytes are copied.
    `features` tell the type of a list that holds no array.
    """
    arrays = []
    for name, column in batch.items():
        try:
            spec = (features or {}).get(name)
            arrays.append(_array(column, None if spec is None else spec.dtype))
        except pa.ArrowNotImplementedError as error:
            raise TypeError(f"Arrow has no type for the column {name!r}: {error}") from None
    return pa.RecordBatch.from_arrays(arrays, [_text(name) for name in batch])


def _text(name: str | bytes) -> str:
    """Arrow's names must be UTF-8."""
    return (name if isinstance(name, bytes) else name.encode(errors="surrogateescape")).decode(
        errors="backslashreplace"
    )


def _array(column: Any, dtype: np.dtype[Any] | None = None) -> Any:
    if isinstance(column, RaggedArray):
        return _lists(column.row_splits, column.values, dtype)
    if isinstance(column, SparseArray):
        splits = np.searchsorted(column.indices[:, 0], np.arange(column.dense_shape[0] + 1))
        parts = [_lists(splits, column.indices[:, 1:]), _lists(splits, column.values)]
        return pa.StructArray.from_arrays(parts, ["indices", "values"])
    if isinstance(column, list):
        return (
            pa.array(column, pa.large_binary()) if column and isinstance(column[0], bytes) else _shaped(column, dtype)
        )
    column = np.asarray(column)
    if column.dtype.kind == "c":
        column = np.stack([column.real, column.imag], axis=-1)
    elif column.dtype.type.__module__.startswith("ml_dtypes"):
        column = column.astype(np.float32)
    array = _flat(column.reshape(-1))
    for axis in reversed(range(1, column.ndim)):
        kind, count = pa.list_(array.type, column.shape[axis]), math.prod(column.shape[:axis])
        array = pa.Array.from_buffers(kind, count, [None], children=[array])
    return array


def _flat(values: NDArray[Any]) -> Any:
    if values.dtype.names:
        return pa.StructArray.from_arrays([_array(values[name]) for name in values.dtype.names], values.dtype.names)
    if values.dtype.kind in "SV":
        data = pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))
        return pa.Array.from_buffers(pa.binary(values.itemsize), len(values), [None, data])
    if values.dtype.hasobject:
        is_text = len(values) and isinstance(values[0], str)
        return pa.array(values, pa.large_string() if is_text else pa.large_binary())
    return pa.array(values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("=")))


def _lists(splits: NDArray[Any], values: Any, dtype: np.dtype[Any] | None = None) -> Any:
    return pa.LargeListArray.from_arrays(pa.array(splits, pa.int64()), _array(values, dtype))


def _shaped(arrays: list[NDArray[Any]], dtype: np.dtype[Any] | None) -> Any:
    data = np.concatenate([array.reshape(-1) for array in arrays]) if arrays else np.empty(0, dtype)
    dims = np.array([size for array in arrays for size in array.shape], np.int64)
    parts = [
        _lists(np.cumsum([0, *(array.size for array in arrays)]), data),
        _lists(np.cumsum([0, *(array.ndim for array in arrays)]), dims),
    ]
    return pa.StructArray.from_arrays(parts, ["data", "shape"])


def from_arrow(data: Any) -> dict[str, Any]:
    """The columns of a `RecordBatch` or `Table`, as `tfrush.write` takes them. Numbers are read-only views.

    It reverses `to_arrow`. Besides, strings become bytes, a null row becomes a masked row or None, which is written as
    an absent key, and each field of any other struct becomes a column `name/field`. A null inside a list is an error.
    """
    columns: dict[str, Any] = {}

    def add(name: str, array: Any) -> None:
        if pa.types.is_struct(array.type) and _field_names(array) not in (["data", "shape"], ["indices", "values"]):
            for field, child in zip(_field_names(array), array.flatten(), strict=True):
                add(f"{name}/{field}", child)
        elif name in columns:
            raise ValueError(f"two columns are named {name!r}")
        else:
            try:
                columns[name] = _nullable(array)
            except (TypeError, ValueError) as error:
                raise (TypeError if isinstance(error, TypeError) else ValueError)(f"column {name!r}: {error}") from None

    for name, array in zip(data.column_names, data.columns, strict=True):
        add(name, _joined(array) if isinstance(array, pa.ChunkedArray) else array)
    return columns


def _joined(chunks: Any) -> Any:
    if chunks.num_chunks == 1:
        return chunks.chunk(0)
    # Together they may pass the 2 GiB that small offsets reach.
    is_small = pa.types.is_string(chunks.type) or pa.types.is_binary(chunks.type)
    return (chunks.cast(pa.large_binary()) if is_small else chunks).combine_chunks()


def _field_names(array: Any) -> list[str]:
    return [field.name for field in array.type]


def _nullable(array: Any) -> Any:
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.null_count == 0:
        return _column(array)
    if array.null_count == len(array):
        return [None] * len(array)
    present, rows = array.is_valid().to_numpy(zero_copy_only=False), _column(array.drop_null())
    if isinstance(rows, np.ndarray) and not rows.dtype.hasobject:
        masked = np.ma.MaskedArray(np.zeros((len(array), *rows.shape[1:]), rows.dtype), True)
        masked[present] = rows
        return masked
    if isinstance(rows, SparseArray):
        rows.indices[:, 0] = np.flatnonzero(present)[rows.indices[:, 0]]
        rows.dense_shape[0] = len(array)
        return rows
    each = iter(rows)
    return [next(each) if is_present else None for is_present in present.tolist()]


def _column(array: Any) -> Any:
    kind, types = array.type, pa.types
    if array.null_count:
        raise ValueError("it has a null inside a list, which a Feature cannot hold: fill or drop those")
    if isinstance(kind, pa.BaseExtensionType):
        return _tensors(_column(array.storage), kind)
    if types.is_dictionary(kind):
        return _column(array.dictionary_decode())
    if types.is_fixed_size_list(kind):
        items = _column(array.flatten())
        if isinstance(items, np.ndarray):
            return items.reshape(len(array), kind.list_size, *items.shape[1:])
        return RaggedArray(items, np.arange(len(array) + 1) * kind.list_size)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_list_view(kind) or types.is_large_list_view(kind):
        splits = np.zeros(len(array) + 1, np.int64)
        np.cumsum(array.value_lengths().to_numpy(), out=splits[1:])
        return RaggedArray(_column(array.flatten()), splits)
    if types.is_struct(kind) and _field_names(array) == ["data", "shape"]:
        data, shapes = map(_column, array.flatten())
        return [row.reshape(shape) for row, shape in zip(data, shapes, strict=True)]
    if types.is_struct(kind) and _field_names(array) == ["indices", "values"]:
        return _sparse(*map(_column, array.flatten()))
    if types.is_null(kind):
        return np.empty(0)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return array.to_numpy(zero_copy_only=False)
    if types.is_temporal(kind) and kind.bit_width <= 64:
        # As Arrow stores them: a count of the type's unit.
        return array.view(pa.int64() if kind.bit_width == 64 else pa.int32()).to_numpy()
    if any(word in str(kind) for word in ("string", "binary")) and not types.is_nested(kind):
        return array.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    raise TypeError(f"a Feature cannot hold Arrow's type {kind}: cast it to numbers, strings or lists of them")


def _tensors(storage: Any, kind: Any) -> Any:
    """Gives the rows of Arrow's and Ray's tensor types their shape."""
    shape = getattr(kind, "shape", None)
    if shape is None or None in shape or isinstance(storage, list):
        return storage
    flat = storage.values if isinstance(storage, RaggedArray) else storage
    tensors = flat.reshape(len(storage), *shape)
    order = getattr(kind, "permutation", None)
    return tensors.transpose(0, *(axis + 1 for axis in order)) if order else tensors


def _sparse(indices: RaggedArray, values: RaggedArray) -> SparseArray:
    places = indices.values if indices.values.ndim == 2 else indices.values[:, None]
    rows = np.repeat(np.arange(len(indices)), indices.row_lengths())
    shape = np.array([len(indices), *(places.max(axis=0, initial=-1) + 1)], np.int64)
    return SparseArray(np.column_stack([rows, places]), values.values, shape)
