"""A tf.data.Dataset of a Python iterator, with no copy and as little Python per element as can be.

`from_generator` checks and converts each element in Python, which costs more than reading a batch does. Here it only
opens and closes the iterator, and a bare `numpy_function` pulls the elements. That call still costs as much as
thousands of small records, so small elements cross in groups and are taken apart inside TensorFlow.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._extras import needs
from ._components import Array, component_specs, components, rebuilt
from ._grouping import FLUSH, Grouping

with needs("tf"):
    import tensorflow as tf

_MORE, _NO_MORE = np.array(True), np.array(False)


def feed(
    make_iterator: Callable[..., Iterator[Any]],
    element_spec: Any,
    args: Sequence[Any] = (),
    grouped: bool = False,
    batched: bool = True,
) -> tf.data.Dataset:
    """A dataset of the elements of `make_iterator(*args)`, which is called for each pass and closed after it.

    Args:
        make_iterator: Yields structures like `element_spec`, of tfrush's kinds of column.
        element_spec: Any structure of TensorSpec, RaggedTensorSpec and SparseTensorSpec.
        args: Tensors, which `make_iterator` gets as numpy values.
        grouped: The elements are small, so that copying them costs less than a call for each.
        batched: An unknown first axis is a batch's, which seldom changes.
    """
    leaves = tf.nest.flatten(element_spec)
    specs = [component for leaf in leaves for component in component_specs(leaf)]
    flatten, grouping = _flattener(element_spec), Grouping(leaves, batched) if grouped else None
    dtypes = grouping.dtypes if grouping else [spec.dtype for spec in specs]
    end = [_NO_MORE, *(np.empty(0, dtype.as_numpy_dtype) for dtype in dtypes)]
    passes: dict[int, Iterator[list[Array]]] = {}
    tokens = itertools.count()

    def one_pass(*values: Any) -> Iterator[int]:
        token, source = next(tokens), make_iterator(*values)
        if grouping:
            passes[token] = grouping.groups(element if element is FLUSH else flatten(element) for element in source)
        else:
            passes[token] = (flatten(element) for element in source if element is not FLUSH)
        try:
            yield token
        finally:
            del passes[token]
            getattr(source, "close", lambda: None)()

    def pull(token: Any) -> list[Array]:
        arrays = next(passes[int(token)], None)
        return end if arrays is None else [_MORE, *arrays]

    def call(token: Any) -> tuple[Any, ...]:
        more, *tensors = tf.numpy_function(pull, [token], [tf.bool, *dtypes])
        more.set_shape([])
        return more, *tensors

    def typed(*tensors: Any) -> Any:
        for tensor, spec in zip(tensors, specs, strict=True):
            tensor.set_shape(spec.shape)
        remaining = iter(tensors)
        return tf.nest.pack_sequence_as(element_spec, [rebuilt(leaf, remaining) for leaf in leaves])

    dataset = tf.data.Dataset.from_generator(
        one_pass, args=tuple(args) or None, output_signature=tf.TensorSpec([], tf.int64)
    )
    dataset = dataset.flat_map(
        lambda token: tf.data.Dataset.from_tensors(token).repeat().map(call).take_while(lambda more, *_: more)
    )
    if grouping is None:
        return dataset.map(lambda _, *tensors: typed(*tensors))
    dataset = dataset.flat_map(lambda _, *tensors: tf.data.Dataset.from_tensor_slices(tensors))
    return dataset.map(lambda *tensors: typed(*grouping.restored(tensors)))


def _flattener(spec: Any) -> Callable[[Any], list[Array]]:
    """A function from an element to its arrays, in `tf.nest`'s order. `tf.nest` would take a list of arrays apart."""
    if isinstance(spec, tf.TypeSpec):
        return lambda column: list(components(spec, column))
    keys = sorted(spec) if isinstance(spec, dict) else range(len(spec))
    if all(isinstance(spec[key], tf.TensorSpec) for key in keys):
        return lambda element: [
            column if type(column := element[key]) is np.ndarray else components(spec[key], column)[0] for key in keys
        ]
    parts = [(key, _flattener(spec[key])) for key in keys]
    return lambda element: [array for key, part in parts for array in part(element[key])]
