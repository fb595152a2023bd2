"""Runs what follows the front once for many records, where that is sure to give the same bits.

An op qualifies only through its rule in `rules`, and only if it cannot fail, since an error would belong to a whole
batch instead of one record. A function qualifies whole or not at all, because TensorFlow's optimiser rewrites
arithmetic across ops: it must see the same expressions that it would have seen.
"""

from __future__ import annotations

from typing import Any

from .._private import tf
from .program import Copier, Node, Program, Unsupported, Value, constant
from .rules import RULES, Call
from .tensors import Dense, Lists

_SUMS = ("Add", "AddV2", "Sub")
_PRODUCTS = ("Mul", "RealDiv")
# The optimiser looks through these, or removes them.
_SEE_THROUGH = ("Identity", "StopGradient", "Neg", "Reshape", "ExpandDims", "Squeeze", "Transpose", "EnsureShape")
_SEE_THROUGH += ("Cast", "StridedSlice", "Slice", "Tile", "Pad", "PadV2", "ReverseV2")  # type: ignore[assignment]


def run(program: Program, stages: int, done: list[Node], batch: dict[Value, Dense | Lists], rows: Any) -> None:
    """Adds the values of the first `stages` functions, but for the nodes `done`, to `batch` of `rows` records."""
    constants = Copier({})
    for stage in range(stages):
        for node in program.nodes:
            if node.stage == stage and node not in done and (node.varies or any(v in batch for v in node.inputs)):
                operands = [batch.get(value) or constants.tensor(value) for value in _readable(node, batch)]
                batch.update(zip(node.outputs, _apply(Call(node, operands, rows)), strict=True))
        # The next function's optimiser would not have known that these are constants.
        for value in program.results[stage]:
            if value not in batch and value is not program.argument and not value.varies:
                if not value.shape.is_fully_defined() or value.tensor.dtype == tf.variant:
                    raise Unsupported("a constant result has no fixed shape")
                batch[value] = Call.repeated(constants.tensor(value), rows)


def _readable(node: Node, batch: dict[Value, Dense | Lists]) -> list[Value]:
    if node.kind not in RULES:
        raise Unsupported(f"{node.kind} is not known to give the same bits for a batch")
    assert all(value in batch for value in node.inputs if value.varies)
    return node.inputs


def _apply(call: Call) -> list[Dense | Lists]:
    try:
        _check_rounding(call.node)
        return RULES[call.node.kind](call)
    except Unsupported as reason:
        raise Unsupported(f"{call.node.kind} {reason}") from None
    except ValueError:
        raise Unsupported(f"{call.node.kind} does not fit the shapes of the features") from None


def _check_rounding(node: Node) -> None:
    """Refuses float arithmetic that the optimiser regroups or drops, depending on the shapes."""
    if node.kind not in _SUMS + _PRODUCTS or not node.outputs[0].tensor.dtype.is_floating:
        return
    producers = [found for value in node.inputs if (found := _producer(value))]
    family = _SUMS if node.kind in _SUMS else _PRODUCTS
    for earlier in (each for each in producers if each.kind in family):
        if earlier.stage != node.stage or earlier.outputs[0] not in node.inputs or not _scales(earlier, node):
            raise Unsupported(f"after {earlier.kind} may be regrouped, which rounds differently")
    if family is _SUMS and len(producers) == 2 and all(each.kind in _PRODUCTS for each in producers):
        raise Unsupported("of two products may be regrouped, which rounds differently")
    if family is _PRODUCTS and any(not value.varies and not constant(value).any() for value in node.inputs):
        raise Unsupported("by zero may be dropped")


def _scales(*nodes: Node) -> bool:
    """Whether each node multiplies or divides by one number, so that the optimiser's choice is the same for a batch."""
    return all(
        node.kind in _PRODUCTS and any(not value.varies and value.shape.rank == 0 for value in node.inputs)
        for node in nodes
    )


def _producer(value: Value) -> Node | None:
    while value.varies and value.node and value.node.kind in _SEE_THROUGH:
        if value.node.inputs[0].tensor.dtype != value.tensor.dtype:
            return None
        value = value.node.inputs[0]
    return value.node if value.varies else None
