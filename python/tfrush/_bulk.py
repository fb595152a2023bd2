"""One pass over a Dataset for a consumer that wants all its rows, and does not care where batches end."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
from collections.abc import Generator, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _tree
from ._arrays import PackedStrings, RaggedArray, SparseArray
from ._dataset.cursor import Cursor
from ._dataset.iterator import Iterator as DatasetIterator
from ._dataset.iterator import take_whole
from ._dataset.plan import ReadPlan
from ._dataset.transforms import DrawKey, transformed
from ._parse import parse
from ._specs import ColumnType, Key
from ._specs.rows import row_rule

Column: TypeAlias = NDArray[Any] | PackedStrings | RaggedArray | SparseArray | list[Any]
Batch: TypeAlias = dict[Key, Column]

#: A batch is small enough to be copied on while it is in cache, and large enough to hide Python's cost for a column.
_BATCH_BYTES = 4 << 20
#: A batch whose values all go straight into whole columns only tells how far the pass has come.
_WHOLE_BATCH_BYTES = 32 << 20
_BYTES_PER_COLUMN = 2 << 10
_MOST_ROWS = 1 << 15
#: The reader cannot foresee how far an image expands, so it gets few of them at a time.
_MOST_COMPRESSED_ROWS = 16
_LEAST_BATCHES_AHEAD = 6
_STACKED_ROWS = 16
_NO_DRAWS = DrawKey(0, 0, 0)


def in_large_batches(plan: ReadPlan, cursor: Cursor, *, whole: bool = False) -> ReadPlan | None:
    """A plan with the same rows in batches of a few megabytes. None if the rows depend on the size of the batches."""
    has_remainder_rule = plan.full_batches and plan.options["batch_size"] is not None
    if plan.has_map or plan.world > 1 or has_remainder_rule or cursor.step:
        return None
    types = plan.column_types.values()
    # A row that is skipped would leave a gap in a whole column.
    whole = whole and not plan.skips
    is_all_whole = whole and bool(types) and all(each.row_bytes is not None for each in types)
    size = max(_WHOLE_BATCH_BYTES if is_all_whole else _BATCH_BYTES, len(types) * _BYTES_PER_COLUMN)
    rows = min(size // (sum(each.row_bytes or 0 for each in types) + 1) + 1, _MOST_ROWS)
    if any(each.compressed and each.row_bytes is None for each in types):
        rows = min(rows, _MOST_COMPRESSED_ROWS)
    memory = min(int(plan.options["memory"]), size * max(2 * plan.threads, _LEAST_BATCHES_AHEAD))
    plan = plan.with_options(batch_size=rows, drop_remainder=False, memory=memory)
    return plan.replace(batch_bytes=size, whole_columns=whole)


def with_schema_options(plan: ReadPlan, **options: bool) -> ReadPlan:
    """The plan with further arguments of `schema_spec`."""
    return plan.replace(schema_options=plan.schema_options | options)


class BulkRead:
    """The columns of an iteration, each under one name. The Dataset's own epoch does not move.

    A `select` is not applied to each batch. It only narrows what is decoded, and `element` applies it to the result.

    Args:
        unpadded: Lists whose width would follow each batch stay as long as they are stored, as one schema needs.

    Attributes:
        types: Those of the columns, as far as specs tell them.
        plan: Unless it has a `map`, it has no transforms and only the features that they keep.
        rows: How many rows have come so far.
        whole: Once the batches have ended, the columns that were kept out of them, with all their rows.
    """

    def __init__(self, plan: ReadPlan, cursor: Cursor, *, unpadded: bool = False) -> None:
        if plan.options["epochs"] is None:
            raise ValueError("the Dataset is endless: take ds.replace(epochs=1), or the inputs of a mix")
        self.plan = plan
        self.rows = 0
        self.whole: Batch = {}
        self._cursor = Cursor(plan, cursor.epoch, cursor.step)
        self._moves = () if plan.has_map else plan.transforms
        self._kept: list[str] | None = None
        #: The dicts and tuples of an element, once there has been one.
        self._nesting: Any = None
        if self._moves:
            names = list(plan.column_types)
            moved = transformed({name: np.array([at]) for at, name in enumerate(names)}, self._moves, _NO_DRAWS)
            self._kept = [names[column[0]] for column in _tree.leaves(moved).values()]
            kept = set(self._kept)
            specs = {name: spec for name, spec in (plan.specs or {}).items() if kept & {name, *spec._companions()}}
            # The columns that decide the rows are read even if they are not kept.
            has_same_rows = specs and row_rule(specs) == row_rule(plan.specs)
            self.plan = plan.replace(specs=specs if has_same_rows else plan.specs, transforms=())
        if unpadded and self.plan.specs and not plan.has_map:
            self.plan = self.plan.replace(specs={name: spec._unpadded() for name, spec in self.plan.specs.items()})
        self.types: dict[Key, ColumnType] = dict(self.plan.column_types.items())

    def batches(self, *, packed_strings: bool = False, whole: bool = False) -> Generator[Batch, None, None]:
        """At least one batch, which is empty if there are no records. A map gets and gives strings as objects.

        Args:
            packed_strings: Strings come as buffers, and not as objects.
            whole: Columns of a fixed size may be decoded straight into `self.whole`. Their rows are then empty here.
        """
        plan = in_large_batches(self.plan, self._cursor, whole=whole) or self.plan
        if not plan.has_map:
            # Without a batch_size, each record then comes as a batch of one.
            plan = with_schema_options(plan, batched=True, packed_strings=packed_strings)
        names = None
        self.rows = 0
        with DatasetIterator(plan, copy.copy(self._cursor)) as elements:
            is_unbatched = plan.has_map and plan.options["batch_size"] is None
            for element in _stacked(elements) if is_unbatched else elements:
                batch = self._columns_of(element)
                names = names or batch.keys()
                if batch.keys() != names:
                    raise ValueError(f"one batch has the columns {list(names)}, and another {list(batch)}")
                self.rows += rows_in(batch)
                yield batch
        self.whole = take_whole(elements, self.rows)
        if names is None:
            yield self.empty_batch()

    def selected_batches(self) -> Generator[Batch, None, None]:
        """The batches for a file or a table, which holds just the selected columns, and takes strings as buffers."""
        with contextlib.closing(self.batches(packed_strings=True)) as batches:
            yield from map(self.selected, batches)

    def selected(self, batch: Batch) -> Batch:
        """The columns that the `select` names, in its order."""
        return batch if self._kept is None else {name: batch[name] for name in self._kept if name in batch}

    def empty_batch(self) -> Batch:
        """The batch of no records."""
        if self.plan.has_map:
            raise ValueError("the Dataset has no records, so the columns that its map would give are unknown")
        if self.plan.specs is None:
            return self._columns_of(np.empty(0, object))
        element = parse([], self.plan.specs) if self.plan.specs else {}
        if (real_rows := self.plan.options["pad_remainder"]) is not None:
            element[real_rows] = np.empty(0, bool)
        return self._columns_of(element)

    def element(self, columns: Mapping[Key, Column]) -> Any:
        """Whole columns, in the dicts and tuples of the Dataset's elements."""
        return transformed(
            _tree.map_leaves(lambda path, _: columns[_name_of(path)], self._nesting), self._moves, _NO_DRAWS
        )

    def _columns_of(self, element: Any) -> Batch:
        if self._nesting is None:
            self._nesting = _tree.map_leaves(lambda *_: True, element)
        if self.plan.specs is not None and not self.plan.has_map:
            batch: Batch = element
            return batch
        leaves = _tree.leaves(element)
        batch = {_name_of(path): _as_column(leaf) for path, leaf in leaves.items()}
        if len(batch) < len(leaves):
            raise ValueError(f"two columns would have one name: {list(map(_name_of, leaves))}")
        return batch


