"""Finding objects in buckets and on the web, by the rules for local files and in few round trips."""

from __future__ import annotations

import errno
import fnmatch
import re
from collections.abc import Sequence

from .._native import storage
from .names import ShardSpec, is_data_name, is_partition_name, no_data, no_match, require_shards
from .urls import StorageOptions, is_web, option_pairs, rerouted, unmasked

_MAGIC = re.compile(r"[*?[]")


class Remote:
    """The stores that some `storage_options` reach."""

    def __init__(self, storage_options: StorageOptions) -> None:
        self._stores = storage.Stores(option_pairs(storage_options))

    def read(self, url: str) -> bytes:
        return self._stores.read(unmasked(url))

    def names(self, folder: str) -> list[str]:
        """Those of the objects and folders directly in `folder`."""
        [(objects, folders)] = self._stores.list([unmasked(folder).rstrip("/") + "/"])
        if not (objects or folders):
            raise FileNotFoundError(errno.ENOENT, "no object has this folder in its name", folder)
        return sorted({*objects, *folders})

    def expand(self, urls: Sequence[str]) -> list[list[str]]:
        """For each object, folder, shard spec or glob, the objects that it stands for."""
        literal = [url for url in urls if is_web(url) or not (url.endswith("/") or url.count("/") == 2)]
        refusals = dict(zip(map(unmasked, literal), self._probe(literal), strict=True))
        present = {url for url, refusal in refusals.items() if refusal is None}
        return [[url] if unmasked(url) in present else self._search(url, refusals.get(unmasked(url))) for url in urls]

    def _probe(self, urls: Sequence[str]) -> list[OSError | None]:
        return self._stores.probe([unmasked(url) for url in urls])

    def _search(self, url: str, refusal: OSError | None) -> list[str]:
        """`refusal` says why `url` is no object itself."""
        if (spec := ShardSpec.of(url)) and spec.total is not None:
            shards = [rerouted(url, name) for name in spec.names()]
            refusals = self._probe(shards)
            if denied := [error for error in refusals if isinstance(error, PermissionError)]:
                raise denied[0]
            require_shards(url, shards, {shard for shard, error in zip(shards, refusals, strict=True) if not error})
            return shards
        if refusal and is_web(url):
            if spec or "*" in url:
                refusal.add_note("a web server lists nothing: give each file's URL, or NAME@N for N shards")
            raise refusal
        try:
            if found := self._in_folders([url.rstrip("/")]) or self._matches(spec.pattern() if spec else url):
                return found
            [(objects, folders)] = self._stores.list([url.rstrip("/") + "/"])
        except PermissionError as error:
            raise (refusal if isinstance(refusal, PermissionError) else error) from None
        if isinstance(refusal, PermissionError):
            raise refusal
        raise no_data(url, folders) if objects or folders else no_match(url)

    def _in_folders(self, folders: list[str]) -> list[str]:
        found: list[str] = []
        while folders:
            listed = list(zip(folders, self._stores.list([f"{folder}/" for folder in folders]), strict=True))
            found += [f"{folder}/{name}" for folder, (names, _) in listed for name in filter(is_data_name, names)]
            folders = [f"{folder}/{name}" for folder, (_, names) in listed for name in filter(is_partition_name, names)]
        return sorted(found, key=lambda url: url.split("/"))

    def _matches(self, pattern: str) -> list[str]:
        """Goes down one level at a time, and lists only the names that start as the pattern's part does."""
        scheme, _, bucket, *parts = pattern.rstrip("/").split("/")
        if not any(map(_MAGIC.search, parts)):
            return []
        folders = [f"{scheme}//{bucket}"]
        objects: list[str] = []
        for number, part in enumerate(parts, 1):
            if part == "**":
                objects, folders = self._everything(folders)
            elif _MAGIC.search(part) or number == len(parts):
                objects, folders = self._children(folders, part)
            else:
                folders = [f"{folder}/{part}" for folder in folders]
        inside = self._in_folders(folders)
        return sorted({*objects, *inside})

    def _children(self, folders: list[str], part: str) -> tuple[list[str], list[str]]:
        start = _MAGIC.split(part, 1)[0]
        found: tuple[list[str], list[str]] = [], []
        for folder, listing in zip(
            folders, self._stores.list([f"{folder}/{start}" for folder in folders]), strict=True
        ):
            for names, out in zip(listing, found, strict=True):
                visible = (name for name in names if part[:1] == "." or name[0] != ".")
                out += [f"{folder}/{name}" for name in visible if name == part or fnmatch.fnmatchcase(name, part)]
        return found

    def _everything(self, folders: list[str]) -> tuple[list[str], list[str]]:
        """The objects below `folders`, and those folders with all below them."""
        objects, every = [], list(folders)
        while folders:
            found, folders = self._children(folders, "*")
            objects += found
            every += folders
        return objects, list(dict.fromkeys(every))
