"""Each spec in the terms of the core."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._native.parsing import Column, Layout
from . import arguments
from .arguments import BYTES, Shape
from .base import Key, Spec
from .encoded import DeepPng, Encoded
from .features import Fixed, Padded, Ragged, Raw, Tensor
from .images import CenterCrop, Image, RandomCrop
from .steps import Steps
from .tf_io import FixedLenSequenceFeature, RaggedFeature, SparseFeature, VarLenFeature


def encoded(key: Key) -> bytes:
    """A name as it is stored. One that is not UTF-8 comes as bytes, or with surrogates as file names do."""
    return key if isinstance(key, bytes) else key.encode(errors="surrogateescape")


def label(name: Key) -> str:
    """A name as errors show it."""
    return encoded(name).decode(errors="backslashreplace")


def output_dtype(spec: Spec) -> np.dtype[Any]:
    """The dtype of a column's values."""
    return spec.dtype if spec.dtype.isnative or spec.dtype.names else spec.dtype.newbyteorder("=")


def columns_of(name: str, key: bytes, spec: Spec, view: int) -> list[Column]:
    """The decoders of a feature and of its mask or window. Images of one `view` get the same random crop."""
    if not isinstance(spec, Steps):
        return [Column.feature(label(name), key, layout) for layout in _layouts(spec, view)]
    match step := spec.spec:
        case FixedLenSequenceFeature():
            fill = _fill(step.default_value, step.dtype)
            return [Column.padded_steps(label(name), key, _type(step), step.shape, fill, not step.allow_missing)]
        case VarLenFeature():
            return [Column.sparse_steps(label(name), key, _type(step))]
    return [Column.steps(label(name), key, layout) for layout in _layouts(step, view)]


def _layouts(spec: Spec, view: int) -> list[Layout]:
    match spec:
        case Image():
            options = _image_options(spec)
            return [
                Layout.image(options, view, spec.stack),
                *(Layout.windows(options, view) for _ in spec._companions()),
            ]
        case Padded():
            padding = (_type(spec), (), _fill(spec.fill, spec.dtype), spec.length, spec.multiple_of, spec.truncate)
            return [Layout.padded(*padding, False), *(Layout.padded(*padding, True) for _ in spec._companions())]
        case Encoded():
            return [Layout.encoded(_layout(spec.strings), _layouts(spec.item, view)[0], spec.zlib)]
    return [_layout(spec)]


def _layout(spec: Spec) -> Layout:
    match spec:
        case Fixed():
            row = spec._default_row()
            default = None if row is None else list(row.flat) if spec.dtype == BYTES else [row.tobytes()]
            return Layout.fixed(_type(spec), _shape(spec.shape), default, spec.stack)
        case Raw():
            dtype = output_dtype(spec)
            unit = 4 if dtype.kind == "U" else dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
            swap = 1 if dtype == spec.dtype else unit
            return Layout.raw(str(dtype), dtype.itemsize, swap, _shape(spec.shape), spec.stack)
        case Tensor():
            return Layout.tensor(_type(spec), spec.shape, spec.stack)
        case DeepPng(shape=(height, width, channels)):
            return Layout.deep_png(spec.dtype.kind == "f", None if height < 0 else (height, width), channels)
        case Ragged():
            return Layout.ragged(_type(spec), [("UniformRowLength", size) for size in spec.shape])
        case RaggedFeature():
            partitions = [(kind, by if isinstance(by, int) else encoded(by)) for kind, by in spec.partitions]
            return Layout.ragged(_type(spec), partitions)
        case FixedLenSequenceFeature():
            return Layout.padded(_type(spec), spec.shape, _fill(spec.default_value, spec.dtype), None, 1, False, False)
        case VarLenFeature():
            return Layout.var_len(_type(spec))
        case SparseFeature():
            axes = list(zip(map(encoded, spec.index_key), spec.size, strict=True))
            return Layout.sparse(_type(spec), axes, spec.already_sorted)
    raise TypeError(f"{spec!r} is not one of tfrush's specs")


def _image_options(spec: Image) -> dict[str, Any]:
    return {
        **{name: getattr(spec, name) for name in ("size", "channels", "flip", "antialias", "scale", "channels_first")},
        "center": spec.crop.fraction if isinstance(spec.crop, CenterCrop) else None,
        "random": (spec.crop.area, spec.crop.aspect) if isinstance(spec.crop, RandomCrop) else None,
        "dtype": spec.dtype.name,
        "mean": np.broadcast_to(spec.mean, spec.channels).tolist(),
        "std": np.broadcast_to(spec.std, spec.channels).tolist(),
    }


def _type(spec: Spec) -> str:
    return "bytes" if spec.dtype == BYTES else spec.dtype.name


def _shape(shape: Shape) -> bytes | list[int | bytes]:
    if isinstance(shape, tuple):
        return [dim if isinstance(dim, int) else encoded(dim) for dim in shape]
    return encoded(shape)


def _fill(value: Any, dtype: np.dtype[Any]) -> bytes:
    if dtype == BYTES:
        return value or b""
    return arguments.values_of(0 if value is None else value, dtype, "fill").tobytes()
