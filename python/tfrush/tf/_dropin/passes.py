"""The Python side of the pipeline that `assembly` builds: one pass of the native reader for each iterator."""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
import re
import secrets
from collections.abc import Generator, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import Error
from ..._native import tensorflow as native
from ..._native.parsing import Schema
from ..._specs import compile_schema
from .._call import status_of
from .front import Column
from .lowering import Lowering
from .steps import Files, Step

Arrays = tuple[NDArray[Any], ...]

# A call from TensorFlow into Python costs about as much as decoding a megabyte, so small batches travel together.
_CALL_BYTES = 2 << 20
_CALL_ROWS = 8192

# What an element of `Passes.records` is: records to deliver, or a fault of a file. A positive number marks records
# that are dropped after that many map functions.
DELIVERED, DAMAGED = 0, -1


class Passes:
    """The passes over one lowering. TensorFlow knows each by a ticket.

    Attributes:
        group: How many batches travel together, stacked on a first axis; None if each comes alone.
    """

    def __init__(self, lowering: Lowering) -> None:
        self._files, self._steps = lowering.files, lowering.order
        self._tickets = itertools.count()
        self._open: dict[int, tuple[native.Order, int]] = {}
        self._schema, self._columns = None, {}
        self._batch: tuple[int, ...] | None = None
        self._demands: dict[Any, str] = {}
        self.group: int | None = None
        parsing, files = lowering.parsing, lowering.files
        self._record_rows = self._rows = max(1, min(_CALL_BYTES // _typical_size(files), _CALL_ROWS))
        if parsing is None:
            self._make_batches(lowering.batch, self._rows)
            return
        names = {column: f"column {number}" for number, column in enumerate(parsing.front.columns)}
        specs = {name: column.spec for column, name in names.items()}
        self._schema = compile_schema(specs, batched=True, real_rows=None)
        self._demands = {column.spec.key: column.demand for column in names}
        self._columns = {names[column]: column for column in parsing.front.read}
        if parsing.batch:
            # Taking a group apart copies its lists, whose numbers may have grown from one byte to eight.
            growth = max((column.dtype.size for column in parsing.front.read if column.is_list), default=1)
            self._make_batches(parsing.batch, self._rows // growth)
        else:
            self._rows = max(1, min(self._rows, 4 * _CALL_BYTES // max(parsing.row_bytes, 1)))

    def _make_batches(self, step: Step | None, rows_in_a_call: int) -> None:
        if step and step.numbers:
            self._batch = size, _ = step.numbers
            self.group = rows_in_a_call // size if rows_in_a_call >= 4 * size else None
            self._rows = size * (self.group or 1)

    def begin(self, paths: list[bytes]) -> NDArray[np.int64]:
        """Fixes the order of a new pass, and gives its ticket."""
        steps = []
        for step, maps_before in self._steps:
            numbers = step.numbers or ()
            if step.name == "shuffle":
                size, *seeds, reshuffle = numbers
                seeds = seeds if any(seeds) else [secrets.randbits(63), secrets.randbits(63)]
                numbers = (size, *seeds, next(step.iterations) if reshuffle else -1)
            steps.append((step.name, list(numbers), maps_before))
        files = self._files
        names, demands = list(map(os.fsdecode, paths)), list(self._demands.items())
        order = native.Order(names, files.compression, files.cycle, files.reshuffled, steps, demands)
        ticket = next(self._tickets)
        self._open[ticket] = order, 0
        return np.array(ticket, np.int64)

    def columns(self, ticket: list[int]) -> Iterator[Arrays]:
        """The number of rows and the columns that are read, up to the first record that is left to TensorFlow."""
        assert self._schema is not None
        order, delivered = self._open.pop(ticket[0])
        try:
            for decoded in _elements(order.columns(self._schema, self._rows)):
                rows = len(next(iter(decoded.values())))
                yield from self._split(
                    rows, [_reshaped(column, decoded[name]) for name, column in self._columns.items()]
                )
                delivered += rows
        except (Error, OSError, _Misfit):
            self._open[ticket[0]] = order, delivered

    def batches(self, ticket: list[int]) -> Iterator[Arrays]:
        """Batches of records that are not parsed, up to the chunk of the first fault."""
        order, delivered = self._open.pop(ticket[0])
        reader, marks = order.records(_payloads(), None, self._rows, 0)
        with contextlib.closing(_elements(reader)) as chunks, contextlib.suppress(Error, OSError):
            for records in chunks:
                if marks.take(delivered + len(records)):
                    break
                yield from (arrays[1:] for arrays in self._split(len(records), [_strings(records)]))
                delivered += len(records)
            else:
                return
        self._open[ticket[0]] = order, delivered

    def _split(self, rows: int, columns: list[Any]) -> Iterator[Arrays]:
        """A chunk as whole batches, and then what remains."""
        size, drop_remainder = self._batch or (rows, False)
        whole = rows - rows % size
        for start, stop, size_here in ((0, whole, size), (whole, whole if drop_remainder else rows, rows - whole)):
            if start < stop:
                count = (stop - start) // size_here if self.group else None
                arrays = (array for column in columns for array in _part(column, start, stop, count))
                yield (np.full(() if count is None else count, size_here, np.int64), *arrays)

    def left_over(self, ticket: list[int]) -> NDArray[np.int64]:
        """A count for `take`: all if `columns` or `batches` has left records over, and otherwise none."""
        return np.array(-1 if ticket[0] in self._open else 0, np.int64)

    def records(self, ticket: list[int]) -> Iterator[Arrays]:
        """What has not been delivered: (kind, records, number), or for a fault (kind, [message], error code)."""
        order, delivered = self._open.pop(ticket[0])
        reader, marks = order.records(_payloads(), self._schema, self._record_rows, delivered)
        pending: collections.deque[Any] = collections.deque()
        end = 0
        for records in _elements(reader):
            first = at = end
            end += len(records)
            pending += marks.take(end)
            while at < end:
                start, stop, maps, fault = pending[0] if pending else (end, end, DELIVERED, None)
                kind, until = (DELIVERED, start) if at < start else (maps, min(stop, end))
                if at >= start and stop <= end:
                    pending.popleft()
                yield _fault(fault[1]) if fault and at >= start else _element(kind, records[at - first : until - first])
                at = until


def _fault(error: Exception) -> Arrays:
    code, message = status_of(error)
    return _element(DAMAGED, [_in_tensorflows_terms(message).encode()], code)


def _element(kind: int, items: list[bytes], number: int = 0) -> Arrays:
    return np.array(kind, np.int64), _strings(items), np.array(number, np.int64)


def _strings(items: list[bytes]) -> NDArray[np.object_]:
    strings = np.empty(len(items), object)
    strings[:] = items
    return strings


def _in_tensorflows_terms(message: str) -> str:
    """Names the argument `compression_type` and its values, where a message names tfrush's own option."""

    def argument(match: re.Match[str]) -> str:
        return f'compression_type="{"" if match[1] == "none" else match[1].upper()}"'

    return re.sub(r'compression="(none|gzip|zlib)"(?: or leave the option out)?', argument, message)


def _payloads() -> Schema:
    return Schema.payloads(True, False)


def _elements(reader: Any) -> Generator[Any, None, None]:
    try:
        while (step := reader.next()) is not None:
            if step[0] is not None:
                yield step[0]
    finally:
        reader.close()


def _typical_size(files: Files) -> int:
    """The mean size of the first few records, and at least 1."""
    order = native.Order(list(map(os.fsdecode, files.paths)), files.compression, 1, False, [("take", [32], 0)], [])
    sizes = [len(record) for records in _elements(order.records(_payloads(), None, 32, 0)[0]) for record in records]
    return max(1, sum(sizes) // max(1, len(sizes)))


class _Misfit(Exception):
    """A serialized tensor of another size than the map function reshapes it to."""


def _reshaped(column: Column, decoded: Any) -> Any:
    if column.reshape is None:
        return decoded
    try:
        return decoded.reshape(len(decoded), *column.reshape)
    except ValueError:
        raise _Misfit from None


def _part(column: Any, start: int, stop: int, count: int | None) -> Arrays:
    """Some rows of a column, as `count` batches. Those of a list are its values, their bounds and each one's splits."""
    if isinstance(column, np.ndarray):
        rows = column[start:stop]
        return (rows if count is None else rows.reshape(count, (stop - start) // count, *rows.shape[1:]),)
    splits = column.row_splits[start : stop + 1]
    values, splits = column.values[splits[0] : splits[-1]], splits - splits[0] if start else splits
    if count is None:
        return values, splits
    size = (stop - start) // count
    bounds = np.ascontiguousarray(splits[::size])
    return values, bounds, np.column_stack([splits[:-1].reshape(count, size), bounds[1:]]) - bounds[:-1, None]
