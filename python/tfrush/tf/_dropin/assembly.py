"""Builds the tf.data pipeline of a lowering.

    names of the files -> for each iterator:  native columns -> rest of the map functions
                                              then, after a handover:  native records -> the map functions as traced
                       -> what remains per record, if it has a boundary
                       -> the steps that were not lowered

Up to the last line, elements are flat tuples of tensors, as TensorFlow itself stores them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .. import _private as private
from .._call import call
from .._feed import feed
from .._private import tf
from .lowering import Lowering, Parsing, column_specs, parallel_calls
from .passes import DAMAGED, DELIVERED, Passes
from .program import Copier, Value
from .steps import Step
from .tensors import Dense, Lists

# Our functions have no Python control flow on tensors, and converting them takes longer than tracing them.
_plain = tf.autograph.experimental.do_not_convert


def build(lowering: Lowering, steps: Sequence[Step]) -> Any:
    """The dataset that gives the elements of the last step."""
    passes, parsing = Passes(lowering), lowering.parsing

    def one_pass(paths: Any) -> Any:
        ticket = _ask(passes.begin, paths, tf.int64)
        if parsing:
            usual, rest = _parsed(parsing, passes, ticket), _handed_over(lowering, parsing, passes, ticket)
        elif lowering.batch:
            usual, rest = _batches_of_records(passes, ticket), lowering.batch.again(_records(lowering, passes, ticket))
        else:
            return _records(lowering, passes, ticket)
        # As an element, the dataset costs nothing until it is needed. In a function, each pass would compile it.
        remainder = private.flat_mapped(
            tf.data.Dataset.from_tensors((ticket, rest)),
            lambda ticket, records: records.take(_ask(passes.left_over, ticket, tf.int64)),
        )
        return private.retyped(usual, remainder.element_spec).concatenate(remainder)

    files = lowering.files
    dataset = private.flat_mapped(files.names.batch(len(files.paths)), one_pass)
    lowered = [step for step in steps[: lowering.end] if step not in lowering.deferred]
    dataset = _with_cardinality(dataset, [step for step in lowered if step.name != "prefetch"])
    if parsing and parsing.boundary:
        # Out here, TensorFlow can fuse it with a `batch` that follows, as it would have fused the user's function.
        dataset = _finished(parsing, dataset, parsing.boundary)
    if lowered:
        dataset = private.retyped(dataset, lowered[-1].reference.element_spec)
    for step in (*lowering.deferred, *steps[lowering.end :]):
        dataset = step.again(dataset)
    return dataset


def _ask(function: Callable[[Any], Any], argument: Any, dtype: Any) -> Any:
    return tf.ensure_shape(call(lambda value: [function(value)], [argument], [dtype])[0], [])


def _raise(code: list[int], message: list[bytes]) -> NoReturn:
    raise tf.errors.OpError(None, None, message[0].decode(), code[0])


def _with_cardinality(dataset: Any, steps: Sequence[Step]) -> Any:
    """Lets TensorFlow know what it would have known: that a dataset is endless, or the start of an endless one."""
    model = _UNKNOWN
    for step in steps:
        model = _cardinality(model, step.name, *step.numbers or ())
    if model == _UNKNOWN:
        return dataset
    if model == _INFINITE:
        return dataset.repeat()
    # The second part is empty, and counts as endless. Repeating the first would start it again after an error.
    return dataset.concatenate(dataset.take(0).repeat()).take(model)


_INFINITE, _UNKNOWN = tf.data.INFINITE_CARDINALITY, tf.data.UNKNOWN_CARDINALITY


def _cardinality(size: int, name: str, first: int = 0, second: int = 0, *_: int) -> int:
    if name == "repeat":
        return 0 if 0 in (size, first) else _INFINITE if first < 0 else size if size < 0 else size * first
    if name == "take" and first >= 0 and size != _UNKNOWN:
        return first if size == _INFINITE else min(size, first)
    if size < 0:
        return size
    if name == "skip":
        return 0 if first < 0 else max(0, size - first)
    if name == "shard":
        return len(range(second, size, first))
    if name.endswith("batch"):
        return size // first if second else -(-size // first)
    return size


def _records(lowering: Lowering, passes: Passes, ticket: Any) -> Any:
    """The records that have not been delivered yet, with TensorFlow's errors in the place of each fault."""
    maps = lowering.parsing.maps if lowering.parsing else []
    drops = {maps_before for step, maps_before in lowering.order if maps_before and step.name in ("skip", "shard")}

    def delivered(kind: Any, strings: Any, number: Any) -> Any:
        def dropped(count: int) -> Any:
            return _exhaust(_mapped(tf.data.Dataset.from_tensor_slices(strings), maps[:count]))

        def damaged() -> Any:
            return call(_raise, [number, strings], [tf.int32])[0]

        branches = {DELIVERED: lambda: tf.constant(0), DAMAGED: damaged}
        branches |= {count: functools.partial(dropped, count) for count in sorted(drops)}
        branch = tf.argmax(tf.equal(kind, tf.constant(list(branches), tf.int64)), output_type=tf.int32)
        with tf.control_dependencies([tf.switch_case(branch, list(branches.values()))]):
            return strings[: tf.where(tf.equal(kind, DELIVERED), tf.size(strings), 0)]

    specs = (tf.TensorSpec([], tf.int64), tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int64))
    return private.plainly_mapped(feed(passes.records, specs, [ticket]), delivered).unbatch()


