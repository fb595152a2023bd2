"""For each op that may run once a batch, how. A rule raises `Unsupported` where the op may fail or round otherwise.

Missing on purpose: exp, log, sqrt and their kin, whose vector and scalar code differ in the last bit, so that a value
depends on its place in the tensor; and float reductions, whose order of additions depends on the shape.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _private as private
from .._private import tf
from .program import Node, Unsupported, constant
from .tensors import Dense, Lists

Results = list[Dense | Lists]
RULES: dict[str, Callable[[Call], Results]] = {}


@dataclass
class Call:
    """A node, with a `Dense`, `Lists` or constant tensor for each of its inputs."""

    node: Node
    operands: list[Any]
    rows: Any

    @staticmethod
    def repeated(tensor: Any, rows: Any) -> Dense:
        """The same tensor for each record."""
        return Dense(tf.broadcast_to(tensor, [rows, *tensor.shape]))

    def dense(self, at: int = 0) -> Any:
        """An operand as stacked tensors, whose shape is fixed."""
        operand = self.operands[at]
        if isinstance(operand, Lists) or not operand.shape.is_fully_defined():
            raise Unsupported("is given a tensor whose shape depends on the record")
        return (operand if isinstance(operand, Dense) else self.repeated(operand, self.rows)).tensor

    def constant(self, at: int) -> Any:
        """An operand as Python values."""
        return constant(self.node.inputs[at]).tolist()

    def shared(self, at: int) -> Any:
        """An operand that is one scalar for all records."""
        if isinstance(self.operands[at], Dense | Lists) or self.operands[at].shape.rank != 0:
            raise Unsupported("has an argument that is not a constant")
        return self.operands[at]

    def attribute(self, name: str) -> Any:
        """One of the op's attributes."""
        return self.node.op.get_attr(name)

    def same_op(self, *inputs: Any) -> Any:
        """The op's first result on other inputs."""
        return private.copy_op(self.node.op, [tf.convert_to_tensor(each) for each in inputs]).outputs[0]

    def indices(self, values: Any, at: int) -> Any:
        """A constant in the type of an operand."""
        return tf.constant(values, self.operands[at].dtype)


def _rule(*kinds: str) -> Callable[[Callable[[Call], Results]], Callable[[Call], Results]]:
    def register(rule: Callable[[Call], Results]) -> Callable[[Call], Results]:
        RULES.update(dict.fromkeys(kinds, rule))
        return rule

    return register


def _axis(axis: int, rank: int) -> int:
    """A record's axis as one of the batch."""
    if not isinstance(axis, int) or not -rank <= axis < rank:
        raise Unsupported("has an axis out of range")
    return axis % rank + 1


def _each_value(call: Call) -> Results:
    """Applies the op to the values of all records, with the operands broadcast as for one."""
    varying = [operand for operand in call.operands if isinstance(operand, Dense | Lists)]
    fixed = [operand for operand in call.operands if not isinstance(operand, Dense | Lists)]
    first = varying[0]
    if any(isinstance(operand, Lists) or not operand.shape.is_fully_defined() for operand in varying):
        if isinstance(first, Lists):
            alike = all(isinstance(o, Lists) and o.splits is first.splits and o.view == "values" for o in varying)
            alike = alike and all(o.tensor.shape[1:] == first.tensor.shape[1:] for o in varying)
        else:
            alike = len(varying) == 1
        if not alike or any(operand.shape.rank != 0 for operand in fixed):
            raise Unsupported("combines tensors whose shapes depend on the record")
        tensors = [operand.tensor if isinstance(operand, Dense | Lists) else operand for operand in call.operands]
        return [replace(first, tensor=call.same_op(*tensors))]
    if not all(operand.shape.is_fully_defined() for operand in fixed):
        raise Unsupported("is given a constant of unknown shape")
    rank = len(np.broadcast_shapes(*(tuple(operand.shape) for operand in call.operands)))
    if rank > 4 and len({tuple(operand.shape) for operand in call.operands if operand.shape.rank}) > 1:
        raise Unsupported("broadcasts in more dimensions than its kernel does")

    def aligned(operand: Any) -> Any:
        if not isinstance(operand, Dense):
            return operand
        missing = rank - operand.shape.rank
        return tf.reshape(operand.tensor, [call.rows, *[1] * missing, *operand.shape]) if missing else operand.tensor

    return [Dense(call.same_op(*map(aligned, call.operands)))]


@_rule("NoOp")
def _nothing(call: Call) -> Results:
    return []


@_rule("Identity", "StopGradient")
def _identity(call: Call) -> Results:
    (operand,) = call.operands
    return [operand if isinstance(operand, Dense | Lists) else Dense(call.dense())]


