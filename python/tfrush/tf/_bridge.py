"""Datasets as tf.data takes them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._dataset import Dataset
from .._dataset.streams import NOTHING
from .._errors import Error
from .._extras import needs
from ._components import components, rebuilt
from ._element_spec import element_spec
from ._feed import feed
from ._grouping import FLUSH

with needs("tf"):
    import tensorflow as tf

#: Copying an element this small costs a fraction of a call from TensorFlow into Python.
_SMALL_BYTES = 128 << 10
#: What a row of unknown size is taken to have.
_USUAL_ROW_BYTES = 2 << 10


def dataset(ds: Dataset, cardinality: bool = True) -> tf.data.Dataset:
    """`ds` as a `tf.data.Dataset`, with static shapes and with ragged and sparse tensors.

    Each pass over it is one iteration of `ds`, and advances `ds.epoch`. If `ds` has a `map`, that function is tried on
    a few elements here, to find its types.

    Args:
        ds: A tfrush Dataset.
        cardinality: Publish the length, so that `model.fit` needs no `steps_per_epoch`. False spares the index.
    """
    spec, length = element_spec(_checked(ds)), None
    if cardinality:
        # Damage is raised by the pass that meets it, after the batches before it.
        with contextlib.suppress(TypeError, Error):
            length = len(ds)
    step = ds._step

    def elements() -> Iterator[Any]:
        if length is not None and ds._step != step:
            raise ValueError(
                f"this tf.data.Dataset has the length of an epoch that starts at step {step}, and the next starts at "
                f"step {ds._step}: call tfrush.tf.dataset(ds) again"
            )
        with iter(ds) as iterator:
            while (item := iterator._pull()) is not None:
                if ends_epoch := item[3]:
                    yield FLUSH
                if (element := iterator._accept(item)) is not NOTHING:
                    yield element
                if ends_epoch:
                    yield FLUSH

    rows = ds._options.batch_size
    result = feed(elements, spec, grouped=_usual_bytes(spec, rows) <= _SMALL_BYTES, batched=rows is not None)
    if ds._options.epochs is None and cardinality:
        length = tf.data.INFINITE_CARDINALITY
    return result if length is None else result.apply(tf.data.experimental.assert_cardinality(length))


def generator(ds: Dataset) -> tuple[Callable[[], Iterator[Any]], Any]:
    """`(generator, output_signature)` for `tf.data.Dataset.from_generator`. `dataset` is faster."""
    spec = element_spec(_checked(ds))

    def elements() -> Iterator[Any]:
        with iter(ds) as iterator:
            for element in iterator:
                yield _as_values(spec, element)

    return elements, spec


def _checked(ds: Dataset) -> Dataset:
    if not isinstance(ds, Dataset):
        raise TypeError(f"expected a Dataset from tfrush.read, records or mix, not {type(ds).__name__}")
    return ds


def _usual_bytes(spec: Any, rows: int | None) -> int:
    total = 0
    for leaf in tf.nest.flatten(spec):
        values = (leaf.shape[1:] if rows and leaf.shape.rank else leaf.shape).num_elements()
        total += _USUAL_ROW_BYTES if values is None else values * (32 if leaf.dtype == tf.string else leaf.dtype.size)
    return total * (rows or 1)


def _as_values(spec: Any, element: Any) -> Any:
    """The element in the forms that `from_generator` takes, in graph mode too."""
    if isinstance(spec, Mapping):
        return {key: _as_values(spec[key], element[key]) for key in spec}
    if isinstance(spec, tuple):
        parts = [_as_values(*pair) for pair in zip(spec, element, strict=True)]
        return type(spec)(*parts) if hasattr(spec, "_fields") else tuple(parts)
    arrays = components(spec, element)
    return arrays[0] if isinstance(spec, tf.TensorSpec) else rebuilt(spec, iter(arrays))
