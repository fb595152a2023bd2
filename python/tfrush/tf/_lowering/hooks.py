"""Wraps the functions through which TensorFlow runs a dataset, or sends its graph elsewhere.

A dataset that is about to run is lowered, if the program or any part of the dataset has asked for that. A dataset whose
graph is about to be sharded, saved or sent gets TensorFlow's own ops back. All other datasets pass as they are.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from tensorflow.python.data.experimental.ops import data_service_ops, distribute
from tensorflow.python.data.ops import dataset_ops, iterator_ops, multi_device_iterator_ops
from tensorflow.python.data.util import traverse
from tensorflow.python.distribute import input_lib

from . import private
from .dataset import Lowered, for_a_loop, lowered, restored
from .objects import Objects, draws_on
from .private import tf

#: The owner and the name of each function, and its parameter that takes the dataset.
_RUNNING = (
    (iterator_ops.Iterator, "make_initializer", "dataset"),
    (multi_device_iterator_ops.OwnedMultiDeviceIterator, "__init__", "dataset"),
    (multi_device_iterator_ops.MultiDeviceIterator, "__init__", "dataset"),
    (dataset_ops.DatasetV1, "_make_one_shot_iterator", "self"),
    (dataset_ops.DatasetV1, "_make_initializable_iterator", "self"),
    (dataset_ops.DatasetV2, "reduce", "self"),
    (dataset_ops.DatasetV2, "get_single_element", "self"),
)
_READING_THE_GRAPH = (
    (distribute._AutoShardDataset, "__init__", "input_dataset"),
    (data_service_ops, "_register_dataset", "dataset"),
    (dataset_ops.DatasetV2, "_as_serialized_graph", "self"),
    (dataset_ops.DatasetV2, "snapshot", "self"),
    (dataset_ops.DatasetV2, "fingerprint", "self"),
    (dataset_ops.DatasetV2, "save", "self"),
)

_lowers_all = False


def install() -> None:
    """Has every `tf.data.Dataset` accelerated when it is iterated, fitted or distributed.

    It holds for the rest of the process, and for datasets that exist already. `python -m tfrush.tf SCRIPT` calls it
    before it runs the script.
    """
    global _lowers_all
    _lowers_all = True
    add_hooks()


@functools.cache
def add_hooks() -> None:
    """Wraps TensorFlow's functions, once. A version that tfrush does not know is left as it is."""
    _wrap(iterator_ops.OwnedIterator, "_create_iterator", "dataset", _for_a_loop)
    if not private.is_known_version():
        return
    for owner, name, parameter in _RUNNING:
        _wrap(owner, name, parameter, _for_running)
    for owner, name, parameter in _READING_THE_GRAPH:
        _wrap(owner, name, parameter, restored)
    _wrap(dataset_ops.DatasetSpec, "_to_components", "value", _as_argument)
    _wrap_distributing()
    # A one-shot iterator may then capture the op that tells apart the datasets of a graph's runs.
    traverse.OP_TYPES_ALLOWLIST.append("Timestamp")


def _for_running(dataset: tf.data.Dataset) -> tf.data.Dataset:
    if private.is_saving_a_model() or not (_lowers_all or Objects(dataset).is_wanted()):
        return dataset
    return lowered(dataset)


def _for_a_loop(dataset: tf.data.Dataset) -> tf.data.Dataset:
    dataset = _for_running(dataset)
    return for_a_loop(dataset) if isinstance(dataset, Lowered) else dataset


def _as_argument(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """A `tf.function` sees only the variant of a dataset that it is given, so that is lowered on the way in."""
    return _for_running(dataset) if tf.executing_eagerly() else dataset


def _wrap(owner: object, name: str, parameter: str, replace: Callable[[tf.data.Dataset], tf.data.Dataset]) -> None:
    """Has a function work on `replace(dataset)` in the place of the dataset that it gets as `parameter`."""
    function = getattr(owner, name)
    place = list(inspect.signature(function).parameters).index(parameter)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if place < len(args) and isinstance(args[place], tf.data.Dataset):
            args = (*args[:place], replace(args[place]), *args[place + 1 :])
        elif isinstance(kwargs.get(parameter), tf.data.Dataset):
            kwargs[parameter] = replace(kwargs[parameter])
        return function(*args, **kwargs)

    setattr(owner, name, tf.autograph.experimental.do_not_convert(wrapper))


def _wrap_distributing() -> None:
    """A strategy splits and shards TensorFlow's own graph. Each worker then lowers its part."""
    make_parts = input_lib.DistributedDataset._create_cloned_datasets_from_dataset

    @functools.wraps(make_parts)
    def wrapper(self: Any, dataset: tf.data.Dataset, *args: Any, **kwargs: Any) -> None:
        original = restored(dataset)
        make_parts(self, original, *args, **kwargs)
        for part in self._cloned_datasets:
            if part is not original:
                draws_on(part, [original])

    input_lib.DistributedDataset._create_cloned_datasets_from_dataset = wrapper
