"""What stays right in the child of a `fork`, which has its parent's objects but none of its threads."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class ModuleLock:
    """A reentrant lock for a module's own state. A child finds it free, whichever thread held it in the parent."""

    def __init__(self) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self._lock = threading.RLock()

    def __call__(self) -> threading.RLock:
        """The lock of this process."""
        return self._lock


class cached_property(Generic[_Value]):
    """As `functools.cached_property` from Python 3.12 on.

    That of 3.11 holds one lock for all instances while it computes, and a child would wait for that lock for ever.
    """

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: _Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
