"""Changes of dtype that lose nothing, or say what they would lose."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._specs.base import literal

BYTES = np.dtype(object)
INT64 = np.dtype(np.int64)
FLOAT32 = np.dtype(np.float32)
_LISTS: dict[str, np.dtype[Any]] = {"int": INT64, "float": FLOAT32, "bytes": BYTES}

# Told that floats were rounded. Where there is none, rounding is an error.
OnRounding = Callable[[str], None] | None


def kind_of(dtype: np.dtype[Any]) -> str:
    """Whether a dtype holds "int", "float", "complex", "bytes" or some "other" values."""
    if dtype.type.__module__.startswith("ml_dtypes"):
        return "float" if "float" in dtype.name else "other"
    return _KINDS.get(dtype.kind, "other")


_KINDS = {"b": "int", "i": "int", "u": "int", "f": "float", "c": "complex", "O": "bytes"}


def _cure(dtype: np.dtype[Any]) -> str:
    return f"the spec tfrush.Raw({literal(dtype)}, shape) stores it exactly"


def exactly(values: NDArray[Any], dtype: np.dtype[Any], on_rounding: OnRounding = None) -> NDArray[Any]:
    """The same values in another dtype."""
    if values.dtype == dtype:
        return values
    if not values.size:
        return np.empty(values.shape, dtype)
    if np.can_cast(values.dtype, dtype, "equiv"):
        return values.astype(dtype)
    have, want = kind_of(values.dtype), kind_of(dtype)
    if have == "bytes" and dtype.kind in "SU":
        values = np.array(values.tolist())
    if not (
        (have in ("int", "float") and want in ("int", "float", "complex"))
        or (values.dtype.kind == dtype.kind and dtype.kind in "cmMSU")
    ):
        found, expected = ("bytes" if each.hasobject else each for each in (values.dtype, dtype))
        raise TypeError(f"expected {expected}, found {found}" + ("" if have == "bytes" else f"; {_cure(values.dtype)}"))
    if have == want == "int":
        check_range(values, dtype)
        return values.astype(dtype)
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
        back = (cast.real if want == "complex" != have else cast).astype(values.dtype)
        changed = (back != values) & ((values == values) | (back == back))
        if not changed.any():
            return cast
        overflows = changed & ~np.isfinite(cast) if want == "float" else changed
    is_rounding = not overflows.any()
    at = (changed if is_rounding else overflows).argmax()
    message = f"{dtype} cannot hold the {values.dtype} value {values.flat[at]}; {_cure(values.dtype)}"
    if is_rounding:
        message += f", or cast it with .astype({literal(dtype)}) to accept the rounding"
    if not is_rounding or on_rounding is None:
        raise ValueError(message)
    on_rounding(message)
    return cast


def check_range(values: NDArray[Any], dtype: np.dtype[Any]) -> None:
    """Checks that the integer or bool `dtype` holds the integers `values`."""
    if values.size and not np.can_cast(values.dtype, dtype):
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        for extreme in (int(values.min()), int(values.max())):
            if not least <= extreme <= most:
                raise ValueError(f"{dtype} cannot hold the {values.dtype} value {extreme}; {_cure(values.dtype)}")


def list_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type of the Feature's list that values of `dtype` go to."""
    found = _LISTS.get(kind_of(dtype))
    if found is None:
        raise TypeError(f"a list of a Feature holds integers, floats or bytes, not {dtype}; {_cure(dtype)}")
    return found


def listed(values: NDArray[Any], dtype: np.dtype[Any], on_rounding: OnRounding) -> NDArray[Any] | list[Any]:
    """Flat `values` as the native encoder takes them, if reading them as `dtype` would give them back."""
    if dtype.hasobject:
        strings: list[Any] = exactly(values, BYTES).tolist()
        return strings
    if kind_of(dtype) == "float":
        return contiguous(exactly(exactly(values, dtype, on_rounding), FLOAT32, on_rounding))
    if kind_of(values.dtype) == "int" and values.dtype.isnative:
        # The encoder widens as it goes, so these need no copy.
        check_range(values, dtype)
    else:
        values = exactly(values, dtype)
    if values.dtype.kind == "b":
        return values.view(np.uint8).clip(max=1)
    return contiguous(values).view(INT64) if values.itemsize == 8 else contiguous(values)


def contiguous(values: NDArray[Any]) -> NDArray[Any]:
    """An array that Rust may borrow as a slice."""
    flags = values.flags
    return values if flags.c_contiguous and flags.aligned and values.size else values.copy()


def as_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """What `tobytes` would give, without a copy where the array is contiguous."""
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)
