"""How much more memory this process can use."""

from __future__ import annotations

import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

# For each version of control groups: the hierarchy's name, its folder, and the files and key of its figures.
_CGROUPS = [
    ("", "sys/fs/cgroup", "memory.max", "memory.current", "(?:in)?active_file"),
    ("memory", "sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_(?:in)?active_file"),
]


def free_memory(root: Path = Path("/")) -> int:
    """The least that the machine, the control groups and `ulimit -v` leave. The page cache counts as free."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [1024 * kib for kib in _numbers(root / "proc/meminfo", r"MemAvailable:\s+")] or [total]
    limits += _cgroup_limits(root)
    if (space := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(space - 1024 * sum(_numbers(root / "proc/self/status", r"VmSize:\s+")))
    return max(min(limits), 0)


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _numbers(path: Path, key: str = "") -> list[int]:
    return [int(number) for number in re.findall(rf"(?m)^{key}(\d+)", _text(path))]


def _cgroup_limits(root: Path) -> Iterator[int]:
    for hierarchy, mount, limit_file, usage_file, cache_key in _CGROUPS:
        for own in re.findall(rf"(?m)^\d+:{hierarchy}:/(.*)", _text(root / "proc/self/cgroup")):
            for group in (Path(own), *Path(own).parents):
                folder = root / mount / group
                for limit in _numbers(folder / limit_file):
                    cache = sum(_numbers(folder / "memory.stat", f"{cache_key} "))
                    yield limit - sum(_numbers(folder / usage_file)) + cache
