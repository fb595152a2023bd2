"""Turns the `features` of a call into the core's schema."""

from __future__ import annotations

import collections
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._native import parsing
from . import arguments
from .arguments import BYTES, Shape
from .base import Key, Spec
from .features import Fixed, Padded, Ragged, Raw, Tensor
from .images import CenterCrop, Image, RandomCrop
from .steps import Steps
from .tf_io import FixedLenSequenceFeature, RaggedFeature, SparseFeature, VarLenFeature, as_spec


def normalize(features: Mapping[str, Any]) -> dict[str, Spec]:
    """Checks a mapping of output names to specs, and replaces those of `tf.io` with tfrush's own."""
    if not isinstance(features, Mapping):
        raise TypeError(f"features must map names to specs, as in {{'label': tfrush.Fixed('int64')}}, not {features!r}")
    if not features:
        raise ValueError("features is empty: name at least one, or leave it out to read them all")
    specs = {name: named_spec(name, given) for name, given in features.items()}
    for name, spec in specs.items():
        if isinstance(spec, FixedLenSequenceFeature) and not spec.allow_missing:
            raise ValueError(
                f"feature {name!r}: a FixedLenSequenceFeature needs allow_missing=True to read an Example's list; "
                "for a SequenceExample's feature list, wrap it in tfrush.Steps"
            )
    _check_distinct(output_names(specs))
    return specs


def named_spec(name: str, given: Any) -> Spec:
    """`as_spec`, with the feature's name in its errors."""
    if not isinstance(name, str | bytes):
        raise TypeError(f"a feature's name must be a str, not {name!r}")
    try:
        return as_spec(given)
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(f"feature {name!r}: {error}") from None


def output_names(specs: Mapping[str, Spec]) -> list[str]:
    """The columns of an element, in order: each feature, followed by its mask or window."""
    return [output for name, spec in specs.items() for output in (name, *spec._companions())]


def output_dtype(spec: Spec) -> np.dtype[Any]:
    """The dtype of a column's values."""
    return spec.dtype if spec.dtype.isnative or spec.dtype.names else spec.dtype.newbyteorder("=")


def compile_schema(specs: Mapping[str, Spec], *, batched: bool, real_rows: str | None) -> parsing.Schema:
    """The schema whose elements are dicts of `output_names(specs)`, followed by the bool column `real_rows`."""
    columns: list[parsing.Column] = []
    outputs: list[tuple[Any, np.dtype[Any]]] = []
    for name, spec in specs.items():
        columns.append(compile_column(name, spec))
        outputs += [(name, output_dtype(spec)), *spec._companions().items()]
    if real_rows is not None:
        outputs.append((real_rows, np.dtype(bool)))
    _check_distinct([name for name, _ in outputs])
    return parsing.Schema(columns, outputs, batched, real_rows is not None)


def compile_column(name: str, spec: Spec, *, lengths: bool = False) -> parsing.Column:
    """One feature's decoder. With `lengths`, padded steps are followed by a column of their counts."""
    key = encoded(name if spec.key is None else spec.key)
    label = encoded(name).decode(errors="backslashreplace")
    if not isinstance(spec, Steps):
        return parsing.Column(label, key, False, _layout(spec))
    step = spec.spec
    if isinstance(step, FixedLenSequenceFeature):
        fill = _fill(step.default_value, step.dtype)
        layout = parsing.Layout.padded_steps(_type(step), step.shape, fill, step.allow_missing, lengths)
        return parsing.Column(label, key, True, layout)
    return parsing.Column(label, key, True, _layout(step))


def encoded(key: Key) -> bytes:
    """A name as it is stored. One that is not UTF-8 comes as bytes, or with surrogates as file names do."""
    return key if isinstance(key, bytes) else key.encode(errors="surrogateescape")


def _check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        ((name, _),) = collections.Counter(names).most_common(1)
        raise ValueError(f"two columns are named {name!r}: give each feature, mask, window and pad_remainder its own")


def _layout(spec: Spec) -> parsing.Layout:
    match spec:
        case Fixed():
            row = spec._default_row()
            default = None if row is None else list(row.flat) if spec.dtype == BYTES else [row.tobytes()]
            return parsing.Layout.fixed(_type(spec), _shape(spec.shape), default, spec.stack)
        case Raw():
            dtype = spec.dtype
            unit = 4 if dtype.kind == "U" else dtype.itemsize // 2 if dtype.kind == "c" else dtype.itemsize
            swap = 1 if output_dtype(spec) == dtype else unit
            return parsing.Layout.raw(str(output_dtype(spec)), dtype.itemsize, swap, _shape(spec.shape), spec.stack)
        case Tensor():
            return parsing.Layout.tensor(_type(spec), spec.shape, spec.stack)
        case Image():
            return _image(spec)
        case Ragged():
            return parsing.Layout.ragged(_type(spec), [("UniformRowLength", size) for size in spec.shape])
        case RaggedFeature():
            partitions = [(kind, by if isinstance(by, int) else encoded(by)) for kind, by in spec.partitions]
            return parsing.Layout.ragged(_type(spec), partitions)
        case Padded():
            fill, masked = _fill(spec.fill, spec.dtype), spec.mask is not None
            return parsing.Layout.padded(_type(spec), (), fill, spec.length, spec.truncate, spec.multiple_of, masked)
        case FixedLenSequenceFeature():
            fill = _fill(spec.default_value, spec.dtype)
            return parsing.Layout.padded(_type(spec), spec.shape, fill, None, False, 1, False)
        case VarLenFeature():
            return parsing.Layout.var_len(_type(spec))
        case SparseFeature():
            keys = [encoded(key) for key in spec.index_key]
            return parsing.Layout.sparse(_type(spec), keys, spec.size, spec.already_sorted)
    raise TypeError(f"{spec!r} is not one of tfrush's specs")


def _image(spec: Image) -> parsing.Layout:
    mean, std = (np.broadcast_to(values, spec.channels).tolist() for values in (spec.mean, spec.std))
    return parsing.Layout.image(
        size=spec.size,
        channels=spec.channels,
        center=spec.crop.fraction if isinstance(spec.crop, CenterCrop) else None,
        random=(spec.crop.area, spec.crop.aspect) if isinstance(spec.crop, RandomCrop) else None,
        flip=spec.flip,
        antialias=spec.antialias,
        dtype=spec.dtype.name,
        scale=spec.scale,
        mean=mean,
        std=std,
        channels_first=spec.channels_first,
        window=spec.window is not None,
        stack=spec.stack,
    )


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
