"""A prepared folder: finding it, its metadata, and the shards of its splits."""

from __future__ import annotations

import contextlib
import errno
import json
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _files
from .._errors import Error

INFO = "dataset_info.json"
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_VERSION = re.compile(r"[0-9]+\.[0-9]+\.[0-9]+")
_ABSENT = FileNotFoundError, NotADirectoryError


class Split(NamedTuple):
    """The shards' paths, and their numbers of records, which the oldest folders do not state."""

    paths: list[str]
    lengths: list[int] | None


class Folder:
    """The folder that holds `dataset_info.json`: the given one, or the only dataset below it, in its latest version."""

    def __init__(self, given: _files.Path, storage_options: Mapping[str, Any] | None) -> None:
        self._given, self._storage_options = _files.absolute(given), storage_options
        self.path = self._given.rstrip("/").removesuffix(f"/{INFO}")
        if (info := self.read(INFO)) is None:
            self.path = self._only_dataset()
            info = self.read(INFO)
        with self.understanding(INFO):
            self._info = json.loads(info or b"")
            formats = [self._info.get("fileFormat") or "tfrecord", *self._info.get("alternativeFileFormats", ())]
            self.splits = {split["name"]: self._split(split) for split in self._info.get("splits", ())}
        if "tfrecord" not in formats:
            cure = "prepare it with file_format='tfrecord'"
            raise Error(f"the dataset in {self.path!r} is stored as {formats[0]!r}, not as TFRecords: {cure}")

    def _inside(self, name: str) -> str:
        return _files.rerouted(self._given, f"{self.path}/{name}")

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if there is no such file."""
        try:
            return _files.read_bytes(self._inside(name), self._storage_options)
        except _ABSENT:
            return None

    @contextlib.contextmanager
    def understanding(self, name: str) -> Iterator[None]:
        """Blames what goes wrong in the block on the content of that file."""
        try:
            yield
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise Error(f"cannot understand {f'{self.path}/{name}'!r}: {problem}") from error

    def _split(self, split: Mapping[str, Any]) -> Split:
        lengths = [int(length) for length in split.get("shardLengths", ())]
        count = len(lengths) or int(split.get("numShards", 0))
        if not (count < 10**7 and all(0 <= length < 1 << 40 for length in lengths)):
            raise ValueError(f"the split {split['name']!r} has impossible numbers of shards or records")
        template, digits = split.get("filepathTemplate") or _TEMPLATE, max(len(str(count)), 5)
        words = {"DATASET": self._info["name"], "SPLIT": split["name"], "FILEFORMAT": "tfrecord"}

        def path(shard: int) -> str:
            index, total = f"{shard:0{digits}}", f"{count:0{digits}}"
            own = words | {"SHARD_INDEX": index, "NUM_SHARDS": total, "SHARD_X_OF_Y": f"{index}-of-{total}"}
            return self._inside(re.sub(r"\{(\w+)\}", lambda word: own[word[1]], template))

        return Split([path(shard) for shard in range(count)], lengths if len(lengths) == count else None)

    def _only_dataset(self) -> str:
        found = self._below(self.path, 3)
        if not found:
            raise FileNotFoundError(errno.ENOENT, f"no {INFO} in this folder or below it", self.path)
        if len(found) > 1:
            choices = ", ".join(repr(path[len(self.path) + 1 :]) for path in found[:20])
            raise ValueError(f"{self.path!r} holds {len(found)} datasets or configs; name one, such as {choices}")
        return found[0]

    def _below(self, folder: str, depth: int) -> list[str]:
        """TFDS lays its folders out as `name/config/version`, or with no config."""
        names = _files.list_names(folder, self._storage_options)
        if INFO in names:
            return [folder]

        def inside(name: str) -> list[str]:
            try:
                return self._below(f"{folder}/{name}", depth - 1) if depth else []
            except (*_ABSENT, PermissionError):
                return []

        versions = sorted(filter(_VERSION.fullmatch, names), key=lambda name: [*map(int, name.split("."))])
        latest = next(filter(None, map(inside, reversed(versions))), [])
        skipped = re.compile(rf"^\.|^downloads$|incomplete|\.tfrecord|^{_VERSION.pattern}$")
        return latest + [path for name in names if not skipped.search(name) for path in inside(name)]

    def require(self, paths: Sequence[str]) -> None:
        """Raises, with their names, if some of these shards are missing."""
        if _files.is_web(self.path):
            # A web server lists nothing, so a missing shard shows when it is read.
            return
        present: set[str] = set()
        for parent in set(map(posixpath.dirname, paths)):
            with contextlib.suppress(*_ABSENT):
                present.update(f"{parent}/{name}" for name in _files.list_names(parent, self._storage_options))
        _files.require_shards(self.path, list(dict.fromkeys(paths)), present)
