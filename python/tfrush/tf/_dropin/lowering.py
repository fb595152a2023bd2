"""Decides which of a dataset's steps leave TensorFlow, and says why the others do not."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import _private as private
from .._private import tf
from . import batching
from .front import Column, Front
from .program import Node, Program, Unsupported, Value, may_overlap, may_reorder
from .steps import Files, Step
from .tensors import Dense, Lists

_ORDERS = ("repeat", "shuffle", "shard", "take", "skip")
_COUNTS = ("shard", "take", "skip")
_BATCHES = ("batch", "ragged_batch", "padded_batch")
_TRANSPARENT = ("prefetch", "with_options")


@dataclass
class Parsing:
    """How the map functions of a lowering run.

    Attributes:
        stages: How many of them run once a batch by the rules of `batching`. A further one is copied as it is.
        batch: The step whose batches the native reader makes.
        row_bytes: The size of one record's results, as far as their shapes tell.
        boundary: The values from which the copied nodes go on, if they run per record.
    """

    maps: list[Step]
    program: Program
    front: Front
    stages: int
    batch: Step | None
    row_bytes: int = 0
    boundary: list[Value] = field(default_factory=list)

    @property
    def copied(self) -> list[Node]:
        """The nodes that TensorFlow runs as they were traced."""
        return [node for node in self.program.nodes if node.stage == self.stages and node not in self.front.nodes]

    @property
    def wanted(self) -> list[Value]:
        """What the copied nodes and the results read."""
        inputs = [value for node in self.copied for value in node.inputs]
        return list(dict.fromkeys(inputs + self.program.results[-1]))

    def run(self, tensors: Sequence[Any], rows: Any) -> dict[Value, Dense | Lists]:
        """All values that are known for a batch, from the tensors of the columns that are read."""
        flat = iter(tensors)
        columns = {c: Lists(next(flat), next(flat)) if c.is_list else Dense(next(flat)) for c in self.front.read}
        batch: dict[Value, Dense | Lists] = {}
        for value, (column, view) in self.front.values.items():
            found = columns[column]
            batch[value] = found.seen_as(view) if isinstance(found, Lists) else found
        batching.run(self.program, self.stages, self.front.nodes, batch, tf.cast(rows, tf.int32))
        return batch


@dataclass
class Lowering:
    """What replaces the first `end` steps: the files, read in the `order` of some of them, and perhaps parsed.

    Attributes:
        order: Each step that orders records, with the number of map functions that came before it.
        deferred: Steps among the first `end` that TensorFlow runs on the result.
        batch: The step that batches the records, if they are not parsed.
    """

    files: Files
    end: int
    order: list[tuple[Step, int]]
    parsing: Parsing | None = None
    deferred: list[Step] = field(default_factory=list)
    notes: dict[Step, str] = field(default_factory=dict)
    batch: Step | None = None

    @property
    def moves_a_count(self) -> bool:
        """Whether a step that counts has changed places with a map. TensorFlow does not count elements that fail."""
        moved = [step for step, maps_before in self.order if maps_before] + self.deferred
        return any(step.name in _COUNTS for step in moved)


def column_specs(columns: Sequence[Column]) -> list[Any]:
    """The tensors of a batch of these columns."""
    specs = []
    for column in columns:
        specs.append(tf.TensorSpec(tf.TensorShape([None]).concatenate(column.shape), column.dtype))
        specs += [tf.TensorSpec([None], tf.int64)] * column.is_list
    return specs


def lower(files: Files, steps: Sequence[Step]) -> Lowering:
    """The lowering that covers the most map functions."""
    notes: dict[Step, str] = {}
    reach = _skip(steps, 0, [step for step in steps if step.name == "map" or _orders(files, step, notes)])
    for last in reversed([at for at in range(reach) if steps[at].name == "map"]):
        for whole in (True, False):
            try:
                return _map_then_batch(files, steps, last, whole, notes)
            except Unsupported as reason:
                notes[steps[last]] = str(reason)
    end = _skip(steps, 0, [step for step in steps if _orders(files, step, notes)])
    if (at := _next(steps, end, ["batch"])) is None:
        return _lowering(files, steps, end, None, notes)
    lowering = _lowering(files, steps, at + 1, None, notes)
    lowering.batch = steps[at]
    return _batch_then_map(files, steps, at, notes) or lowering


def _orders(files: Files, step: Step, notes: dict[Step, str]) -> bool:
    """Whether the native reader can apply the step to records."""
    if step.name not in _ORDERS:
        return False
    if step.numbers is None:
        notes[step] = "its arguments are not valid constants"
    elif step.name == "repeat" and not files.repeatable:
        notes[step] = "each epoch draws its own files"
    return step.numbers is not None and (step.name != "repeat" or files.repeatable)


def _skip(steps: Sequence[Step], start: int, wanted: Sequence[Step]) -> int:
    """Where the run of wanted steps from `start` on ends. Steps that leave the elements alone may lie between."""
    end = start
    for at in range(start, len(steps)):
        if steps[at] in wanted:
            end = at + 1
        elif steps[at].name not in _TRANSPARENT:
            break
    return end


def _next(steps: Sequence[Step], start: int, names: Sequence[str]) -> int | None:
    """The place of the next step that matters, if it has one of these names and constant arguments."""
    at = next((at for at in range(start, len(steps)) if steps[at].name not in _TRANSPARENT), None)
    return at if at is not None and steps[at].name in names and steps[at].numbers is not None else None


def _lowering(files: Files, steps: Sequence[Step], end: int, parsing: Parsing | None, notes: Any) -> Lowering:
    order = [
        (step, sum(earlier.name == "map" for earlier in steps[:at]))
        for at, step in enumerate(steps[:end])
        if step.name in _ORDERS
    ]
    options = [step for step in steps[:end] if step.name == "with_options"]
    return Lowering(files, end, order, parsing, options, notes)


def _map_then_batch(files: Files, steps: Sequence[Step], last: int, whole: bool, notes: dict[Step, str]) -> Lowering:
    """Lowers the maps up to `steps[last]`, which runs once a batch if `whole`, and what can follow them."""
    maps = [step for step in steps[: last + 1] if step.name == "map"]
    functions = [private.map_function(step.reference) for step in maps]
    # TensorFlow maps even the records that it then drops, and may fail on them. Only the front can be asked if it does.
    movable = {"repeat", *_COUNTS} if whole else {"repeat"}
    movable |= {"shuffle"} if may_reorder(functions[-1]) else set()
    end = _skip(steps, last + 1, [step for step in steps if step.name in movable and _orders(files, step, notes)])
    at = _next(steps, end, _BATCHES) if whole else None
    batch = None if at is None else steps[at]

    program = Program(functions)
    front = Front(program, batched=False, stacked=batch is not None and batch.name == "batch")
    parsing = Parsing(maps, program, front, len(maps) - (not whole), batch)
    lowering = _lowering(files, steps, end, parsing, notes)
    drops = any(maps_before and step.name in ("skip", "shard") for step, maps_before in lowering.order)
    if drops and any(column.reshape is not None for column in front.columns):
        raise Unsupported("the tensors of dropped records could not be checked")
    values = _trial(parsing)
    if batch and not _stacks(batch, [values[value] for value in program.results[-1]]):
        if not all(column.shape.is_fully_defined() for column in front.columns):
            raise Unsupported("its results have no fixed shape")
        notes[batch] = "it may fail on, or has to pad, results whose shapes depend on the record"
        parsing.batch = None
    boundary = [value for value in parsing.wanted if value in values]
    if not parsing.batch and any(isinstance(values[value], Lists) for value in boundary):
        raise Unsupported("handing TensorFlow each record's lists would take longer than parsing the record does")
    if whole:
        notes.pop(maps[-1], None)
    else:
        parsing.boundary = boundary
    for step in maps[:-1]:
        notes.pop(step, None)
    if at is not None and parsing.batch:
        return _lowering(files, steps, at + 1, parsing, notes)
    return lowering


def _trial(parsing: Parsing) -> dict[Value, Dense | Lists]:
    """Applies the rules in a graph that is thrown away."""
    values: dict[Value, Dense | Lists] = {}

    def trace(rows: Any, *tensors: Any) -> None:
        values.update(parsing.run(tensors, rows))

    signature = [tf.TensorSpec([], tf.int64), *column_specs(parsing.front.read)]
    tf.function(trace, input_signature=signature, autograph=False).get_concrete_function()
    dense = [value for value in values.values() if isinstance(value, Dense)]
    sizes = [(value.shape.num_elements() or 0) * value.tensor.dtype.size for value in dense]
    parsing.row_bytes = max(sizes, default=0)
    return values


def _stacks(batch: Step, results: Sequence[Dense | Lists]) -> bool:
    """Whether the step's batches follow from these results without a check that could fail."""
    specs = private.flatten(batch.reference.element_spec)
    if len(specs) != len(results):
        return False
    shapes = [shape for shape, _ in private.padding(batch.reference)] if batch.name == "padded_batch" else []
    if any(tf.get_static_value(shape) is None for shape in shapes):
        return False
    for result, spec in zip(results, specs, strict=True):
        if isinstance(result, Dense):
            fits = isinstance(spec, tf.TensorSpec) and spec.shape[1:].is_compatible_with(result.shape)
            fits = fits and (batch.name == "batch" or result.shape.is_fully_defined())
        elif result.view == "sparse":
            fits = batch.name != "padded_batch"
        else:
            kind = {"ragged_batch": tf.RaggedTensorSpec, "padded_batch": tf.TensorSpec}.get(batch.name)
            fits = result.view == "values" and kind is not None and isinstance(spec, kind)
            fits = fits and spec.shape.as_list()[1:] == [None, *result.tensor.shape[1:]]
        if not fits:
            return False
    return True


