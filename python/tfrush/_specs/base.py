"""What all specs share: they are immutable, compare by value, and print as the code that makes them."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

Key = str | bytes


class Frozen:
    """An object whose attributes are the arguments of its constructor, in a normal form."""

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def _replace(self, **changes: Any) -> Self:
        """A copy with other arguments."""
        return type(self)(**{p.name: getattr(self, p.name) for p in _parameters(type(self))} | changes)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable: make a new one")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable: make a new one")

    # The code stands for the value, so that a default of NaN equals itself.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and self._code == other._code

    def __hash__(self) -> int:
        return hash(self._code)

    def __repr__(self) -> str:
        return self._code

    @functools.cached_property
    def _code(self) -> str:
        return self._as_code()

    def _as_code(self) -> str:
        arguments: list[str] = []
        for at, parameter in enumerate(_parameters(type(self))):
            value = getattr(self, parameter.name)
            if parameter.default is not parameter.empty and _is_default(value, parameter.default):
                continue
            leads = at == len(arguments) and (at == 0 or parameter.name in ("shape", "length"))
            arguments.append(literal(value) if leads else f"{parameter.name}={literal(value)}")
        return f"tfrush.{type(self).__name__}({', '.join(arguments)})"


class Spec(Frozen):
    """How one feature is stored, and what to make of it.

    Attributes:
        key: The stored name, or None where it is the output's name.
        dtype: A `numpy.dtype`; that of `object` stands for bytes.
    """

    key: Key | None
    dtype: np.dtype[Any]

    def _companions(self) -> dict[str, np.dtype[Any]]:
        """The columns that it adds after its own."""
        return {}


_parameters: Callable[[type], list[inspect.Parameter]] = functools.cache(
    lambda cls: list(inspect.signature(cls).parameters.values())
)


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, float):
        return bool(value == default and math.copysign(1, value) > 0)
    return bool(value == default)


def literal(value: Any) -> str:
    """Python code for an argument, which needs no import."""
    if isinstance(value, np.dtype):
        if value.hasobject:
            return "bytes"
        return repr(value.descr if value.names else value.name if _goes_by_name(value) else value.str)
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)


def _goes_by_name(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and not issubclass(dtype.type, np.flexible)
