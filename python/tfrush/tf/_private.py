"""Every use of a name that TensorFlow does not export."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from .._extras import needs

with needs("tf"):
    import tensorflow as tf
    from tensorflow.python.data.ops import debug_mode, iterator_ops, structured_function
    from tensorflow.python.data.util import nest, structure

# The versions whose private names and graphs are known.
OLDEST, NEWEST = (2, 16), (2, 22)

# These copy a dataset's graph to other processes, or rewrite it to give each worker its own files.
_GRAPH_READERS = ("tensorflow.python.distribute.input_", "tensorflow.python.data.experimental.ops.data_service_ops")

# Kept, since a script may put tfrush's class in its place.
TFRecordDataset = tf.data.TFRecordDataset

flatten = nest.flatten
flat_specs = structure.get_flat_tensor_specs
to_tensors = structure.to_tensor_list


class Facade(tf.data.Dataset):  # type: ignore[misc]
    """Shows TensorFlow another dataset, which is chosen only when its elements are needed."""

    def __init__(self, reference: Any) -> None:
        self._reference = reference
        self._graph_attr = reference._graph
        self._options_attr = reference._options_attr

    def _fastest(self) -> Any:
        raise NotImplementedError

    def _shown(self) -> Any:
        frame: FrameType | None = inspect.currentframe()
        while frame:
            if frame.f_globals.get("__name__", "").startswith(_GRAPH_READERS):
                return self._reference
            frame = frame.f_back
        return self._fastest()

    @property
    def _variant_tensor(self) -> Any:
        return self._shown()._variant_tensor

    def _inputs(self) -> list[Any]:
        return [self._shown()]

    def _as_serialized_graph(self, *args: Any, **kwargs: Any) -> Any:
        return self._reference._as_serialized_graph(*args, **kwargs)

    def _trackable_children(self, *args: Any, **kwargs: Any) -> Any:
        return self._reference._trackable_children(*args, **kwargs)


def _traced(function: Callable[..., Any], arguments: Any, results: Any = ()) -> Any:
    """A function of ours for tf.data, which each iterator takes as it is, with no milliseconds of optimising."""
    # tf.data runs a function with this attribute on one device. Its own rewrites then fail on a result of int32.
    has_ints = any(spec.dtype == tf.int32 for spec in flat_specs(results))
    attributes = {} if has_ints else {"experimental_ints_on_device": True}
    plain = tf.autograph.experimental.do_not_convert(function)
    return structured_function.StructuredFunctionWrapper(
        plain, "tfrush", input_structure=arguments, defun_kwargs=attributes
    )


class Generated(tf.data.Dataset):  # type: ignore[misc]
    """Each iterator calls `begin` once, and with its result `element` until that is out of range, and then `end`."""

    def __init__(
        self, begin: Callable[[], Any], element: Callable[[Any], Any], end: Callable[[Any], Any], element_spec: Any
    ) -> None:
        token = tf.TensorSpec(None, tf.int64)
        self._element_spec = element_spec
        self._traced = [_traced(begin, ()), _traced(lambda same: same, token), _traced(end, token)]
        self._traced.append(_traced(element, token, element_spec))
        *source, pull = (each.function for each in self._traced)
        functions = dict(zip(("init", "next", "finalize"), source, strict=True))
        arguments = {f"{name}_func": function for name, function in functions.items()}
        arguments |= {f"{name}_func_other_args": function.captured_inputs for name, function in functions.items()}
        tokens = tf.raw_ops.GeneratorDataset(**arguments, output_types=[token.dtype], output_shapes=[token.shape])
        # Only a map can run its function on the caller's thread, and handing it to another takes longer than it runs.
        inline = {"use_inter_op_parallelism": False, "preserve_cardinality": False, **self._flat_structure}
        super().__init__(tf.raw_ops.MapDataset(input_dataset=tokens, other_arguments=[], f=pull, **inline))

    def _inputs(self) -> list[Any]:
        return []

    def _functions(self) -> list[Any]:
        return self._traced

    @property
    def element_spec(self) -> Any:
        return self._element_spec


class _Retyped(tf.data.Dataset):  # type: ignore[misc]
    def __init__(self, source: Any, variant: Any, element_spec: Any, traced: Sequence[Any] = ()) -> None:
        self._source, self._element_spec, self._traced = source, element_spec, list(traced)
        super().__init__(variant)

    def _inputs(self) -> list[Any]:
        return [self._source]

    def _functions(self) -> list[Any]:
        return self._traced

    @property
    def element_spec(self) -> Any:
        return self._element_spec


class _IteratedAs(_Retyped):
    def __init__(self, dataset: Any, other: Callable[[], Any]) -> None:
        self._other = other
        super().__init__(dataset, dataset._variant_tensor, dataset.element_spec)

    def __iter__(self) -> Any:
        return iter(self._other())


def iterated_as(dataset: Any, other: Callable[[], Any]) -> Any:
    """`dataset` for every purpose, such as further steps, but a loop over it goes over what `other` returns."""
    return _IteratedAs(dataset, other)


class Iterator(iterator_ops.OwnedIterator):  # type: ignore[misc]
    """TensorFlow's iterator, which names the cure when it is to be saved."""

    def _serialize_to_tensors(self, *_: Any) -> Any:
        raise tf.errors.UnimplementedError(
            None,
            None,
            "an iterator of tfrush.tf.TFRecordDataset cannot be saved or restored by TensorFlow: "
            "use tf.data.TFRecordDataset for this pipeline, or tfrush.read, whose iterators have state_dict()",
        )

    _restore_from_tensors = _save = _restore = _serialize_to_tensors


