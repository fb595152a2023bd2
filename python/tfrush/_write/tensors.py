"""The form that `tf.io.serialize_tensor` gives."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .rows import Shape

# TensorFlow's numbers for the types.
_CODES = {
    "float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "object": 7, "complex64": 8, "int64": 9,
    "bool": 10, "bfloat16": 14, "uint16": 17, "complex128": 18, "float16": 19, "uint32": 22, "uint64": 23,
}  # fmt: skip


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _field(tag: bytes, content: bytes) -> bytes:
    return tag + _varint(len(content)) + content


@functools.lru_cache(1024)
def header(dtype: np.dtype[Any], shape: Shape) -> bytes:
    """All that comes before the values."""
    dims = b"".join(_field(b"\x12", b"\x08" + _varint(size) if size else b"") for size in shape)
    size = 0 if dtype.hasobject else math.prod(shape) * dtype.itemsize
    return b"\x08" + _varint(_CODES[dtype.name]) + _field(b"\x12", dims) + (b"\x22" + _varint(size) if size else b"")


def serialize(array: NDArray[Any]) -> bytes:
    """One whole tensor."""
    if not array.dtype.hasobject:
        return header(array.dtype, array.shape) + array.tobytes()
    strings = (_field(b"\x42", item.encode() if isinstance(item, str) else item) for item in array.flat)
    return header(array.dtype, array.shape) + b"".join(strings)
