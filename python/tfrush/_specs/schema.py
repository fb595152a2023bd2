"""Checks the `features` of a call, and turns them into the core's schema."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._native import parsing
from .base import Spec
from .images import Image, RandomCrop
from .layouts import columns_of, encoded, output_dtype
from .steps import Steps
from .tf_io import FixedLenSequenceFeature, as_spec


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


def compile_schema(specs: Mapping[str, Spec], *, batched: bool, real_rows: str | None) -> parsing.Schema:
    """The schema whose elements are dicts of `output_names(specs)`, followed by the bool column `real_rows`."""
    columns, outputs = compile_columns(specs.items())
    if real_rows is not None:
        outputs.append((real_rows, np.dtype(bool)))
    _check_distinct([name for name, _ in outputs])
    return parsing.Schema(columns, outputs, batched, real_rows is not None)


def compile_columns(specs: Iterable[tuple[str, Spec]]) -> tuple[list[parsing.Column], list[tuple[Any, np.dtype[Any]]]]:
    """The decoder of each column, and its name and dtype."""
    columns: list[parsing.Column] = []
    outputs: list[tuple[Any, np.dtype[Any]]] = []
    views: collections.Counter[bytes] = collections.Counter()
    for name, spec in specs:
        key = encoded(name if spec.key is None else spec.key)
        columns += columns_of(name, key, spec, views[key])
        outputs += [(name, output_dtype(spec)), *spec._companions().items()]
        # An image and its mask are cropped alike; a second random view of one image is not.
        step = spec.spec if isinstance(spec, Steps) else spec
        views[key] += isinstance(step, Image) and (step.flip or isinstance(step.crop, RandomCrop))
    return columns, outputs


def _check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        ((name, _),) = collections.Counter(names).most_common(1)
        raise ValueError(f"two columns are named {name!r}: give each feature, mask, window and pad_remainder its own")