def in_debug_mode() -> bool:
    """Whether `tf.data.experimental.enable_debug_mode` was called."""
    return bool(debug_mode.DEBUG_MODE)


def retyped(dataset: Any, element_spec: Any) -> Any:
    """A dataset of flat tensors as one of the elements that they encode."""
    return _Retyped(dataset, dataset._variant_tensor, element_spec)


def plainly_mapped(dataset: Any, function: Callable[..., Any]) -> Any:
    """`dataset.map(function)` for a function of ours with no result of int32, which starts faster."""
    traced = _traced(function, dataset.element_spec)
    variant = tf.raw_ops.MapDataset(**_arguments(dataset, traced, traced.output_structure), preserve_cardinality=True)
    return _Retyped(dataset, variant, traced.output_structure, [traced])


def flat_mapped(dataset: Any, function: Callable[..., Any]) -> Any:
    """`dataset.flat_map(function)` for a function of ours, which starts faster."""
    traced = _traced(function, dataset.element_spec)
    spec = traced.output_structure.element_spec
    return _Retyped(dataset, tf.raw_ops.FlatMapDataset(**_arguments(dataset, traced, spec)), spec, [traced])


def _arguments(dataset: Any, traced: Any, element_spec: Any) -> dict[str, Any]:
    return {
        "input_dataset": dataset._variant_tensor,
        "other_arguments": traced.function.captured_inputs,
        "f": traced.function,
        "output_types": structure.get_flat_tensor_types(element_spec),
        "output_shapes": structure.get_flat_tensor_shapes(element_spec),
    }


def map_function(mapped: Any) -> Any:
    """The concrete function, from flat tensors to flat tensors, of a dataset that `map` returned."""
    return mapped._map_func.function


def map_again(dataset: Any, mapped: Any, parallel: int | None, deterministic: bool | None) -> Any:
    """Maps the function of `mapped` over another dataset, without tracing it again."""
    function = map_function(mapped)
    if not tf.executing_eagerly():
        function.add_to_graph(tf.compat.v1.get_default_graph())
    arguments = {"input_dataset": dataset._variant_tensor, "other_arguments": function.captured_inputs, "f": function}
    arguments |= {"preserve_cardinality": True, **mapped._flat_structure}
    if parallel is None:
        variant = tf.raw_ops.MapDataset(**arguments)
    else:
        order = "default" if deterministic is None else str(bool(deterministic)).lower()
        variant = tf.raw_ops.ParallelMapDatasetV2(**arguments, num_parallel_calls=parallel, deterministic=order)
    return _Retyped(dataset, variant, mapped.element_spec)


def called_graph(op: Any, name: str) -> Any:
    """The body of a function that `op` names."""
    return op.graph._get_function(name).graph


def is_stateful(op: Any) -> bool:
    """Whether the op's kind has effects, or results that its inputs do not determine."""
    return bool(op._is_stateful)


def called_names(op: Any) -> list[str]:
    """The functions that `op` names, such as the branches of a condition."""
    attributes = op.node_def.attr.values()
    return [function.name for value in attributes for function in (value.func, *value.list.func) if function.name]


def copy_op(op: Any, inputs: Sequence[Any]) -> Any:
    """The same op on other inputs, in the default graph."""
    graph = tf.compat.v1.get_default_graph()
    for name in called_names(op):
        graph._add_function_recursive(op.graph._get_function(name))
    attributes = {name: value for name, value in op.node_def.attr.items() if name not in ("_class", "_output_shapes")}
    with tf.device(op.device or None):
        return graph._create_op_internal(
            op.type, list(inputs), [output.dtype for output in op.outputs], name=op.name, attrs=attributes
        )


def shuffle_seeds(shuffled: Any) -> tuple[Any, Any]:
    """The two seed tensors of a dataset that `shuffle` returned."""
    return shuffled._seed, shuffled._seed2


def padding(batched: Any) -> list[tuple[Any, Any]]:
    """Each component's padded shape and padding value, as tensors, of a dataset that `padded_batch` returned."""
    return list(zip(flatten(batched._padded_shapes), flatten(batched._padding_values), strict=True))


def file_names(reader: Any) -> Any:
    """The dataset of names that a `tf.data.TFRecordDataset` reads."""
    return reader._filenames


def selection(names: Any) -> tuple[Any, list[Any]] | None:
    """The tensor that a dataset slices, and what it then does, first to last; None for any other dataset.

    A step is the buffer size of a shuffle that changes from epoch to epoch, or None for a shard, take or skip.
    """
    steps: list[Any] = []
    while (kind := type(names).__name__) != "_TensorSliceDataset":
        if kind == "_ShuffleDataset":
            steps += [names._buffer_size] if names._reshuffle_each_iteration else []
        elif kind in ("_ShardDataset", "_TakeDataset", "_SkipDataset"):
            steps.append(None)
        elif kind != "DatasetV1Adapter":
            return None
        names = names._dataset if kind == "DatasetV1Adapter" else names._input_dataset
    return names._tensors[0], steps[::-1]


def home(dataset: Any) -> Any:
    """The TF1 graph or function that the dataset was made in, or None if it was made eagerly."""
    return getattr(dataset._variant_tensor, "graph", None) if tf.is_symbolic_tensor(dataset._variant_tensor) else None


def sources(dataset: Any, kind: type) -> list[Any]:
    """The nearest datasets of a class that `dataset` draws on."""
    if isinstance(dataset, kind):
        return [dataset]
    return [found for source in dataset._inputs() for found in sources(source, kind)]
