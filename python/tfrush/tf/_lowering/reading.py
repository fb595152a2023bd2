"""The native source of a plan: the description of its read, and the dataset that the core's op makes of it."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable

import numpy as np

from ... import _specs
from ..._errors import Error, NotCountableError
from ..._native import tfdata as native
from ..._specs.base import blob
from .. import _ops
from .._source import source
from .assembly import applied
from .constants import Unsupported
from .front import Column, Front
from .orders import Description, Names
from .planning import Plan
from .private import tf
from .steps import Step
from .tensors import carrier

#: The values that a function makes of one chunk hold about this much at most.
_CHUNK_BYTES = 4 << 20
_CHUNK_ROWS = 1024
#: The attribute in which a graph keeps the tensor of `_run_of`.
_RUN = "_tfrush_run"
_SCHEMES = (b"gs://", b"s3://", b"http://", b"https://", b"az://")


def read(plan: Plan, variant_of: Callable[[Step], tf.Tensor], on_unusual: Callable[[], None]) -> tf.data.Dataset:
    """For each batch or chunk: its number of rows, its unparsed records and its columns. Or only its records.

    Args:
        variant_of: Makes the dataset of a step.
        on_unusual: Called when a record's encoding is left to TensorFlow's parser.
    """
    assert plan.order is not None
    description = Description(plan.order)
    files = {"paths": [list(path) for path in _paths(list(description.paths))], "compression": plan.order.compression}
    spec = {
        "source": files,
        "order": description.order,
        "generators": list(description.generators),
        "parsing": plan.parsing and _parsing(plan.parsing.front),
        "grouping": _grouping(plan),
    }
    feed = native.pipeline(json.dumps(spec), on_unusual)
    # A graph makes its datasets anew whenever it runs, and their seeded shuffles then start again.
    is_made_often = description.generators and not tf.executing_eagerly()
    instance = [_run_of(tf.compat.v1.get_default_graph())] if is_made_often else []

    def dataset(*names: tf.Tensor) -> tf.data.Dataset:
        return source(feed, _element_specs(plan), [*instance, *names], lambda flat: flat if plan.parsing else flat[1:])

    if not isinstance(plan.order.parts, Names):
        return dataset()
    names = tf.data.experimental.from_variant(variant_of(plan.order.parts.step), tf.TensorSpec([], tf.string))
    return names.batch(np.iinfo(np.int32).max).flat_map(tf.autograph.experimental.do_not_convert(dataset))


def _run_of(graph: tf.Graph) -> tf.Tensor:
    """A number that tells the graph's runs apart. All its pipelines get the same, since they may share a shuffle."""
    if not hasattr(graph, _RUN):
        setattr(graph, _RUN, tf.cast(tf.timestamp() * 1e6, tf.int64))
    return getattr(graph, _RUN)


def parsed(plan: Plan, records: tf.data.Dataset, on_unusual: Callable[[], None]) -> tf.data.Dataset:
    """The same elements as those of `read`, for a plan whose records come from TensorFlow."""
    assert plan.parsing is not None and plan.batch is not None
    parser = _ops.hold(native.Parser(json.dumps(_parsing(plan.parsing.front)), on_unusual))
    specs = _element_specs(plan)

    def parse(batch: tf.Tensor) -> tuple[tf.Tensor, ...]:
        tensors = _ops.parse(parser, batch, [spec.dtype for spec in specs])
        for tensor, spec in zip(tensors, specs, strict=True):
            tensor.set_shape(spec.shape)
        return tuple(tensors)

    for step in plan.kept:
        records = applied(step, records)
    batches = records.batch(plan.batch.number("batch_size"), bool(plan.batch.number("drop_remainder", 0)))
    return batches.map(tf.autograph.experimental.do_not_convert(parse), tf.data.AUTOTUNE, deterministic=True)


def _element_specs(plan: Plan) -> tuple[tf.TensorSpec, ...]:
    columns = plan.parsing.column_specs() if plan.parsing else []
    carried = (tf.TensorSpec(None, carrier(spec.dtype)) for spec in columns)
    return tf.TensorSpec([], tf.int64), tf.TensorSpec([None], tf.string), *carried


def _paths(names: list[bytes]) -> list[bytes]:
    """The names, if tfrush can read what TensorFlow would read by them."""
    for name in names:
        if b"\0" in name or (b"://" in name and not name.startswith((*_SCHEMES, b"file://"))):
            raise Unsupported(f"only TensorFlow can read {os.fsdecode(name.partition(b'?')[0])!r}")
    if url := next((name for name in names if name.startswith(_SCHEMES)), None):
        # TensorFlow finds its credentials in its own way.
        try:
            with contextlib.suppress(NotCountableError):
                native.check_access(json.dumps({"paths": [list(url)]}))
        except (Error, OSError, ValueError) as error:
            raise Unsupported(f"tfrush cannot open the first URL ({error})") from None
    return names


def _grouping(plan: Plan) -> object:
    if plan.batch is not None:
        size, drops = plan.batch.number("batch_size"), plan.batch.number("drop_remainder", 0)
        return {"batches": {"size": size, "drop_remainder": bool(drops)}}
    row_bytes = plan.parsing.row_bytes if plan.parsing else 0
    return {"chunks": {"most": max(1, min(_CHUNK_ROWS, _CHUNK_BYTES // max(row_bytes, 1)))}}


def _parsing(front: Front) -> object:
    columns = list(dict.fromkeys(front.read + front.columns))
    specs = {f"column {number}": column.spec for number, column in enumerate(columns)}
    lists = front.feature_lists
    return {
        "schema": _specs.schema_spec(specs, batched=True, real_rows=None),
        "forms": list(map(_form, front.read)),
        "expectations": {
            "features": [(blob(key), demand) for key, demand in front.features.items()],
            "feature_lists": None if lists is None else [(blob(key), presence) for key, presence in lists.items()],
        },
    }


def _form(column: Column) -> object:
    """How the column becomes tensors, as the core's `Form`."""
    return {
        "ragged_rank": int(column.is_list),
        "int32_splits": column.int32_splits,
        "value_shape": column.shape[1:].as_list() if column.is_list else [],
        "is_text": column.dtype == tf.string,
    }