def _batches_of_records(passes: Passes, ticket: Any) -> Any:
    batches = feed(passes.batches, (tf.TensorSpec([None] * (2 if passes.group else 1), tf.string),), [ticket])
    return batches.unbatch() if passes.group else batches


def _exhaust(dataset: Any) -> Any:
    return dataset.reduce(0, _plain(lambda count, _: count + 1))


def _mapped(dataset: Any, maps: Sequence[Step]) -> Any:
    for step in maps:
        dataset = step.again(dataset)
    return dataset


def _handed_over(lowering: Lowering, parsing: Parsing, passes: Passes, ticket: Any) -> Any:
    """The lowered steps, as TensorFlow runs them."""
    dataset = _records(lowering, passes, ticket)
    if parsing.batch and not parsing.stages:
        return _mapped(parsing.batch.again(dataset), parsing.maps)
    if parsing.boundary:
        return _up_to_boundary(parsing, _mapped(dataset, parsing.maps[:-1]))
    dataset = _mapped(dataset, parsing.maps)
    return parsing.batch.again(dataset) if parsing.batch else dataset


def _up_to_boundary(parsing: Parsing, dataset: Any) -> Any:
    """The part of the last map function that Rust would have run."""
    given = parsing.program.results[-2] if parsing.stages else [parsing.program.argument]

    def front(*element: Any) -> tuple[Any, ...]:
        tensors = private.to_tensors(dataset.element_spec, element[0])
        copier = Copier(dict(zip(given, tensors, strict=True)))
        for node in parsing.front.nodes:
            if node.stage == parsing.stages:
                copier.copy(node)
        return tuple(map(copier.tensor, parsing.boundary))

    return private.retyped(dataset, (dataset.element_spec,)).map(_plain(front))


def _parsed(parsing: Parsing, passes: Passes, ticket: Any) -> Any:
    """The lowered steps, from native columns."""
    batches = _batches(parsing, passes, ticket)
    if parsing.batch is None:
        return _each_record(parsing, batches)
    if not parsing.stages:
        return _each_batch(parsing, batches)

    def stack(rows: Any, *tensors: Any) -> tuple[Any, ...]:
        batch = parsing.run(tensors, rows)
        return tuple(_stacked(step, [batch[value] for value in parsing.program.results[-1]]))

    step = parsing.batch
    computes = any(node.varies and node not in parsing.front.nodes for node in parsing.program.nodes)
    parallel = tf.data.AUTOTUNE if computes and not passes.group else None
    return batches.map(_plain(stack), parallel, deterministic=True if parallel else None)


