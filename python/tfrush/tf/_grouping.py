"""Stacking small elements, so that many cross into TensorFlow in one call."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._extras import needs
from ._components import Array, component_specs

with needs("tf"):
    import tensorflow as tf

#: Yielded between elements, it keeps the next one from being asked for before TensorFlow needs it.
FLUSH: Any = object()

_GROUP_BYTES = 2 << 20
#: A slow iterator's elements are not held back for longer than this.
_GROUP_SECONDS = 0.005


def _is_steady(leaf: Any) -> bool:
    """Whether at most its first axis is unknown: that of a batch, which changes only at an epoch's end."""
    return (
        isinstance(leaf, tf.TensorSpec)
        and leaf.shape.rank is not None
        and (leaf.shape.rank == 0 or leaf.shape[1:].is_fully_defined())
    )


class Grouping:
    """A steady array is stacked as it is. A loose one is sent flat and padded, with its shape beside it."""

    def __init__(self, leaves: Sequence[Any], batched: bool) -> None:
        steady = [_is_steady(leaf) and (batched or leaf.shape.is_fully_defined()) for leaf in leaves]
        self._loose = [not fixed for leaf, fixed in zip(leaves, steady, strict=True) for _ in component_specs(leaf)]
        self._steady = [at for at, loose in enumerate(self._loose) if not loose]
        self.dtypes = [spec.dtype for leaf in leaves for spec in component_specs(leaf)] + [tf.int64] * sum(self._loose)

    def groups(self, elements: Iterator[Any]) -> Iterator[list[Array]]:
        """`elements` gives lists of arrays, or FLUSH."""
        group: list[list[Array]] = []
        shapes, size, deadline = None, 0, 0.0
        try:
            for arrays in elements:
                own = None if arrays is FLUSH else [arrays[at].shape for at in self._steady]
                if group and own != shapes:
                    yield self._stacked(group)
                if arrays is FLUSH:
                    continue
                if not group:
                    shapes, size, deadline = own, 0, time.perf_counter() + _GROUP_SECONDS
                group.append(arrays)
                size += sum([array.nbytes for array in arrays])
                if size > _GROUP_BYTES or time.perf_counter() > deadline:
                    yield self._stacked(group)
        except Exception:
            # The elements before a fault come first.
            if group:
                yield self._stacked(group)
            raise
        if group:
            yield self._stacked(group)

    def _stacked(self, group: list[list[Array]]) -> list[Array]:
        """Empties `group`."""
        columns, stacks, shapes = list(zip(*group, strict=True)), [], []
        group.clear()
        for arrays, loose in zip(columns, self._loose, strict=True):
            if loose:
                shapes.append(np.array([array.shape for array in arrays], np.int64))
            if len(arrays) == 1:
                stacks.append(arrays[0].reshape(1, -1) if loose else arrays[0][None])
            elif loose:
                stack = _aligned((len(arrays), max(array.size for array in arrays)), arrays[0].dtype)
                for row, array in zip(stack, arrays, strict=True):
                    row[: array.size] = array.ravel()
                stacks.append(stack)
            else:
                stack = _aligned((len(arrays), *arrays[0].shape), arrays[0].dtype)
                if stack.ndim == 1:
                    stack[:] = [array[()] for array in arrays]
                else:
                    np.concatenate(arrays, out=stack.reshape(len(arrays) * len(arrays[0]), *stack.shape[2:]))
                stacks.append(stack)
        return stacks + shapes

    def restored(self, tensors: Sequence[Any]) -> list[Any]:
        """One element's tensors, from its slices of a group's."""
        shapes = iter(tensors[len(self._loose) :])
        restored = []
        for tensor, loose in zip(tensors, self._loose, strict=False):
            if loose:
                shape = next(shapes)
                tensor = tf.reshape(tensor[: tf.reduce_prod(shape)], shape)
            restored.append(tensor)
        return restored


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An array that TensorFlow takes without another copy."""
    if dtype.hasobject:
        strings = np.empty(shape, dtype)
        strings.fill(b"")
        return strings
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.empty(size + 63, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
