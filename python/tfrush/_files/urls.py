"""URLs, kept so that printing one never shows its secrets."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._native import storage

StorageOptions = Mapping[str, Any] | None


class _Masked(str):
    """Reads as a URL without its user, password and query. Only `unmasked` gives those."""

    whole: str


def is_url(path: str) -> bool:
    """Whether a path starts with a scheme."""
    return re.match(r"[A-Za-z0-9]+://", path) is not None


def is_web(path: str) -> bool:
    """Whether it is on a server that can neither list nor store."""
    return path.lower().startswith(("http://", "https://"))


def masked(path: str) -> str:
    """The form in which paths are kept."""
    if not is_url(path) or (shown := storage.shown(path)) == path:
        return path
    url = _Masked(shown)
    url.whole = path
    return url


def unmasked(path: str) -> str:
    """The form that the core needs."""
    return path.whole if isinstance(path, _Masked) else path


def rerouted(path: str, new: str) -> str:
    """`new`, a path on the same server, with the user, password and query of `path`."""
    if not isinstance(path, _Masked):
        return new
    parts = re.fullmatch(r"([^/]*//[^/?#]*)[^?#]*(.*)", path.whole, re.DOTALL)
    assert parts is not None
    return masked(parts[1] + re.sub(r"^[^/]*//[^/]*", "", new) + parts[2])


def option_pairs(options: StorageOptions) -> list[tuple[str, str]]:
    """`storage_options` as the core takes them."""
    given = ((name, value) for name, value in (options or {}).items() if value is not None)
    return [(str(name), str(value).lower() if isinstance(value, bool) else str(value)) for name, value in given]
