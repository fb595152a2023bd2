"""`write` and `Writer`."""

from __future__ import annotations

import contextlib
import operator
import os
import re
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from types import TracebackType
from typing import Any, Self

from .._files import is_url, option_pairs, text
from .._native import writing
from .encoder import Encoder, batch_of, warn

PathLike = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_PAYLOADS = (bytes, bytearray, memoryview)
# zlib's level, window bits, memory level and strategy.
_DEFLATE = {"": None, "none": None, "gzip": (6, 31, 8, 0), "zlib": (6, 15, 8, 0)}
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


def _integer(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= (number := operator.index(value)) < 2**64:
        raise ValueError(f"{name} must be from {least} to 2**64 - 1, not {number}")
    return number


def _size(value: int | str) -> int:
    if isinstance(value, str):
        match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]i?|)b?\s*", value.lower())
        if match is None:
            raise ValueError(f"max_bytes must be a number of bytes or a size such as '256MiB', not {value!r}")
        value = int(float(match[1]) * _UNITS[match[2]])
    return _integer(value, "max_bytes", 1)


class Destination:
    """Where and how files are written, checked before any work is done."""

    def __init__(self, path: PathLike, compression: str | None, storage_options: Mapping[str, Any] | None) -> None:
        self.path = os.path.expanduser(text(path))
        if not os.path.basename(self.path):
            raise ValueError(f"the path must end in the name of a file, such as {self.path + 'train.tfrecord'!r}")
        name = "" if compression is None else compression.lower() if isinstance(compression, str) else None
        if name not in _DEFLATE:
            raise ValueError(f"compression must be None, 'gzip' or 'zlib', not {compression!r}")
        self._deflate = _DEFLATE[name]
        self._storage_options = option_pairs(storage_options)

    def open(self, shards: tuple[int, int] | None = None, max_bytes: int | None = None) -> writing.Writer:
        """`shards` is their number and that of all their records."""
        return writing.Writer(self.path, self._deflate, self._storage_options, shards=shards, max_bytes=max_bytes)

    def scratch_folder(self) -> str:
        """Beside the files if possible: that disk is known to be large enough, and the system's may be memory."""
        folder = os.path.dirname(self.path) or "."
        is_device = os.path.exists(self.path) and not os.path.isfile(self.path)
        return tempfile.gettempdir() if is_url(self.path) or is_device else folder

    def finish(self, writer: writing.Writer) -> list[str] | None:
        """Makes the files appear, unless the writer was closed before."""
        paths = writer.finish()
        if paths and paths != [self.path] and not is_url(self.path):
            self._warn_of_other_shards(paths)
        return paths

    def _warn_of_other_shards(self, paths: list[str]) -> None:
        folder, name = os.path.split(self.path)
        shard, own = re.compile(re.escape(name) + r"-\d{5,}-of-\d{5,}"), set(map(os.path.basename, paths))
        with contextlib.suppress(OSError):
            if others := sorted(set(filter(shard.fullmatch, os.listdir(folder or "."))) - own):
                warn(
                    f"shards of an earlier set, such as {os.path.join(folder, others[0])!r}, lie beside the new ones: "
                    "delete them, or reading the folder gives both sets"
                )


def _columns(batch: Any) -> Mapping[Any, Any] | None:
    """A dict, a data frame, an `.npz` file or an Arrow table, by column; None for anything else."""
    if hasattr(batch, "column_names") and hasattr(batch, "schema"):
        from .._arrow import from_arrow

        return from_arrow(batch)
    return batch if hasattr(batch, "keys") else None


def _write_batch(target: writing.Writer | writing.Spool, encoder: Encoder, batch: Any) -> None:
    if (columns := _columns(batch)) is not None:
        return target.write_columns(*encoder.encode(columns))
    is_list = isinstance(batch, Iterable) and not isinstance(batch, (str, *_PAYLOADS))
    payloads = (
        list(batch if isinstance(batch, list) or not hasattr(batch, "numpy") else batch.numpy()) if is_list else []
    )
    types = set(map(type, payloads))
    if not is_list or not all(issubclass(each, _PAYLOADS) for each in types):
        found = type(batch).__name__ + "".join(f" of {each.__name__}" for each in list(types - {bytes})[:1])
        raise TypeError(f"a batch is a dict of columns or a list of serialized records, not {found}")
    target.write_payloads(payloads if types == {bytes} else list(map(bytes, payloads)))


def _batches(items: Iterable[Any]) -> Iterator[Any]:
    """Gathers the serialized records that come one at a time."""
    payloads: list[bytes] = []
    size = 0
    for item in items:
        is_payload = isinstance(item, _PAYLOADS)
        if is_payload:
            payloads.append(bytes(item))
            size += len(item) + 64
        if payloads and (not is_payload or size > 8 << 20):
            yield payloads
            payloads, size = [], 0
        if not is_payload:
            yield item
    yield payloads