def _batch_then_map(files: Files, steps: Sequence[Step], at: int, notes: dict[Step, str]) -> Lowering | None:
    """Lowers the batch of records `steps[at]`, and the `parse_example` that follows it."""
    between = _skip(steps, at + 1, [step for step in steps if step.name in ("repeat", "take", "shuffle")])
    if (last := _next(steps, between, ["map"])) is None:
        return None
    function = private.map_function(steps[last].reference)
    try:
        if between > at + 1 and not may_reorder(function):
            raise Unsupported("it has state, and other steps lie between it and the batch")
        program = Program([function])
        parsing = Parsing([steps[last]], program, Front(program, batched=True, stacked=True), 0, steps[at])
    except Unsupported as reason:
        notes[steps[last]] = str(reason)
        return None
    lowering = _lowering(files, steps, at, parsing, notes)
    lowering.end = last + 1
    lowering.deferred += steps[at + 1 : last]
    return lowering


def parallel_calls(parsing: Parsing) -> int | None:
    """How many calls of the copied function may run at once: as many as the user asked for, or as are safe."""
    (asked,) = parsing.maps[-1].numbers or (0,)
    return asked or (tf.data.AUTOTUNE if may_overlap(private.map_function(parsing.maps[-1].reference)) else None)


def describe(lowering: Lowering, step: Step, at: int) -> tuple[str, str]:
    """Where the step numbered `at` runs, and why."""
    parsing, note = lowering.parsing, lowering.notes.get(step, "")
    if at >= lowering.end or step in lowering.deferred:
        if note or step.name in _TRANSPARENT:
            return "TensorFlow", note
        if step.name not in (*_ORDERS, *_BATCHES, "map"):
            return "TensorFlow", "tfrush has no form of it"
        return "TensorFlow", "it follows batching, or a step that TensorFlow runs"
    if step.name == "prefetch":
        return "native", "the reader always reads ahead"
    if parsing is None or step not in parsing.maps:
        return "native", ""
    stage = parsing.maps.index(step)
    nodes = [node for node in parsing.program.nodes if node.stage == stage and node.varies]
    native = _kinds([node for node in nodes if node in parsing.front.nodes])
    rest = _kinds([node for node in nodes if node not in parsing.front.nodes])
    if not rest:
        return "native", native
    if stage < parsing.stages or parsing.batch:
        how = f"{rest} in TensorFlow, once a batch"
    else:
        how = f"{rest} in TensorFlow, per record{' and in parallel' if parallel_calls(parsing) else ''}: {note}"
    return ("native and TensorFlow", f"{native} in Rust; {how}") if native else ("TensorFlow", how)


def _kinds(nodes: Sequence[Node]) -> str:
    return ", ".join(dict.fromkeys(node.kind for node in nodes if node.kind not in ("Identity", "NoOp")))
