"""Flat arrays that grow without being copied: in memory, or in a `.npy` file."""

from __future__ import annotations

import contextlib
import errno
import mmap
import os
import struct
import sys
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._write.casts import as_bytes

# A huge page costs its whole size, so only arrays that dwarf one get them.
_HUGE_FROM = 32 << 20


class Store(Protocol):
    """Positions count values."""

    def write(self, at: int, values: NDArray[Any]) -> None:
        """Grows as needed."""

    def read(self, at: int, count: int) -> NDArray[Any]:
        """A copy."""

    def finish(self, shape: tuple[int, ...]) -> Any:
        """The array, or what describes it."""


class MemoryStore:
    """Linux moves the pages of a mapping that grows, and those that are never written cost nothing."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._pages = _pages(mmap.PAGESIZE)

    def write(self, at: int, values: NDArray[Any]) -> None:
        needed = (at + values.size) * self._dtype.itemsize
        if needed > len(self._pages):
            self._grow(needed + min(needed // 2, 256 << 20))
        self._view(at, values.size).reshape(values.shape)[...] = values

    def _grow(self, size: int) -> None:
        try:
            if sys.platform == "linux":
                self._pages.resize(size)
                if size >= _HUGE_FROM:
                    with contextlib.suppress(OSError):
                        self._pages.madvise(mmap.MADV_HUGEPAGE)
            else:
                old, self._pages = self._pages, _pages(2 * size)
                self._pages.write(old)
        except OSError as error:
            raise MemoryError(f"cannot allocate {size:,} bytes") from error

    def _view(self, at: int, count: int) -> NDArray[Any]:
        return np.frombuffer(self._pages, self._dtype, count, at * self._dtype.itemsize)

    def read(self, at: int, count: int) -> NDArray[Any]:
        return self._view(at, count).copy()

    def finish(self, shape: tuple[int, ...]) -> NDArray[Any]:
        return self._view(0, int(np.prod(shape))).reshape(shape)


def _pages(size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)


class ObjectStore:
    """Pointers to `bytes` objects, which `realloc` moves as `MemoryStore` does its pages."""

    def __init__(self) -> None:
        self._array = np.empty(0, object)

    def write(self, at: int, values: NDArray[Any]) -> None:
        if at + values.size > self._array.size:
            # No view of it outlives a call.
            self._array.resize(at + values.size, refcheck=False)
        self._array[at : at + values.size] = values.reshape(-1)

    def read(self, at: int, count: int) -> NDArray[Any]:
        return self._array[at : at + count].copy()

    def finish(self, shape: tuple[int, ...]) -> NDArray[Any]:
        return self._array.reshape(shape)


class FileStore:
    """Open only during a call, since there may be more columns than a process may have open files."""

    def __init__(self, path: Path, dtype: np.dtype[Any], rank: int) -> None:
        self._path, self._dtype = path, dtype
        # The format has no name for bfloat16 and its like.
        self._is_foreign = dtype.type.__module__.startswith("ml_dtypes")
        longest = len(self._description((2**63,) * rank)) + 13
        self._start = longest + -longest % 64
        path.touch(exist_ok=False)

    def _description(self, shape: tuple[int, ...]) -> bytes:
        descr = f"|V{self._dtype.itemsize}" if self._is_foreign else np.lib.format.dtype_to_descr(self._dtype)
        return ascii({"descr": descr, "fortran_order": False, "shape": shape}).encode()

    def write(self, at: int, values: NDArray[Any]) -> None:
        with self._path.open("r+b") as file:
            file.seek(self._start + at * self._dtype.itemsize)
            file.write(as_bytes(values).data)

    def read(self, at: int, count: int) -> NDArray[Any]:
        size = self._dtype.itemsize
        return np.fromfile(self._path, np.uint8, count * size, offset=self._start + at * size).view(self._dtype)

    def finish(self, shape: tuple[int, ...]) -> dict[str, Any]:
        is_short = self._start < 2**16
        lead = b"\x93NUMPY" + (
            struct.pack("<BBH", 1, 0, self._start - 10) if is_short else struct.pack("<BBI", 2, 0, self._start - 12)
        )
        with self._path.open("r+b") as file:
            file.write((lead + self._description(shape)).ljust(self._start - 1) + b"\n")
        described = {"kind": "array", "file": self._path.name}
        return described | {"dtype": self._dtype.name} if self._is_foreign else described


def sync(path: Path) -> None:
    """Waits until a file's content, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network and user-space file systems cannot sync.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
