"""Finding files on this machine."""

from __future__ import annotations

import glob
import os

from .names import ShardSpec, is_data_name, is_partition_name, no_data, no_match, require_shards


def absolute(name: str) -> str:
    """So that a later `chdir` changes nothing."""
    path = name if os.path.lexists(name) else os.path.expanduser(name)
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def expand(name: str) -> list[str]:
    """The files that a path, folder, shard spec or glob stands for."""
    path = absolute(name)
    if os.path.isdir(path):
        if found := _in_folder(path):
            return found
        raise no_data(name, (entry.name for entry in os.scandir(path) if entry.is_dir()))
    if _exists(path):
        return [path]
    if (spec := ShardSpec.of(path)) and spec.total is not None:
        require_shards(name, spec.names(), set(filter(_exists, spec.names())))
        return spec.names()
    matches = _matches(spec.pattern() if spec else path)
    if found := [file for match in matches for file in (_in_folder(match) if os.path.isdir(match) else [match])]:
        return found
    raise no_match(name)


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
