"""A tf.data.Dataset of a Python iterator, with no copy and as little Python per element as can be.

`from_generator` checks and converts each element in Python, which costs more than reading a batch does.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import _private
from ._call import call
from ._components import Array, component_specs, components, rebuilt
from ._private import tf


def feed(make_iterator: Callable[..., Iterator[Any]], element_spec: Any, args: Sequence[Any] = ()) -> tf.data.Dataset:
    """A dataset of the elements of `make_iterator(*args)`, which is called for each pass and closed after it.

    Args:
        make_iterator: Yields structures like `element_spec`, of tfrush's kinds of column.
        element_spec: Any structure of TensorSpec, RaggedTensorSpec and SparseTensorSpec.
        args: Tensors, which `make_iterator` gets as flat lists.
    """
    leaves, flatten = tf.nest.flatten(element_spec), _flattener(element_spec)
    specs = [component for leaf in leaves for component in component_specs(leaf)]
    passes: dict[int, Iterator[Any]] = {}
    tokens = itertools.count()

    def begin(*values: list[Any]) -> list[Array]:
        passes[token := next(tokens)] = make_iterator(*values)
        return [np.array(token, np.int64)]

    def pull(token: list[int]) -> list[Array] | None:
        element = next(passes[token[0]], None)
        return None if element is None else flatten(element)

    def end(token: list[int]) -> list[Array]:
        getattr(passes.pop(token[0], None), "close", lambda: None)()
        return [np.array(token[0], np.int64)]

    def element(token: Any) -> Any:
        tensors = call(pull, [token], [spec.dtype for spec in specs])
        for tensor, spec in zip(tensors, specs, strict=True):
            tensor.set_shape(spec.shape)
        remaining = iter(tensors)
        return tf.nest.pack_sequence_as(element_spec, [rebuilt(leaf, remaining) for leaf in leaves])

    return _private.Generated(
        lambda: call(begin, args, [tf.int64])[0], element, lambda token: call(end, [token], [tf.int64])[0], element_spec
    )


def direct(dataset: Any) -> Any:
    """The same dataset, but an eager loop over it gets no prefetch thread, which would only compete for the GIL.

    As an option of `dataset` itself, that would pass on to every pipeline that is made from it.
    """
    options = tf.data.Options()
    options.autotune.enabled = options.experimental_optimization.inject_prefetch = False
    unprefetched = dataset.with_options(options)
    return _private.iterated_as(dataset, lambda: unprefetched if tf.executing_eagerly() else dataset)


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