@_rule("Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "Neg", "Abs", "Square", "Sign")
@_rule("Floor", "Ceil", "Round", "Rint", "IsNan", "IsInf", "IsFinite", "ZerosLike", "OnesLike")
@_rule("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "SelectV2")
@_rule("LogicalAnd", "LogicalOr", "LogicalNot", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Invert")
@_rule("StringToHashBucketFast", "StringLength")
def _exact(call: Call) -> Results:
    dtype = call.node.inputs[-1].tensor.dtype
    if not (dtype.is_integer or dtype in (tf.float32, tf.float64, tf.bool, tf.string)):
        raise Unsupported(f"on {dtype.name} is not known to give the same bits for a batch")
    if call.node.kind in ("Maximum", "Minimum", "ClipByValue") and dtype.is_floating:
        bounds = [constant(value) for value in call.node.inputs if not value.varies]
        if not bounds or not all(bound.all() for bound in bounds):
            raise Unsupported("may choose between 0 and -0, which vector and scalar code do differently")
    if call.node.kind == "RealDiv" and dtype.is_integer:
        raise Unsupported("may divide by zero")
    if call.node.kind in ("Equal", "NotEqual") and not call.attribute("incompatible_shape_error"):
        np.broadcast_shapes(*(tuple(call.dense(at).shape[1:]) for at in (0, 1)))
    return _each_value(call)


@_rule("FloorDiv", "FloorMod")
def _integer_division(call: Call) -> Results:
    if not call.node.inputs[0].tensor.dtype.is_integer or not np.all(np.array(call.constant(1)) > 0):
        raise Unsupported("is not by a positive integer")
    return _each_value(call)


@_rule("ClipByValue")
def _clip(call: Call) -> Results:
    call.shared(1), call.shared(2)
    return _exact(call)


@_rule("Cast")
def _cast(call: Call) -> Results:
    source, target = call.attribute("SrcT"), call.attribute("DstT")
    # What becomes of a float beyond a narrow integer's range is left to the instruction that happens to be used.
    undefined = source.is_floating and target.is_integer and target not in (tf.int32, tf.int64)
    if undefined or not all(dtype.is_integer or dtype.is_floating or dtype.is_bool for dtype in (source, target)):
        raise Unsupported(f"from {source.name} to {target.name} is not known to give the same bits for a batch")
    return _each_value(call)


@_rule("Reshape")
def _reshape(call: Call) -> Results:
    operand, sizes = call.operands[0], call.constant(1)
    if isinstance(operand, Lists) and operand.view == "values" and sizes == [-1] and operand.tensor.shape.rank == 1:
        return [operand]
    tensor = call.dense()
    return _reshaped(call, tensor, np.broadcast_to(0, tensor.shape[1:]).reshape(sizes).shape)


@_rule("ExpandDims")
def _expand(call: Call) -> Results:
    tensor = call.dense()
    return [Dense(tf.expand_dims(tensor, _axis(call.constant(1), tensor.shape.rank)))]


@_rule("Squeeze")
def _squeeze(call: Call) -> Results:
    tensor, axes = call.dense(), tuple(call.attribute("squeeze_dims")) or None
    return _reshaped(call, tensor, np.broadcast_to(0, tensor.shape[1:]).squeeze(axes).shape)


def _reshaped(call: Call, tensor: Any, shape: tuple[int, ...]) -> Results:
    return [Dense(tf.reshape(tensor, [call.rows, *shape]))]


@_rule("EnsureShape")
def _ensure(call: Call) -> Results:
    call.dense().shape[1:].assert_is_compatible_with(tf.TensorShape(call.attribute("shape")))
    return [Dense(call.dense())]


@_rule("Transpose")
def _transpose(call: Call) -> Results:
    tensor = call.dense()
    return [Dense(tf.transpose(tensor, [0, *(_axis(axis, tensor.shape.rank - 1) for axis in call.constant(1))]))]


@_rule("ReverseV2")
def _reverse(call: Call) -> Results:
    tensor = _of_low_rank(call)
    return [Dense(tf.reverse(tensor, [_axis(axis, tensor.shape.rank - 1) for axis in call.constant(1)]))]


@_rule("Pack")
def _pack(call: Call) -> Results:
    tensors = [call.dense(at) for at in range(len(call.operands))]
    return [Dense(tf.stack(tensors, _axis(call.attribute("axis"), tensors[0].shape.rank)))]


@_rule("Unpack")
def _unpack(call: Call) -> Results:
    tensor = call.dense()
    parts = tf.unstack(tensor, call.attribute("num"), _axis(call.attribute("axis"), tensor.shape.rank - 1))
    return [Dense(part) for part in parts]


@_rule("ConcatV2")
def _concat(call: Call) -> Results:
    tensors = [call.dense(at) for at in range(len(call.operands) - 1)]
    return [Dense(tf.concat(tensors, _axis(call.constant(-1), tensors[0].shape.rank - 1)))]


def _of_low_rank(call: Call) -> Any:
    """The first operand, for kernels that are compiled for each rank."""
    tensor = call.dense()
    if tensor.shape.rank > 5:
        raise Unsupported("is given more dimensions than its kernel takes for a batch")
    return tensor


@_rule("StridedSlice")
def _slice(call: Call) -> Results:
    operand, (begin, end, strides) = call.operands[0], (call.constant(at) for at in (1, 2, 3))
    masks = {name: call.attribute(f"{name}_mask") for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")}
    if isinstance(operand, Lists):
        if operand.view != "values" or strides != [1] or masks["ellipsis"] | masks["new_axis"] | masks["shrink_axis"]:
            raise Unsupported("of a list is not a plain range")
        part = operand.ragged()[:, None if masks["begin"] else begin[0] : None if masks["end"] else end[0]]
        return [Lists(part.values, part.row_splits)]
    shifted = {f"{name}_mask": mask << 1 | (name in ("begin", "end")) for name, mask in masks.items()}
    return [Dense(tf.strided_slice(_of_low_rank(call), [0, *begin], [0, *end], [1, *strides], **shifted))]


@_rule("Pad", "PadV2")
def _pad(call: Call) -> Results:
    paddings = call.indices([[0, 0], *call.constant(1)], 1)
    return [Dense(call.same_op(_of_low_rank(call), paddings, *map(call.shared, range(2, len(call.operands)))))]


@_rule("Tile")
def _tile(call: Call) -> Results:
    return [Dense(call.same_op(_of_low_rank(call), call.indices([1, *call.constant(1)], 1)))]


@_rule("OneHot")
def _one_hot(call: Call) -> Results:
    tensor = call.dense()
    axis = _axis(call.attribute("axis"), tensor.shape.rank)
    depth, on, off = call.constant(1), call.shared(2), call.shared(3)
    return [Dense(tf.raw_ops.OneHot(indices=tensor, depth=depth, on_value=on, off_value=off, axis=axis))]


@_rule("Sum", "Max", "Min", "Any", "All")
def _reduce(call: Call) -> Results:
    tensor = _of_low_rank(call)
    if not (tensor.dtype.is_integer or tensor.dtype.is_bool):
        raise Unsupported("of floats depends on the order of its terms")
    axes = [_axis(axis, tensor.shape.rank - 1) for axis in np.ravel(call.constant(1)).tolist()]
    if len(set(axes)) < len(axes):
        raise Unsupported("names an axis twice")
    return [Dense(call.same_op(tensor, call.indices(axes, 1)))]


@_rule("ResizeBilinear", "ResizeNearestNeighbor")
def _resize(call: Call) -> Results:
    tensor, size = call.dense(), call.constant(1)
    if tensor.shape.rank != 5 or tensor.shape[1] != 1 or min(size) <= 0 or max(tensor.shape[2:4]) >= 1 << 24:
        raise Unsupported("is not of one image to a positive size")
    return [Dense(tf.expand_dims(call.same_op(tf.squeeze(tensor, 1), call.indices(size, 1)), 1))]


def _sparse(indices: Any, values: Any, shape: Any) -> Lists:
    """The lists that three operands are the sparse tensor of."""
    parts = {"indices": indices, "values": values, "shape": shape}
    for view, part in parts.items():
        if not isinstance(part, Lists) or part.view != view or part.splits is not indices.splits:
            raise Unsupported("is not given a VarLenFeature as it was parsed")
    assert isinstance(values, Lists)
    return values


@_rule("SparseToDense")
def _to_dense(call: Call) -> Results:
    indices, shape, values, _ = call.operands
    call.shared(3)
    return [_sparse(indices, values, shape)]


@_rule("SerializeSparse")
def _pack_sparse(call: Call) -> Results:
    if call.attribute("out_type") != tf.variant:
        raise Unsupported("gives strings")
    return [_sparse(*call.operands).seen_as("sparse")]


@_rule("DeserializeSparse")
def _unpack_sparse(call: Call) -> Results:
    (lists,) = call.operands
    if not isinstance(lists, Lists) or lists.view != "sparse":
        raise Unsupported("is not given a VarLenFeature as it was parsed")
    return [lists.seen_as("indices"), lists.seen_as("values"), lists.seen_as("shape")]