def rows_in(batch: Mapping[Key, Column]) -> int:
    """The length of the columns."""
    column = next(iter(batch.values()), ())
    return int(column.dense_shape[0]) if isinstance(column, SparseArray) else len(column)


def flattened(array: NDArray[Any] | PackedStrings) -> NDArray[Any] | PackedStrings:
    """The values of one row, along one axis."""
    if isinstance(array, PackedStrings):
        return PackedStrings(array.data, array.offsets, (len(array.offsets) - 1,))
    return array.reshape(-1)


def _name_of(path: _tree.Path) -> Key:
    if len(path) == 1 and isinstance(path[0], bytes):
        return path[0]
    return "/".join(map(str, path)) if path else "records"


def _as_column(given: Any) -> Column:
    """Takes what a map gives, or payloads."""
    if isinstance(given, PackedStrings | RaggedArray | SparseArray):
        return given
    if isinstance(given, list) and all(isinstance(row, np.ndarray) for row in given):
        return given
    # numpy's own string types drop trailing zero bytes.
    array = np.asarray(given, object if isinstance(given, list) and isinstance(given[0], bytes | str) else None)
    if not array.ndim:
        raise ValueError(
            f"a map gave a single {type(given).__name__} for a batch: each column needs a row for each record"
        )
    return array.astype(object) if array.dtype.kind == "U" else array


def _stacked(elements: Iterator[Any]) -> Iterator[Any]:
    """Batches of what a map gives for one record at a time."""

    def stack(records: list[dict[_tree.Path, Any]], path: _tree.Path, first: Any) -> NDArray[Any]:
        rows = [record[path] for record in records]
        if isinstance(first, RaggedArray | SparseArray) or len(set(map(np.shape, rows))) > 1:
            raise ValueError(
                "the map gives rows that make no one array: give the Dataset a batch_size, and map batches"
            )
        return np.array(rows, object if isinstance(first, bytes | str) else None)

    while group := list(itertools.islice(elements, _STACKED_ROWS)):
        records = list(map(_tree.leaves, group))
        if any(record.keys() != records[0].keys() for record in records):
            raise ValueError("the map gives other columns for some records than for others")
        yield _tree.map_leaves(functools.partial(stack, records), group[0])