def write(
    path: PathLike,
    columns: Mapping[str, Any] | Iterable[Any],
    features: Mapping[str, Any] | None = None,
    *,
    compression: str | None = None,
    shards: int | None = None,
    shuffle: bool = False,
    seed: int = 0,
    storage_options: Mapping[str, Any] | None = None,
) -> list[str]:
    """Writes one record for each row of `columns`, and returns the paths of the files, which appear only when whole.

    Args:
        path: The file, or the start of the shards' names.
        columns: A dict of arrays, lists or ragged arrays of one length. Or an iterable of such batches, of serialized
            records or of lists of them; with `shards` or `shuffle` those pass through a temporary file.
        features: Specs, as for reading, that say how to store columns. Values that would not read back the same are an
            error. Without a spec, integers and bool go to int64 lists, floats to float lists, strings to bytes lists.
        compression: None, "gzip" or "zlib".
        shards: Cut the records into this many equal runs, named `PATH-00000-of-0000N` and so on.
        shuffle: Put all the records in a random order first.
        seed: Decides that order.
        storage_options: The endpoint and credentials for a URL.
    """
    destination, encoder = Destination(path, compression, storage_options), Encoder(features)
    shards = None if shards is None else _integer(shards, "shards", 1)
    if shuffle not in (True, False, "global"):
        raise ValueError(f"shuffle must be True or False, not {shuffle!r}")
    order = _integer(seed, "seed", -(2**63)) % 2**64 if shuffle else None

    with contextlib.ExitStack() as cleanup:

        def start(records: int) -> writing.Writer:
            writer = destination.open(None if shards is None else (shards, records))
            cleanup.callback(writer.abandon)
            return writer

        if (whole := _columns(columns)) is not None:
            if not len(whole.keys()):
                raise ValueError("there are no columns to write")
            count, table = encoder.encode(whole)
            writer = start(count)
            writer.write_columns(count, table, order)
        elif isinstance(columns, (str, *_PAYLOADS)) or not isinstance(columns, Iterable):
            raise TypeError(f"columns must be a dict of arrays or an iterable of batches, not {type(columns).__name__}")
        elif shards is None and order is None:
            writer = start(0)
            for batch in _batches(columns):
                _write_batch(writer, encoder, batch)
        else:
            spool = writing.Spool(destination.scratch_folder())
            for batch in _batches(columns):
                _write_batch(spool, encoder, batch)
            writer = start(len(spool))
            writer.write_spool(spool, order)
        return destination.finish(writer) or []


class Writer:
    """Writes records as they come. The files appear when it is closed, whole, and an exception in `with` leaves none.

    A record or batch that does not fit its specs is refused as a whole, and the writer stays usable.

    Args:
        path: The file, or the start of the shards' names.
        features: As for `write`.
        compression: None, "gzip" or "zlib".
        max_bytes: Cut the records into shards of at most this many bytes before compression, an int or "256MiB", named
            `PATH-00000-of-0000N` and so on.
        storage_options: The endpoint and credentials for a URL.

    Attributes:
        paths: The files, once it is closed.
    """

    __module__ = "tfrush"

    def __init__(
        self,
        path: PathLike,
        features: Mapping[str, Any] | None = None,
        *,
        compression: str | None = None,
        max_bytes: int | str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        destination, encoder = Destination(path, compression, storage_options), Encoder(features)
        self._start(destination, encoder, destination.open(max_bytes=None if max_bytes is None else _size(max_bytes)))

    @classmethod
    def _by_count(cls, destination: Destination, shards: int, records: int, features: Any = None) -> Self:
        """A writer of exactly `records` records in equal shards, which needs no temporary file."""
        self = cls.__new__(cls)
        self._start(destination, Encoder(features), destination.open((_integer(shards, "shards", 1), records)))
        return self

    def _start(self, destination: Destination, encoder: Encoder, native: writing.Writer) -> None:
        self.paths: list[str] = []
        self._destination, self._encoder, self._native = destination, encoder, native
        weakref.finalize(self, _abandon_unclosed, native, destination.path, os.getpid())

    def write(self, record: bytes | Mapping[str, Any]) -> None:
        """Writes one record: serialized, or a dict of values with no batch axis."""
        if isinstance(record, _PAYLOADS):
            self._native.write_one(bytes(record))
        elif isinstance(record, Mapping):
            self._native.write_columns(1, self._encoder.encode(batch_of(record))[1])  # type: ignore[arg-type]
        else:
            cure = "; call its SerializeToString()" if hasattr(record, "SerializeToString") else ""
            raise TypeError(f"a record is bytes or a dict, not {type(record).__name__}{cure}")

    def write_batch(self, columns: Mapping[str, Any] | Iterable[bytes]) -> None:
        """Writes a dict of columns, or a list of serialized records, on all cores."""
        _write_batch(self._native, self._encoder, columns)

    def close(self) -> list[str]:
        """Makes the files appear, and returns their paths. It may be called again."""
        self.paths = self._destination.finish(self._native) or self.paths
        return self.paths

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind is None:
            self.close()
        else:
            self._native.abandon()


def _abandon_unclosed(native: writing.Writer, path: str, process: int) -> None:
    if os.getpid() == process and native.abandon():
        warn(f"{path!r} was not written, because its Writer was never closed", RuntimeWarning)
