"""Turning what the user gave as `files` into a list of paths."""

from __future__ import annotations

import errno
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import TypeAlias

from ._warn import warn

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Files: TypeAlias = Path | Iterable["Files"]

_METADATA = re.compile(
    r"^[._]|^(readme|license|licence|notice)$"
    r"|\.(json|txt|md|rst|idx|index|tfindex|crc|md5|sha256|ya?ml|toml|csv|tsv|pbtxt|log)$",
    re.IGNORECASE,
)
_SHARD_SPEC = re.compile(r"(?P<stem>.*)@(?P<count>[0-9]{1,7}|\*)(?P<suffix>\.[^/]*)?", re.DOTALL)
_SHARD = re.compile(r"(?P<stem>.*)-(?P<number>[0-9]+)-of-(?P<count>[0-9]{1,7})(?P<suffix>\.[^/]*)?", re.DOTALL)


def expand(files: Files, storage_options: Mapping[str, object] | None = None) -> list[str]:
    """The files' paths, in order. They are absolute, so that a later `chdir` changes nothing."""
    paths = [path for name in _names(files) for path in _expand_one(name)]
    if not paths:
        raise FileNotFoundError(errno.ENOENT, "the list of files is empty")
    return paths


def _names(files: Files) -> Iterator[str]:
    if isinstance(files, str | bytes | os.PathLike):
        yield str(os.fsdecode(files))
    elif isinstance(files, Iterable) and not isinstance(files, Mapping):
        names = [name for entry in files for name in _names(entry)]
        # A set's own order differs between processes.
        yield from sorted(names) if isinstance(files, Set) else names
    else:
        raise TypeError(f"files must be a path, a glob or a list of them, not {type(files).__name__}")


def _expand_one(name: str) -> list[str]:
    if not name:
        raise FileNotFoundError(errno.ENOENT, "the path is empty", name)
    path = name.removeprefix("file://")
    path = path if os.path.lexists(path) else os.path.expanduser(path)
    path = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    if os.path.isdir(path):
        found = _in_folder(path)
        if not found:
            inner = sorted(entry.name for entry in os.scandir(path) if entry.is_dir() and entry.name[0] not in "._")
            cure = f"; name one of its folders, such as {inner[0]!r}, or a glob" if inner else ""
            raise FileNotFoundError(errno.ENOENT, f"no data files in the folder{cure}", name)
    elif _exists(path):
        return [path]
    elif (spec := _SHARD_SPEC.fullmatch(path)) and spec["count"] != "*":
        found = shard_names(spec["stem"], int(spec["count"]), spec["suffix"] or "")
        require_shards(name, found, set(filter(_exists, found)))
    else:
        pattern = f"{spec['stem']}-[0-9]*-of-[0-9]*{spec['suffix'] or ''}" if spec else path
        found = [
            file for match in _matches(pattern) for file in (_in_folder(match) if os.path.isdir(match) else [match])
        ]
        if not found:
            raise FileNotFoundError(errno.ENOENT, "No such file, and no file matches it as a pattern", name)
    # `**` matches a folder and its files too.
    found = list(dict.fromkeys(found))
    warn_of_gaps(found)
    return found


def _exists(path: str) -> bool:
    """Unlike `os.path.exists`, it lets a denied permission be what the user sees."""
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _matches(pattern: str) -> list[str]:
    """Folders that exist are taken literally, so brackets in their names are no pattern."""
    root = os.path.dirname(pattern)
    while not os.path.isdir(root):
        root = os.path.dirname(root)
    return sorted(glob.glob(glob.escape(root) + pattern[len(root) :], recursive=True))


def _in_folder(folder: str) -> list[str]:
    found = []
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.is_dir():
            found += [entry.path] if is_data_name(entry.name) else []
        elif is_partition_name(entry.name):
            found += _in_folder(entry.path)
    return found


def is_data_name(name: str) -> bool:
    """Whether a file of this name belongs to its folder's records."""
    return not _METADATA.search(name)


def is_partition_name(name: str) -> bool:
    """Whether a folder of this name belongs to its parent's records, as Spark's `col=value` does."""
    return "=" in name and name[0] != "."


def shard_names(stem: str, count: int, suffix: str = "") -> list[str]:
    """The files that `stem@count` stands for."""
    return [f"{stem}-{number:05}-of-{count:05}{suffix}" for number in range(count)]


def require_shards(name: str, shards: Sequence[str], present: Set[str]) -> None:
    """Raises unless there are shards and all of them are present."""
    missing = [os.path.basename(shard) for shard in shards if shard not in present]
    if missing or not shards:
        raise FileNotFoundError(
            errno.ENOENT, f"{len(missing)} of {len(shards)} shards are missing: {_some(missing)}", name
        )


def warn_of_gaps(paths: Iterable[str]) -> None:
    """Warns of each `-of-N` series of which `paths` holds only a part."""
    series: defaultdict[tuple[str, int, str], set[int]] = defaultdict(set)
    for shard in filter(None, map(_SHARD.fullmatch, paths)):
        series[shard["stem"], int(shard["count"]), shard["suffix"] or ""].add(int(shard["number"]))
    for (stem, count, suffix), numbers in series.items():
        if len(numbers) < count:
            first = int(count in numbers)  # Some writers count from 1.
            missing = [number for number in range(first, first + count) if number not in numbers]
            names = [f"{os.path.basename(stem)}-{number:05}-of-{count:05}{suffix}" for number in missing]
            warn(f"found {len(numbers)} of the {count} shards of {stem!r}; missing: {_some(names)}")


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def read_bytes(path: str, storage_options: Mapping[str, object] | None = None) -> bytes:
    """The whole content of a small file."""
    with open(path, "rb") as file:
        return file.read()


def list_names(folder: str, storage_options: Mapping[str, object] | None = None) -> list[str]:
    """The sorted names of the files and folders directly in `folder`."""
    return sorted(os.listdir(folder))
