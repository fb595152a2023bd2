"""Turning what the user gave as `files` into a list of paths."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import TypeAlias

from . import local
from .names import is_data_name, require_shards, warn_of_gaps
from .remote import Remote
from .urls import StorageOptions, is_url, is_web, masked, option_pairs, rerouted, unmasked

__all__ = [
    "Files",
    "Path",
    "absolute",
    "expand",
    "is_data_name",
    "is_url",
    "is_web",
    "list_names",
    "option_pairs",
    "read_bytes",
    "require_shards",
    "rerouted",
    "text",
    "unmasked",
]

Path: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Files: TypeAlias = Path | Iterable["Files"]


def text(path: Path) -> str:
    """A local path as plain text, or a URL in the form that shows no secret."""
    return masked(str(unmasked(os.fsdecode(path))).removeprefix("file://"))


def absolute(path: Path) -> str:
    """Like `text`, and independent of the working folder."""
    name = text(path)
    return name if is_url(name) else local.absolute(name)


def expand(files: Files, storage_options: StorageOptions = None) -> list[str]:
    """The files' absolute paths or URLs, in order."""
    names = list(_names(files))
    if not names or not all(names):
        raise FileNotFoundError(errno.ENOENT, "the path is empty" if names else "the list of files is empty")
    urls = list(filter(is_url, names))
    objects = iter(Remote(storage_options).expand(urls) if urls else ())
    paths = []
    for name in names:
        # `**` matches a folder and its files too.
        found = list(dict.fromkeys(next(objects) if is_url(name) else local.expand(name)))
        # One shard that is named by itself is no gap.
        if found != [absolute(name)]:
            warn_of_gaps(found)
        paths += found
    return paths


def _names(files: Files) -> Iterator[str]:
    if isinstance(files, str | bytes | os.PathLike):
        yield text(files)
    elif isinstance(files, Iterable) and not isinstance(files, Mapping):
        names = [name for entry in files for name in _names(entry)]
        # A set's own order differs between processes.
        yield from sorted(names) if isinstance(files, Set) else names
    else:
        raise TypeError(f"files must be a path, a glob or a list of them, not {type(files).__name__}")


def read_bytes(path: str, storage_options: StorageOptions = None) -> bytes:
    """The whole content of a small file."""
    if is_url(path):
        return Remote(storage_options).read(path)
    with open(path, "rb") as file:
        return file.read()


def list_names(folder: str, storage_options: StorageOptions = None) -> list[str]:
    """The sorted names of the files and folders directly in `folder`."""
    return Remote(storage_options).names(folder) if is_url(folder) else sorted(os.listdir(folder))
