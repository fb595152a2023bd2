"""New files. They never take the place of an input, and appear only when whole."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._files import is_url, list_names, text
from .._native import writing
from .._write.encoder import Encoder
from .._write.files import Destination, _size, _write_batch
from . import console
from .arguments import UsageError
from .progress import Progress


def local(name: str) -> str:
    """A path as the library understands it."""
    return os.path.expanduser(text(name))


def names_in(folder: str, storage_options: Mapping[str, Any] | None) -> list[str]:
    """What a folder holds, if there is one."""
    try:
        return list_names(folder or ".", storage_options)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _identity(path: str) -> object:
    """The same for every name of one file."""
    if is_url(path) or not os.path.exists(path):
        return path
    status = os.stat(path)
    return status.st_dev, status.st_ino


def claim(existing: Sequence[str], inputs: Iterable[str], force: bool) -> None:
    """Raises unless the files that are `existing` may be replaced."""
    if not existing:
        return
    read = set(map(_identity, inputs))
    for path in existing:
        if _identity(path) in read:
            raise UsageError(f"{path} is an input, which is never replaced: give OUT another name")
    if not force:
        raise UsageError(f"{existing[0]} exists: give OUT another name, or replace it with --force")


def claim_local(out: str, inputs: Iterable[str], force: bool) -> str:
    """The path of a file or folder on this machine, if it may be written."""
    path = local(out)
    if is_url(path) or not path:
        raise UsageError("OUT must be a path on this machine")
    is_free = not os.path.exists(path) or (os.path.isdir(path) and not os.listdir(path))
    claim([] if is_free else [path], inputs, force)
    return path


@contextlib.contextmanager
def folder_of(path: str) -> Iterator[None]:
    """Makes the folders that lead to `path`, and removes them again after a failure."""
    missing = [] if is_url(path) else [folder for folder in Path(path).parents if not folder.exists()]
    try:
        if missing:
            missing[0].mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for folder in missing:
            with contextlib.suppress(OSError):
                folder.rmdir()
        raise


@contextlib.contextmanager
def staged(path: str) -> Iterator[Path]:
    """A hidden name for a file or folder, which is synced and renamed to `path` if the block ends well.

    A folder that exists stays, since it may be a mount point or a working folder, and gets the new one's content.
    """
    target = Path(os.path.realpath(path))
    home = target if target.is_dir() else target.parent
    draft = home / f".tmp-{secrets.token_hex(6)}"
    with folder_of(str(draft)):
        try:
            yield draft
            if home is target:
                for entry in sorted(draft.iterdir()):
                    _publish(entry, target / entry.name)
            else:
                _publish(draft, target)
        finally:
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)


def write_synced(path: Path, content: bytes) -> None:
    """Writes a small new file."""
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _publish(draft: Path, target: Path) -> None:
    draft.replace(target)
    # Not every file system can sync a folder.
    with contextlib.suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


class Shards:
    """One new TFRecord file, or a set of shards.

    Attributes:
        records: How many have been written.
        paths: The files, once they have appeared.
    """

    def __init__(
        self,
        out: str,
        compression: str | None,
        storage_options: Mapping[str, Any] | None,
        count: int | None = None,
        max_bytes: str | None = None,
    ) -> None:
        self.records = 0
        self.paths: list[str] = []
        self._path, self._storage_options, self._count = local(out), storage_options, count
        if not os.path.basename(self._path) or os.path.isdir(self._path):
            example = os.path.join(self._path, "data.tfrecord")
            raise UsageError(f"OUT must name a file or the start of the shards' names, such as {example}")
        self._destination = Destination(self._path, compression, storage_options)
        self._max_bytes = None if max_bytes is None else shard_size(max_bytes)
        self._earlier: list[str] = []

    def claim(self, inputs: Iterable[str], force: bool) -> None:
        """Raises unless the name is free, or may be taken from an earlier file or set of shards."""
        folder, name = os.path.split(self._path)
        is_ours = re.compile(re.escape(name) + r"(-[0-9]{5,}-of-[0-9]{5,})?").fullmatch
        found = [os.path.join(folder, entry) for entry in names_in(folder, self._storage_options) if is_ours(entry)]
        # The file system may ignore case. A device or a pipe is written to, and not replaced.
        self._earlier = found if is_url(self._path) else sorted(filter(os.path.isfile, {*found, self._path}))
        claim(self._earlier, inputs, force)

    @contextlib.contextmanager
    def writing(
        self, batches: Iterable[Any], specs: Any = None, *, seed: int | None = None, records: int | None = None
    ) -> Iterator[None]:
        """Writes batches of payloads or columns, shuffled if there is a `seed`. They appear if the block ends well.

        A shuffle, or equal shards of an unknown number of `records`, pass through a temporary file.
        """
        encoder, writer = Encoder(specs), None

        def start(records: int) -> writing.Writer:
            return self._destination.open(None if self._count is None else (self._count, records), self._max_bytes)

        with folder_of(self._path):
            try:
                if seed is None and (self._count is None or records is not None):
                    writer = start(records or 0)
                    for batch in batches:
                        _write_batch(writer, encoder, batch)
                        self.records += len(batch)
                else:
                    spool = writing.Spool(self._destination.scratch_folder())
                    for batch in batches:
                        _write_batch(spool, encoder, batch)
                    self.records = len(spool)
                    writer = start(self.records)
                    with Progress("writing"):
                        writer.write_spool(spool, seed)
                    del spool
                yield
                self.paths = writer.finish() or []
            finally:
                if writer is not None:
                    writer.abandon()
        self._remove_earlier()

    def _remove_earlier(self) -> None:
        """Shards of an earlier set would be read along with the new ones."""
        new = set(map(_identity, self.paths))
        stale = [path for path in self._earlier if _identity(path) not in new]
        if stale and is_url(self._path):
            return console.warn(f"files of the earlier set, such as {stale[0]}, lie beside the new ones: delete them")
        for path in stale:
            os.unlink(path)


def shard_size(text: str) -> int:
    """The value of --max-bytes."""
    try:
        return _size(text)
    except ValueError:
        raise UsageError(f"--max-bytes takes a size such as 256MiB, not '{text}'") from None


def listed(paths: Sequence[str]) -> str:
    """A file's name, or the pattern of some shards."""
    first = console.short(paths[0])
    return first if len(paths) == 1 else f"{len(paths):,} shards, " + re.sub(r"-0+-of-(\d+)$", r"-*-of-\1", first)
