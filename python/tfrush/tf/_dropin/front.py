"""The front of a map function: its parsing, `decode_raw`, `parse_tensor` and constant reshapes, as tfrush specs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

from ... import _specs
from .._private import tf
from .program import Node, Program, Unsupported, Value, constant

# What TensorFlow makes of a list of any length: the values themselves, or a part of a ragged or sparse tensor.
View = Literal["values", "splits", "indices", "shape", "sparse", "padded"]

# TensorFlow copies the bytes of a bool unchecked, and swaps those of a half in its own way.
_RAW = (tf.uint8, tf.int8, tf.uint16, tf.int16, tf.int32, tf.int64, tf.float32, tf.float64)
_RAW_LITTLE = (*_RAW, tf.float16, tf.bfloat16, tf.complex64, tf.complex128)


@dataclass(eq=False)
class Column:
    """A feature that Rust decodes.

    Attributes:
        shape: Of one record, or of one item of a list.
        reshape: What each record is then reshaped to, where its stored shape is free.
        fill: What a list is padded with.
    """

    spec: _specs.Spec
    dtype: Any
    shape: Any
    reshape: tuple[int, ...] | None = None
    fill: Any = None

    @property
    def is_list(self) -> bool:
        return isinstance(self.spec, _specs.Ragged)

    @property
    def demand(self) -> str:
        """What a stored feature must be, for TensorFlow to make the same of it."""
        if isinstance(self.spec, _specs.Tensor):
            return "tensor"
        return "not empty" if isinstance(self.spec, _specs.Fixed) else ""


class Front:
    """The nodes of a program that move into Rust.

    Args:
        batched: The program's argument is a batch of records.
        stacked: The results are stacked into batches, so that a size which follows from the data must not vary.

    Attributes:
        columns: All that must be decoded. TensorFlow also checks the features that nothing reads.
        values: The column behind each value that is read by the rest of the program.
    """

    def __init__(self, program: Program, *, batched: bool, stacked: bool) -> None:
        self._program, self._batched, self._stacked = program, batched, stacked or batched
        self.columns: list[Column] = []
        self.values: dict[Value, tuple[Column, View]] = {}
        self.nodes: list[Node] = []
        users = program.users(program.argument)
        parse = users[0] if len(users) == 1 else None
        if parse is None or parse.kind != "ParseExampleV2" or parse.inputs[0] is not program.argument:
            kinds = ", ".join(dict.fromkeys(user.kind if user else "the result" for user in users)) or "nothing"
            raise Unsupported(f"the record goes to {kinds}, not to one parse_single_example or parse_example")
        try:
            self._parse(parse)
        except (Unsupported, TypeError, ValueError) as error:
            raise Unsupported(f"its features have no native form ({error})") from None

    def _parse(self, node: Node) -> None:
        self._take(node)
        names, sparse_keys, dense_keys, ragged_keys, *defaults = (constant(value) for value in node.inputs[1:])
        if names.size:
            raise Unsupported("example_names is given")
        outputs = iter(node.outputs)
        indices, sparse, shapes, dense, ragged, splits = (
            [next(outputs) for _ in keys]
            for keys in (sparse_keys, sparse_keys, sparse_keys, dense_keys, ragged_keys, ragged_keys)
        )
        for key, index, values, shape in zip(sparse_keys, indices, sparse, shapes, strict=True):
            self._add(_list(key, values.tensor.dtype), {index: "indices", values: "values", shape: "shape"})
        for key, values, split in zip(ragged_keys, ragged, splits, strict=True):
            if not self._batched and self._program.users(split):
                raise Unsupported("the row splits of a single record are read")
            self._add(_list(key, values.tensor.dtype), {values: "values", split: "splits"})
        for key, value, shape, default in zip(
            dense_keys, dense, node.op.get_attr("dense_shapes"), defaults, strict=True
        ):
            self._dense(key, value, tf.TensorShape(shape), default)

    def _dense(self, key: bytes, value: Value, shape: Any, default: Any) -> None:
        dtype = value.tensor.dtype
        if not shape.is_fully_defined():
            column = _list(key, dtype, shape[1:])
            column.fill = default.reshape(())
            self._add(column, {value: "padded" if self._batched else "values"})
        elif shape.num_elements() == 0 or (default.size and default.shape != tuple(shape)):
            raise Unsupported("a shape is empty, or a default does not fit it")
        elif not (dtype == tf.string and shape.rank == 0 and self._decode(key, value)):
            spec = _specs.Fixed(dtype, tuple(shape), default if default.size else None, key=key)
            if (
                default.size
                and dtype == tf.float32
                and default.tobytes() != default.astype(float).astype("f").tobytes()
            ):
                raise Unsupported("a default is a signalling NaN")
            self._add(Column(spec, dtype, shape), {value: "values"})

    def _decode(self, key: bytes, string: Value) -> bool:
        """Takes over the only use of a string, if that makes an array of it."""
        node = self._only_user(string)
        if node is None or node.kind not in ("DecodeRaw", "ParseTensor"):
            return False
        (value,), nodes = node.outputs, [node]
        dtype, raw = value.tensor.dtype, node.kind == "DecodeRaw"
        little = not raw or node.op.get_attr("little_endian")
        if dtype not in (_RAW_LITTLE if little else _RAW) or (self._batched and not raw):
            return False
        shape, reshaped = value.shape[1:] if self._batched else value.shape, False
        if not self._batched and (user := self._only_user(value)) and (wanted := _wanted_shape(user, value, raw)):
            (value,), (shape, reshaped) = user.outputs, wanted
            nodes.append(user)
        if not (shape.is_fully_defined() or self._stacked) or shape.num_elements() == 0:
            return False
        sizes = None if shape.rank is None else tuple(-1 if size is None else size for size in shape)
        if raw:
            stored = dtype.as_numpy_dtype if little else f">{dtype.as_numpy_dtype(0).dtype.str[1:]}"
            column = Column(_specs.Raw(stored, sizes or (), key=key, stack=True), dtype, shape)
        else:
            spec = _specs.Tensor(dtype, None if reshaped else sizes, key=key, stack=True)
            column = Column(spec, dtype, shape, sizes if reshaped else None)
        for taken in nodes:
            self._take(taken)
        self._add(column, {value: "values"})
        return True

    def _only_user(self, value: Value) -> Node | None:
        users = self._program.users(value)
        return users[0] if len(users) == 1 and users[0] and not users[0].after else None

    def _take(self, node: Node) -> None:
        if any(earlier.varies for earlier in node.after):
            raise Unsupported("it waits for another op")
        self.nodes.append(node)

    def _add(self, column: Column, views: dict[Value, View]) -> None:
        self.columns.append(column)
        self.values |= {value: (column, view) for value, view in views.items() if self._program.users(value)}

    @property
    def read(self) -> list[Column]:
        """The columns that the rest of the program reads."""
        return list(dict.fromkeys(column for column, _ in self.values.values()))


def _list(key: bytes, dtype: Any, item: Any = ()) -> Column:
    return Column(_specs.Ragged(dtype, tuple(item), key=key), dtype, tf.TensorShape(item))


def _wanted_shape(node: Node, value: Value, raw: bool) -> tuple[Any, bool] | None:
    """The shape that a node gives to `value`, and whether it takes any other shape of that size."""
    if node.kind == "EnsureShape":
        shape = node.outputs[0].shape
        return (shape, False) if shape.rank == 1 or not raw else None
    if node.kind != "Reshape" or node.inputs[0] is not value:
        return None
    try:
        sizes = constant(node.inputs[1])
    except Unsupported:
        return None
    if sizes.ndim != 1 or math.prod(sizes.tolist()) == 0:
        return None
    return tf.TensorShape([None if size == -1 else size for size in sizes.tolist()]), True
