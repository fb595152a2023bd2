"""What a file's name says: whether it is data, and which series of shards it belongs to."""

from __future__ import annotations

import errno
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from .._warn import warn

_METADATA = re.compile(
    r"^[._]|^(readme|license|licence|notice)$"
    r"|\.(json|txt|md|rst|idx|index|tfindex|crc|md5|sha256|ya?ml|toml|csv|tsv|pbtxt|log)$",
    re.IGNORECASE,
)
_SHARD_SPEC = re.compile(r"(?P<stem>.*)@(?P<count>[0-9]{1,7}|\*)(?P<suffix>\.[^/]*)?", re.DOTALL)
_SHARD = re.compile(r"(?P<stem>.*)-(?P<number>[0-9]+)-of-(?P<count>[0-9]{1,7})(?P<suffix>\.[^/]*)?", re.DOTALL)


class ShardSpec(NamedTuple):
    """`stem@count.suffix`. The count of `stem@*` is None."""

    stem: str
    total: int | None
    suffix: str

    @classmethod
    def of(cls, path: str) -> ShardSpec | None:
        spec = _SHARD_SPEC.fullmatch(path)
        if spec is None:
            return None
        return cls(spec["stem"], None if spec["count"] == "*" else int(spec["count"]), spec["suffix"] or "")

    def names(self) -> list[str]:
        return [f"{self.stem}-{number:05}-of-{self.total:05}{self.suffix}" for number in range(self.total or 0)]

    def pattern(self) -> str:
        return f"{self.stem}-[0-9]*-of-[0-9]*{self.suffix}"


def is_data_name(name: str) -> bool:
    """Whether a file of this name belongs to its folder's records."""
    return not _METADATA.search(name)


def is_partition_name(name: str) -> bool:
    """Whether a folder of this name belongs to its parent's records, as Spark's `col=value` does."""
    return "=" in name and name[0] != "."


def no_data(name: str, folders: Iterable[str]) -> FileNotFoundError:
    """The error for a folder that holds only `folders`."""
    inner = sorted(folder for folder in folders if folder[0] not in "._")
    cure = f"; name one of its folders, such as {inner[0]!r}, or a glob" if inner else ""
    return FileNotFoundError(errno.ENOENT, f"no data files in the folder{cure}", name)


def no_match(name: str) -> FileNotFoundError:
    return FileNotFoundError(errno.ENOENT, "No such file, and no file matches it as a pattern", name)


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
