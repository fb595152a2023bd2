"""The static TensorFlow type of every column."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from .. import _specs
from .._arrays import RaggedArray
from .._extras import needs
from .._specs.layouts import output_dtype

with needs("tf"):
    import tensorflow as tf

_Dims = tuple[int | None, ...]


@dataclasses.dataclass(frozen=True)
class _Form:
    """The type of a batch, less its batch axis."""

    dtype: np.dtype[Any]
    dims: _Dims | None
    # How many of the leading `dims` are ragged.
    ragged: int = 0
    splits: Any = np.int64
    sparse: bool = False
    # A list of arrays, which one record alone does not need to make ragged.
    listed: bool = False


def signature(
    specs: Mapping[str, _specs.Spec],
    *,
    batched: bool,
    batch_size: int | None,
    real_rows: str | None,
    peek: Callable[[], Mapping[str, Any] | None] | None = None,
) -> dict[str, tf.TypeSpec]:
    """The TensorSpec, RaggedTensorSpec or SparseTensorSpec of every output. `batch_size` None is an unknown axis.

    A list of arrays becomes a ragged tensor, which needs a rank. Where the spec gives none (a shape in one feature,
    `Tensor` without a shape), `peek` is called, once, for an element that shows it. Without one, only the arrays' first
    axis is ragged. A list of scalars is a dense tensor.
    """
    element = functools.cache(peek or (lambda: None))
    forms: dict[str, _Form] = {}
    for name, spec in specs.items():
        step = spec.spec if isinstance(spec, _specs.Steps) else spec
        own = {name: _form(step)} | {added: _companion(step, dtype) for added, dtype in spec._companions().items()}
        if own[name].listed and own[name].dims is None and (batched or step is not spec):
            rank = _rank((element() or {}).get(name))
            if rank is not None:
                own[name] = dataclasses.replace(own[name], dims=(None,) * rank, ragged=rank)
        forms |= own if step is spec else {output: _over_steps(step, form) for output, form in own.items()}
    if real_rows is not None:
        forms[real_rows] = _Form(np.dtype(bool), ())
    return {name: _type_spec(name, form, batched, batch_size) for name, form in forms.items()}


def _form(spec: _specs.Spec) -> _Form:
    dtype = output_dtype(spec)
    match spec:
        case _specs.Fixed() | _specs.Raw() | _specs.Tensor():
            return _dense(dtype, spec.shape if isinstance(spec.shape, tuple) else None, spec.stack)
        case _specs.DeepPng():
            return _dense(dtype, spec.shape, stack=False)
        case _specs.Image():
            return _dense(dtype, spec._shape(), spec.stack)
        case _specs.Encoded():
            outer, item = _form(spec.strings), _dense(dtype, spec.shape, stack=False)
            ragged = len(outer.dims) + item.ragged if outer.dims and item.listed else outer.ragged
            return _Form(dtype, (*outer.dims, *_dims(spec.shape)), ragged) if outer.dims else item
        case _specs.Ragged():
            return _Form(dtype, (None, *spec.shape), ragged=1)
        case _specs.RaggedFeature():
            form = _dense(dtype, [-1, *(by for _, by in spec.partitions)], stack=False)
            return dataclasses.replace(form, splits=spec.row_splits_dtype, listed=False)
        case _specs.Padded():
            return _Form(dtype, (spec.length,))
        case _specs.FixedLenSequenceFeature():
            return _Form(dtype, (None, *spec.shape))
        case _specs.VarLenFeature():
            return _Form(dtype, (None,), sparse=True)
        case _specs.SparseFeature():
            return _Form(dtype, _dims(spec.size), sparse=True)
    raise TypeError(f"{spec!r} is not one of tfrush's specs")


def _dims(shape: Iterable[Any]) -> _Dims:
    return tuple(dim if isinstance(dim, int) and dim >= 0 else None for dim in shape)


def _dense(dtype: np.dtype[Any], shape: Iterable[Any] | None, stack: bool) -> _Form:
    dims = None if shape is None else _dims(shape)
    if stack or (dims is not None and None not in dims):
        return _Form(dtype, dims)
    return _Form(dtype, dims, ragged=1 if dims is None else len(dims) - dims[::-1].index(None), listed=True)


def _companion(spec: _specs.Spec, dtype: np.dtype[Any]) -> _Form:
    return _Form(dtype, (spec.length,) if isinstance(spec, _specs.Padded) else (7,))


def _over_steps(step: _specs.Spec, form: _Form) -> _Form:
    if isinstance(step, _specs.FixedLenSequenceFeature):
        return form
    dims = None if form.dims is None else (None, *form.dims)
    return dataclasses.replace(form, dims=dims, ragged=0 if form.sparse else form.ragged + 1, listed=False)


def _rank(column: Any) -> int | None:
    arrays = column.values if isinstance(column, RaggedArray) else column
    return int(np.ndim(arrays[0])) if arrays else None


def _type_spec(name: str, form: _Form, batched: bool, batch_size: int | None) -> tf.TypeSpec:
    try:
        dtype = tf.string if form.dtype.hasobject else tf.as_dtype(form.dtype)
    except TypeError:
        raise TypeError(f"feature {name!r}: TensorFlow has no type for {form.dtype}") from None
    dims, ragged = form.dims, form.ragged if batched else 0 if form.listed else max(form.ragged - 1, 0)
    if dims is not None and batched:
        dims = (batch_size, *dims)
    if form.sparse:
        return tf.SparseTensorSpec(dims, dtype)
    if not ragged:
        return tf.TensorSpec(dims, dtype)
    if dims is not None:
        dims = (dims[0], *(None,) * ragged, *dims[1 + ragged :])
    return tf.RaggedTensorSpec(dims, dtype, ragged, tf.as_dtype(form.splits))
