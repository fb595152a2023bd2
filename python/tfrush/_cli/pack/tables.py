"""Arrays and tables as rows."""

from __future__ import annotations

import contextlib
import io
import os
import zipfile
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..._arrays import RaggedArray
from ..._errors import Error
from ..._export import load
from ..._extras import needs
from ..._files import is_url, read_bytes
from ..._specs import Spec
from .. import console
from ..arguments import UsageError
from ..features import named
from .columns import Form
from .sources import Entry, Found, Rows

_BATCH_BYTES, _MOST_ROWS = 16 << 20, 1 << 16


class _Part(Protocol):
    """Some of the rows."""

    count: int

    def batches(self, members: NDArray[np.bool_] | None) -> Iterator[dict[str, Any]]: ...


@contextlib.contextmanager
def _blaming(path: str) -> Iterator[None]:
    """What numpy and Arrow raise of a broken file is a fault of the data."""
    try:
        yield
    except (EOFError, OSError, TypeError, ValueError, zipfile.BadZipFile) as error:
        if getattr(error, "errno", None):
            raise
        is_pickled = "pickle" in str(error) or "Python objects" in str(error)
        problem = "it is no numpy file, or holds Python objects, which are never unpickled" if is_pickled else error
        raise Error(f"{console.short(path)}: {problem}") from None


def _selected(names: list[str], wanted: list[str], where: str) -> list[str]:
    for name in wanted:
        if name not in names:
            raise UsageError(f"{console.short(where)} has no column '{name}'; it has {console.some(names)}")
    return wanted or names


