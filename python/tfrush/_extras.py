"""Importing what an extra provides."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs(extra: str) -> Iterator[None]:
    """Makes a failed import inside the block name the extra that provides the package."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this part of tfrush needs the package {error.name!r}: install tfrush with the extra [{extra}], "
            f'as in pip install ".[{extra}]"',
            name=error.name,
        ) from error