def _batches(parsing: Parsing, passes: Passes, ticket: Any) -> Any:
    """Each batch's number of rows, and the tensors of its columns."""
    columns = parsing.front.read
    specs = [tf.TensorSpec([], tf.int64), *column_specs(columns)]
    if not passes.group:
        return feed(passes.columns, tuple(specs), [ticket])
    grouped = [tf.TensorSpec([None], tf.int64)]
    for column in columns:
        spec, *splits = column_specs([column])
        many = tf.TensorSpec(tf.TensorShape([None]).concatenate(spec.shape), spec.dtype)
        grouped += [spec, *splits, tf.TensorSpec([None, None], tf.int64)] if column.is_list else [many]
    groups = feed(passes.columns, tuple(grouped), [ticket])

    def with_ragged(rows: Any, *tensors: Any) -> tuple[Any, ...]:
        flat, parts = iter(tensors), [rows]
        for column in columns:
            parts += [Lists(next(flat), next(flat)).ragged(), next(flat)] if column.is_list else [next(flat)]
        return tuple(parts)

    return (groups.map(_plain(with_ragged)) if any(column.is_list for column in columns) else groups).unbatch()


def _stacked(step: Step, results: Sequence[Dense | Lists]) -> list[Any]:
    """The flat tensors of the step's batch."""
    flat = []
    specs = private.flatten(step.reference.element_spec)
    paddings = private.padding(step.reference) if step.name == "padded_batch" else [(None, None)] * len(specs)
    for result, spec, (_, fill) in zip(results, specs, paddings, strict=True):
        if isinstance(result, Dense):
            value = result.tensor
        elif result.view == "sparse":
            value = result.ragged().to_sparse()
        elif fill is None:
            value = result.ragged().with_row_splits_dtype(spec.row_splits_dtype)
        else:
            value = result.padded(fill)
        flat += private.to_tensors(spec, value)
    return flat


def _copied(parsing: Parsing, tensors: dict[Value, Any]) -> tuple[Any, ...]:
    """The results of the last map function, with the nodes that stay as they were traced."""
    copier = Copier(tensors)
    for node in parsing.copied:
        copier.copy(node)
    return tuple(copier.tensor(value) for value in parsing.program.results[-1])


def _each_batch(parsing: Parsing, batches: Any) -> Any:
    """A function that was written for batches goes on from its parsed columns."""
    assert parsing.batch is not None

    def finish(rows: Any, *tensors: Any) -> tuple[Any, ...]:
        fed = {}
        for value, found in parsing.run(tensors, rows).items():
            fill = parsing.front.values[value][0].fill
            fed[value] = found.tensor if isinstance(found, Dense) else found.of_batch(value.tensor.dtype, fill)
            fed[value].set_shape(value.shape)
        return _copied(parsing, fed)

    parallel = parallel_calls(parsing) if any(node.varies for node in parsing.copied) else None
    return batches.map(_plain(finish), parallel, deterministic=True if parallel else None)


def _each_record(parsing: Parsing, batches: Any) -> Any:
    """Runs what it can once a batch, and the remainder on each record."""
    sent: list[Value] = []

    def batched(rows: Any, *tensors: Any) -> tuple[Any, ...]:
        batch = parsing.run(tensors, rows)
        sent[:] = filter(batch.__contains__, parsing.wanted)
        return tuple(batch[value].tensor for value in sent) or (tf.range(rows),)

    records = batches.map(_plain(batched)).unbatch()
    is_done = sent and not parsing.copied and sent == parsing.program.results[-1]
    # What follows a boundary is added by `build`, for the records of a handover too.
    return records if parsing.boundary or is_done else _finished(parsing, records, sent)


def _finished(parsing: Parsing, records: Any, values: Sequence[Value]) -> Any:
    """Runs the copied nodes on each record, whose tensors are `values`. Where those are none, it has a placeholder."""

    def finish(*tensors: Any) -> tuple[Any, ...]:
        fed = {value: tf.identity(tensors[at]) for at, value in enumerate(values)}
        for value, tensor in fed.items():
            tensor.set_shape(value.shape)
        return _copied(parsing, fed)

    parallel = parallel_calls(parsing)
    return records.map(_plain(finish), parallel, deterministic=True if parallel else None)
