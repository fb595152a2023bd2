"""What a dataset remembers: its files, and each method that was called on it."""

from __future__ import annotations

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .. import _private as private
from .._private import tf
from .program import Unsupported, static

_COMPRESSIONS = {b"": "none", b"GZIP": "gzip", b"ZLIB": "zlib"}


@dataclass(eq=False)
class Step:
    """A method call.

    Attributes:
        reference: What TensorFlow's own method returned.
        again: Makes the same call on another dataset.
        numbers: Its arguments, or None where they are not known before the graph runs.
    """

    name: str
    reference: Any
    again: Callable[[Any], Any]
    numbers: tuple[int, ...] | None = ()
    iterations: Iterator[int] = field(default_factory=itertools.count)

    def __str__(self) -> str:
        shown = (self.numbers or ())[: {"shard": 2, "map": 0}.get(self.name, 1)]
        return f"{self.name}({', '.join(map(str, shown))})" if shown and shown != (-1,) else self.name


def numbers(*arguments: Any) -> tuple[int, ...] | None:
    """Arguments that TensorFlow has accepted, as integers."""
    values = [static(argument) for argument in arguments]
    known = [int(value) for value in values if value is not None and value.ndim == 0 and value.dtype.kind in "biu"]
    return tuple(known) if len(known) == len(values) else None


@dataclass(frozen=True)
class Files:
    """The files, as far as the native reader needs to know them in advance.

    Attributes:
        names: The dataset that gives the names for one epoch.
        paths: All that it may give.
        cycle: How many files are read in turns.
        reshuffled: Each epoch has the same files, in a new order.
        repeatable: Later epochs can be told from the first, because they have the same order or are `reshuffled`.
    """

    names: Any
    paths: list[bytes]
    compression_type: bytes
    cycle: int
    reshuffled: bool
    repeatable: bool

    @property
    def compression(self) -> str:
        return _COMPRESSIONS[self.compression_type]


def find_files(reader: Any, compression_type: Any, buffer_size: Any, num_parallel_reads: Any) -> Files:
    """Describes a `tf.data.TFRecordDataset` that was made with these arguments."""
    names = private.file_names(reader)
    tensor, selection = private.selection(names) or (None, [])
    if (paths := static(tensor)) is None:
        raise Unsupported("the file names are not known before the pipeline runs")
    for path in paths.tolist():
        if b"://" in path or b"\0" in path or not (os.path.isfile(path) and os.access(path, os.R_OK)):
            raise Unsupported(f"{os.fsdecode(path)!r} is not a readable local file")
    if not paths.size:
        raise Unsupported("there are no files")
    given = static("" if compression_type is None else compression_type)
    codec = None if given is None else tf.compat.as_bytes(given.item())
    if codec not in _COMPRESSIONS:
        raise Unsupported('compression_type is not "", "GZIP" or "ZLIB"')
    sizes = numbers(
        buffer_size if buffer_size is not None else 0, 1 if num_parallel_reads is None else num_parallel_reads
    )
    if sizes is None or sizes[0] < -1:
        raise Unsupported("buffer_size or num_parallel_reads is not a valid constant")
    cycle = _automatic_cycle() if sizes[1] == tf.data.AUTOTUNE else sizes[1]
    if cycle < 1:
        raise Unsupported("num_parallel_reads is not positive")
    shuffles = [at for at, size in enumerate(selection) if size is not None]
    whole = shuffles == [len(selection) - 1] and (numbers(selection[-1]) or (0,))[0] >= len(paths)
    return Files(names, paths.tolist(), codec, cycle, reshuffled=whole, repeatable=whole or not shuffles)


def _automatic_cycle() -> int:
    if not tf.executing_eagerly():
        raise Unsupported("num_parallel_reads=AUTOTUNE gives an order that is not known in graph mode")
    return _observed_cycle()


@functools.cache
def _observed_cycle() -> int:
    """How many files AUTOTUNE reads in turns, which depends on the machine and on the version."""
    twice = tf.autograph.experimental.do_not_convert(lambda file: tf.data.Dataset.from_tensors(file).repeat(2))
    order = tf.data.Dataset.range(1 << 20).interleave(twice, num_parallel_calls=tf.data.AUTOTUNE)
    return next(at for at, file in enumerate(order.as_numpy_iterator()) if at and file == 0)
