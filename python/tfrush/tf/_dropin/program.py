"""Consecutive map functions as one graph, with the functions that they call inlined."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _private as private
from .._private import tf

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_DRAWS = ("RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal", "RandomShuffle")
_DRAWS += ("Multinomial", "RandomGamma", "RandomPoissonV2", "SampleDistortedBoundingBoxV2")  # type: ignore[assignment]
_HARMLESS = ("Assert", "LookupTableFindV2", "LookupTableSizeV2")


class Unsupported(Exception):
    """Why something stays in TensorFlow, in words for `explain`."""


@dataclass(eq=False)
class Value:
    """A tensor of the graph. One with no node is the function's argument, or was captured from outside."""

    tensor: Any
    node: Node | None = None
    shape: Any = None
    varies: bool = False  # from record to record

    def __post_init__(self) -> None:
        self.shape = self.tensor.shape


@dataclass(eq=False)
class Node:
    """An op of the map function numbered `stage`, which runs after the nodes `after`."""

    op: Any
    stage: int
    inputs: list[Value]
    after: list[Node]
    varies: bool
    outputs: list[Value] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return str(self.op.type)


class Program:
    """The nodes that TensorFlow would run, in order.

    Attributes:
        argument: The first function's argument.
        results: Each function's flat results.
    """

    def __init__(self, functions: Sequence[Any]) -> None:
        self.nodes: list[Node] = []
        self.results: list[list[Value]] = []
        self.argument = Value(functions[0].graph.inputs[0], varies=True)
        values = [self.argument]
        for function in functions:
            values = self._inline(function.graph, values + [Value(tensor) for tensor in function.captured_inputs])
            self.results.append(values)
        effects = [node for node in self.nodes if private.is_stateful(node.op)]
        live = ancestors(effects + [value.node for values in self.results for value in values])
        self.nodes = [node for node in self.nodes if node in live]

    def _inline(self, graph: Any, arguments: list[Value]) -> list[Value]:
        values = {tensor.name: value for tensor, value in zip(graph.inputs, arguments, strict=True)}
        nodes: dict[str, list[Node]] = {}
        for op in graph.get_operations():
            if op.outputs and op.outputs[0].name in values:
                continue
            inputs = [values[tensor.name] for tensor in op.inputs]
            after = [node for control in op.control_inputs for node in nodes.get(control.name, ())]
            if op.type == "Identity" and not after:
                outputs = inputs
                nodes[op.name] = [value.node for value in inputs if value.node]
            elif op.type in _CALLS and not after and not _is_compiled(op):
                outputs = self._inline(private.called_graph(op, op.get_attr("f").name), inputs)
                nodes[op.name] = [value.node for value in outputs if value.node]
            else:
                varies = private.is_stateful(op) or any(each.varies for group in (inputs, after) for each in group)
                node = Node(op, len(self.results), inputs, after, varies)
                outputs = node.outputs = [Value(tensor, node, varies=varies) for tensor in op.outputs]
                nodes[op.name] = [node]
                self.nodes.append(node)
            for tensor, value in zip(op.outputs, outputs, strict=True):
                value.shape = value.shape.merge_with(tensor.shape)
                values[tensor.name] = value
        return [values[tensor.name] for tensor in graph.outputs]

    def users(self, value: Value) -> list[Node | None]:
        """The nodes that read `value`, and None if it is a result of the last function."""
        readers: list[Node | None] = [node for node in self.nodes if value in node.inputs]
        return readers + [None] * (value in self.results[-1])


def _is_compiled(call: Any) -> bool:
    """XLA rounds differently, so its functions stay whole."""
    return "_XlaMustCompile" in call.node_def.attr and bool(call.get_attr("_XlaMustCompile"))


def ancestors(nodes: Iterable[Node | None], known: Any = ()) -> set[Node]:
    """The nodes and all that they depend on, short of the values in `known`."""
    found: set[Node] = set()
    pending = list(nodes)
    while pending:
        if (node := pending.pop()) and node not in found:
            found.add(node)
            pending += [value.node for value in node.inputs if value not in known] + node.after
    return found


def static(given: Any) -> NDArray[Any] | None:
    """The value of an argument or a tensor, if it is known before the graph runs."""
    if tf.is_symbolic_tensor(given) and given.op.type == "Reshape":
        values, shape = map(static, given.op.inputs)
        return None if values is None or shape is None else values.reshape(shape)
    if isinstance(given, tf.Variable) or (tf.is_tensor(given) and given.dtype in (tf.resource, tf.variant)):
        return None
    value = tf.get_static_value(given) if tf.is_tensor(given) else given
    return None if value is None else np.asarray(value, object if isinstance(value, bytes) else None)


def constant(value: Value) -> NDArray[Any]:
    """The value of a tensor that has to be the same for all records."""
    found = None if value.varies else static(value.tensor)
    if found is None and value.node and not value.varies and value.node.kind == "Reshape":
        found = constant(value.node.inputs[0]).reshape(constant(value.node.inputs[1]))
    if found is None:
        raise Unsupported("has an argument that is not a constant")
    return found


class Copier:
    """Repeats nodes of a program in the default graph, on the tensors that stand for their inputs."""

    def __init__(self, tensors: dict[Value, Any]) -> None:
        self._tensors = tensors
        self._ops: dict[Node, Any] = {}

    def tensor(self, value: Value) -> Any:
        """What stands for `value`. Constants are copied when they are first asked for."""
        if value not in self._tensors:
            if value.node is None:
                return value.tensor
            self.copy(value.node)
        return self._tensors[value]

    def copy(self, node: Node) -> None:
        """Repeats one node, once."""
        if node in self._ops:
            return
        inputs = [self.tensor(value) for value in node.inputs]
        with tf.control_dependencies([self._ops[earlier] for earlier in node.after if earlier in self._ops]):
            self._ops[node] = op = private.copy_op(node.op, inputs)
        for value, tensor in zip(node.outputs, op.outputs, strict=True):
            tensor.set_shape(value.shape)
            self._tensors[value] = tensor


def _effects(graph: Any) -> Iterator[Any]:
    for op in graph.get_operations():
        if names := private.called_names(op):
            for name in names:
                yield from _effects(private.called_graph(op, name))
        elif private.is_stateful(op) and op.type not in _HARMLESS:
            yield op


def may_reorder(function: Any) -> bool:
    """Whether nothing but random draws depends on the order in which the function sees its elements."""
    return all(op.type in _DRAWS for op in _effects(function.graph))


def may_overlap(function: Any) -> bool:
    """Whether calls may run at the same time. Seeded draws would then no longer be repeatable."""
    return all(
        op.type in _DRAWS and not (op.get_attr("seed") or op.get_attr("seed2")) for op in _effects(function.graph)
    )
