"""The specs that only `tfds` makes, for what TFDS stores in ways of its own."""

from __future__ import annotations

from typing import Any

from . import arguments
from .base import Key, Spec


class Encoded(Spec):
    """Strings that each hold an array.

    Args:
        strings: A `Fixed`, `Ragged` or `RaggedFeature` of bytes, which gives the outer axes.
        item: What each string holds. If it gives a list of arrays, `strings` has no axis of a fixed size.
        shape: That of one item, with -1 for a size that depends on the data.
        zlib: Inflate each string first.
        key: The stored name, where it is not the output's.
    """

    strings: Spec
    item: Spec
    shape: tuple[int, ...]
    zlib: bool

    def __init__(
        self, strings: Spec, item: Spec, shape: tuple[int, ...], *, zlib: bool = False, key: Key | None = None
    ) -> None:
        self._set(strings=strings, item=item, shape=shape, zlib=zlib, key=key, dtype=item.dtype)

    def _as_code(self) -> str:
        return f"<{super()._as_code().removeprefix('tfrush.')}>"


class DeepPng(Spec):
    """A PNG of uint16 samples, or of one float32 in the four bytes of each pixel. `shape` may have -1 for a side."""

    shape: tuple[int, ...]

    def __init__(self, dtype: Any, shape: tuple[int, ...], *, key: Key | None = None) -> None:
        self._set(dtype=arguments.any_dtype(dtype), shape=arguments.any_shape(shape, most_unknown=2), key=key)

    def _as_code(self) -> str:
        return f"<{super()._as_code().removeprefix('tfrush.')}>"