class _Arrays:
    def __init__(self, columns: dict[str, Any], wanted: list[str], where: str) -> None:
        flat: dict[str, Any] = {}
        for name, column in columns.items():
            fields = getattr(getattr(column, "dtype", None), "names", None)
            prefix = f"{name}/" if len(columns) > 1 else ""
            flat |= {prefix + field: column[field] for field in fields} if fields else {name: column}
        self._columns = {name: flat[name] for name in _selected(list(flat), wanted, where)}
        lengths = {name: _length(column) for name, column in self._columns.items()}
        if len(set(lengths.values())) != 1 or None in lengths.values():
            found = console.some([f"{name} ({'no' if n is None else n} rows)" for name, n in lengths.items()]) or "none"
            raise Error(f"the columns must be equally long, and are {found}; -f NAME takes only some")
        self.count = next(iter(lengths.values())) or 0

    def batches(self, members: NDArray[np.bool_] | None) -> Iterator[dict[str, Any]]:
        size = sum(map(_bytes_in, self._columns.values()))
        step = max(1, min(_BATCH_BYTES * self.count // max(size, 1), _MOST_ROWS))
        for start in range(0, self.count, step):
            kept = (
                slice(None) if members is None or members[start : start + step].all() else members[start : start + step]
            )
            yield {name: _rows(column[start : start + step], kept) for name, column in self._columns.items()}


def _length(column: Any) -> int | None:
    return None if isinstance(column, tuple) or getattr(column, "ndim", 1) == 0 else len(column)


def _bytes_in(column: Any) -> int:
    if isinstance(column, RaggedArray):
        return _bytes_in(column.values)
    if isinstance(column, list):
        return sum(map(_bytes_in, column))
    return int(getattr(column, "data", column).nbytes if not isinstance(column, np.ndarray) else column.nbytes)


def _rows(column: Any, kept: Any) -> Any:
    """In memory, and of the types that the writer takes."""
    if isinstance(column, list):
        return [column[row] for row in np.arange(len(column))[kept]]
    column = column[kept]
    if isinstance(column, RaggedArray):
        return RaggedArray._trusted(_rows(column.values, slice(None)), column.row_splits)
    return np.asarray(column)


class _Parquet:
    def __init__(self, entry: Entry, found: Found, wanted: list[str]) -> None:
        self._path, self._storage_options = entry.path, found.storage_options
        # Spark and Hive keep these columns' values only in the folders' names.
        pairs = (part.partition("=") for part in entry.parts[:-1])
        self._partitions = {key: _unquoted(value) for key, equals, value in pairs if equals}
        with self._open() as file:
            stored = file.schema_arrow.names
            self._names = _selected(list(dict.fromkeys([*stored, *self._partitions])), wanted, entry.path)
            self._stored = [name for name in self._names if name in stored]
            groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
            self.count, size = file.metadata.num_rows, sum(group.total_byte_size for group in groups)
        self._step = max(1, min(_BATCH_BYTES * self.count // max(size, 1), _MOST_ROWS))

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        with needs("arrow"):
            import pyarrow.parquet
        source = io.BytesIO(read_bytes(self._path, self._storage_options)) if is_url(self._path) else None
        with _blaming(self._path), source or open(self._path, "rb") as raw:
            yield pyarrow.parquet.ParquetFile(raw)

    def batches(self, members: NDArray[np.bool_] | None) -> Iterator[dict[str, Any]]:
        from ..._arrow import from_arrow

        start = 0
        with self._open() as file:
            for batch in file.iter_batches(self._step, columns=self._stored):
                kept = batch if members is None else batch.filter(members[start : start + len(batch)])
                start += len(batch)
                constants = (name for name in self._names if name not in self._stored)
                yield from_arrow(kept) | {name: [self._partitions[name]] * len(kept) for name in constants}


def _unquoted(value: str) -> bytes | None:
    import urllib.parse

    return None if value == "__HIVE_DEFAULT_PARTITION__" else urllib.parse.unquote_to_bytes(os.fsencode(value))


def _load(path: str, found: Found) -> Any:
    """Files on this machine are mapped."""
    with _blaming(path):
        if is_url(path):
            loaded = np.load(io.BytesIO(read_bytes(path, found.storage_options)))
            return loaded if found.kind == ".npy" else dict(loaded)
        return np.load(path, mmap_mode="r") if found.kind == ".npy" else load(path)


def _parts(found: Found, wanted: list[str]) -> list[_Part]:
    if found.kind == "Parquet":
        return [_Parquet(entry, found, wanted) for entry in found.entries]
    if found.kind != ".npy":
        return [_Arrays(_load(path, found), wanted, path) for path, _ in found.entries]
    columns = {os.path.splitext(os.path.basename(path))[0]: _load(path, found) for path, _ in found.entries}
    if len(columns) < len(found.entries):
        raise UsageError("each .npy file is a column, and two have the same name: pack each folder on its own")
    return [_Arrays(columns, wanted, "the set of .npy files")]


class Table(Rows):
    """A first pass finds the form of each column, so that its spec fits every row."""

    def __init__(self, found: Found, features: list[str]) -> None:
        given = named(features)
        self._parts = _parts(found, list(given))
        self.count, self.skipped = sum(part.count for part in self._parts), []
        self._forms: dict[str, Form] = {}
        for part in self._parts:
            for batch in part.batches(None):
                if self._forms and batch.keys() != self._forms.keys():
                    odd = console.some(sorted(batch.keys() ^ self._forms.keys()))
                    raise Error(f"only some of the files have {odd}; -f NAME takes only some columns")
                for name, column in batch.items():
                    self._forms.setdefault(name, Form(name)).add(column)
        if not self._forms:
            raise Error("there are no records to pack")
        self._given = {name: spec for name, spec in given.items() if spec is not None}
        self._specs = {name: self._given.get(name) or form.spec() for name, form in self._forms.items()}

    def stored_specs(self) -> dict[str, Spec]:
        return self._specs

    def batches(self, members: NDArray[np.bool_]) -> Iterator[dict[str, Any]]:
        start = 0
        for part in self._parts:
            for batch in part.batches(members[start : start + part.count]):
                if len(next(iter(batch.values()))):
                    yield {
                        name: self._forms[name].prepared(column, self._specs[name]) for name, column in batch.items()
                    }
            start += part.count
