"""The spec that reads each column, as TFDS stores it."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._specs import DeepPng, Encoded, Fixed, Image, Ragged, RaggedFeature, Raw, Spec
from .._specs.arguments import BYTES, any_dtype, known_sizes
from .leaves import Dims, Leaf


def spec_of(leaf: Leaf) -> Spec:
    """What gives the values that TFDS would."""
    dtype = BYTES if leaf.dtype in ("string", "object", "str") else any_dtype(leaf.dtype)
    if leaf.encoding == "image":
        return _image(leaf, dtype)
    if leaf.encoding == "none":
        return _listed(leaf.name, dtype, leaf.lengths, leaf.shape, _default(dtype) if leaf.optional else None)
    if leaf.shape.count(-1) < 2:
        return _each(leaf, leaf.name, Raw(dtype, leaf.shape), leaf.shape)
    return _each(leaf, f"{leaf.name}/value", Raw(dtype, _values_key(f"{leaf.name}/shape", leaf.lengths)), leaf.shape)


def customized(leaf: Leaf, spec: Spec) -> Spec:
    """The user's spec for a column. An `Image` applies to each frame of a sequence."""
    if not (isinstance(spec, Image) and leaf.lengths):
        return spec
    if spec.window is not None or spec.stack:
        raise ValueError(f"feature {leaf.name!r}: an Image in a sequence takes no window and no stack")
    return _each(leaf, leaf.name, spec._replace(key=None), spec._shape())


def _values_key(key: str, lengths: Dims) -> str:
    return key if len(lengths) < 2 else f"{key}/ragged_flat_values"


def _listed(key: str, dtype: np.dtype[Any], lengths: Dims, shape: Dims, default: Any = None) -> Spec:
    """Values that lie in one list of the Example. Only sequences within sequences have their lengths stored."""
    dims = shape if len(lengths) > 1 else (*lengths, *shape)
    if dims.count(-1) > (len(lengths) < 2):
        # Nothing that is stored tells where the rows end.
        shape = dims = (-1,)
    if len(lengths) > 1:
        levels: list[tuple[str, str | int]] = [
            ("RowLengths", f"{key}/ragged_row_lengths_{level}") for level in range(len(lengths) - 1)
        ]
        levels += [("UniformRowLength", size) for size in shape if size >= 0]
        return RaggedFeature(dtype, _values_key(key, lengths), levels, "int64")
    if dims[:1] == (-1,):
        return Ragged(dtype, dims[1:])
    return Fixed(dtype, dims, None if -1 in dims else default)


def _default(dtype: np.dtype[Any]) -> Any:
    """What TFDS gives for an optional value that is absent."""
    if dtype.kind in "Ob":
        return b"" if dtype.hasobject else False
    return np.iinfo(dtype).min if dtype.kind in "iu" else np.finfo(dtype).min


def _each(leaf: Leaf, key: str, item: Spec, shape: Dims) -> Spec:
    """Decodes each string under `key` as `item`."""
    stored = _values_key(key, leaf.lengths)
    own_key = None if stored == leaf.name else stored
    if not leaf.lengths and leaf.encoding != "zlib":
        return item._replace(key=own_key)
    lengths = leaf.lengths if known_sizes(shape) is not None else (-1,) * len(leaf.lengths)
    return Encoded(_listed(key, BYTES, lengths, ()), item, shape, zlib=leaf.encoding == "zlib", key=own_key)


def _image(leaf: Leaf, dtype: np.dtype[Any]) -> Spec:
    if len(leaf.shape) != 3:
        # The frames of a GIF stay encoded.
        return _listed(leaf.name, BYTES, leaf.lengths, ())
    size = None if -1 in leaf.shape[:2] else leaf.shape[:2]
    channels = leaf.shape[2] if leaf.shape[2] > 0 else 3
    shape = (*(size or (-1, -1)), channels)
    return _each(leaf, leaf.name, Image(size, channels) if dtype == np.uint8 else DeepPng(dtype, shape), shape)
