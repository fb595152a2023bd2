"""A tf.data.Dataset of a Python iterator, with no copy and as little Python per element as can be.

`from_generator` checks and converts each element in Python, which costs more than reading a batch does. Here it only
opens and closes the iterator, and a bare `numpy_function` pulls the elements. That call still costs as much as
thousands of small records, so small elements cross in groups and are taken apart inside TensorFlow.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._extras import needs
from ._components import Array, component_specs, components, rebuilt

with needs("tf"):
    import tensorflow as tf

#: Yielded between elements, it keeps the next one from being asked for before TensorFlow needs it.
FLUSH: Any = object()

_GROUP_BYTES = 2 << 20
#: A slow iterator's elements are not held back for longer than this.
_GROUP_SECONDS = 0.004
_MORE, _NO_MORE = np.array(True), np.array(False)


def feed(
    make_iterator: Callable[..., Iterator[Any]], element_spec: Any, args: Sequence[Any] = (), grouped: bool = False
) -> tf.data.Dataset:
    """A dataset of the elements of `make_iterator(*args)`, which is called for each pass and closed after it.

    Args:
        make_iterator: Yields structures like `element_spec`, of tfrush's kinds of column.
        element_spec: Any structure of TensorSpec, RaggedTensorSpec and SparseTensorSpec.
        args: Tensors, which `make_iterator` gets as numpy values.
        grouped: The elements are small, so that copying them costs less than a call for each.
    """
    leaves = tf.nest.flatten(element_spec)
    specs = [component for leaf in leaves for component in component_specs(leaf)]
    flatten, grouping = _flattener(element_spec), _Grouping(specs) if grouped else None
    sent = grouping.specs if grouping else specs
    end = [_NO_MORE, *(np.empty(0, spec.dtype.as_numpy_dtype) for spec in sent)]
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
        more, *tensors = tf.numpy_function(pull, [token], [tf.bool, *(spec.dtype for spec in sent)])
        more.set_shape([])
        return more, *tensors

    def typed(*tensors: Any) -> Any:
        for tensor, spec in zip(tensors, specs, strict=True):
            tensor.set_shape(spec.shape)
        remaining = iter(tensors)
        return tf.nest.pack_sequence_as(element_spec, [rebuilt(leaf, remaining) for leaf in leaves])

    dataset = tf.data.Dataset.from_generator(one_pass, tf.int64, [], args=tuple(args) or None)
    dataset = dataset.flat_map(lambda token: tf.data.Dataset.from_tensors(token).repeat().map(call).take_while(lambda more, *_: more))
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


class _Grouping:
    """Stacks elements' arrays. A loose array, whose shape varies, is sent flat and padded, with its shape beside it."""

    def __init__(self, specs: Sequence[Any]) -> None:
        ranked = all(spec.shape.rank is not None for spec in specs)
        # An unknown first axis that all arrays have is the batch's, which changes only at an epoch's end.
        batch_axis = ranked and len(specs) > 0 and all(spec.shape.rank and spec.shape[1:].is_fully_defined() for spec in specs)
        self._trusts_batch_axis = batch_axis
        self._loose = [not spec.shape.is_fully_defined() for spec in specs]
        shapes = [tf.TensorSpec(None, tf.int64) for loose in self._loose if loose]
        self.specs = [*specs, *shapes]

    def groups(self, elements: Iterator[Any]) -> Iterator[list[Array]]:
        group: list[list[Array]] = []
        while True:
            size, deadline = 0, time.perf_counter() + _GROUP_SECONDS
            try:
                for arrays in elements:
                    if arrays is FLUSH:
                        break
                    group.append(arrays)
                    size += sum([array.nbytes for array in arrays])
                    if size > _GROUP_BYTES or time.perf_counter() > deadline:
                        break
                else:
                    break
            except Exception:
                if group:
                    yield self._stacked(group)
                raise
            if group:
                yield self._stacked(group)
                group = []
        if group:
            yield self._stacked(group)

    def _stacked(self, group: list[list[Array]]) -> list[Array]:
        stacks, shapes = [], []
        for arrays, loose in zip(zip(*group, strict=True), self._loose, strict=True):
            if loose:
                shapes.append(np.array([array.shape for array in arrays], np.int64).reshape(len(arrays), -1))
            if len(arrays) == 1:
                stacks.append(arrays[0].reshape(1, -1) if loose else arrays[0][None])
                continue
            stack = np.zeros((len(arrays), max(array.size for array in arrays)), arrays[0].dtype)
            if stack.dtype.hasobject:
                stack.fill(b"")
            for row, array in zip(stack, arrays, strict=True):
                row[: array.size] = array.ravel()
            stacks.append(stack if loose else stack.reshape(len(arrays), *arrays[0].shape))
        return stacks + shapes

    def restored(self, tensors: Sequence[Any]) -> list[Any]:
        shapes = iter(tensors[len(self._loose) :])
        restored = []
        for tensor, loose in zip(tensors, self._loose, strict=False):
            if loose:
                shape = next(shapes)
                tensor = tf.reshape(tensor[: tf.reduce_prod(shape)], shape)
            restored.append(tensor)
        return restored
