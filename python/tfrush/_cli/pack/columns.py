"""Choosing the spec that stores a column without loss."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from ..._arrays import RaggedArray
from ..._errors import Error
from ..._specs import Fixed, Ragged, Raw, Spec, Steps, Tensor
from ..._specs.arguments import BYTES


@dataclasses.dataclass
class Form:
    """What a column's rows have been so far.

    Attributes:
        dtype: None while no value has been seen.
        depth: The number of ragged axes.
        item: The shape after those, or None if it varies.
        has_gaps: Whether some rows are null.
    """

    name: str
    dtype: np.dtype[Any] | None = None
    depth: int = 0
    item: tuple[int, ...] | None = ()
    has_gaps: bool = False

    def add(self, column: Any) -> None:
        """Takes a batch of it into account."""
        if isinstance(column, tuple):
            raise Error(f"column '{self.name}' is sparse, which pack cannot store; -f NAME takes only some columns")
        if not isinstance(column, list):
            self.has_gaps |= bool(np.ma.is_masked(column))
            return self._add_values(column, 0)
        rows = [row for row in column if row is not None]
        self.has_gaps |= len(rows) < len(column)
        if rows and isinstance(rows[0], bytes):
            return self._add_values(np.empty(1, BYTES), 0)
        for row in rows:
            self._add_values(row, 1)

    def _add_values(self, values: Any, depth: int) -> None:
        while isinstance(values, RaggedArray):
            values, depth = values.values, depth + 1
        if isinstance(values, list):
            for array in values:
                self._add_values(array, depth + 1)
            return
        dtype = BYTES if values.dtype.kind in "SUTO" else values.dtype.newbyteorder("=")
        item = values.shape[1:] if values.ndim else None
        if self.dtype is None:
            self.dtype, self.depth, self.item = dtype, depth, item
        elif depth != self.depth or dtype.hasobject != self.dtype.hasobject:
            raise Error(f"column '{self.name}' has different types in different files")
        else:
            self.dtype = dtype if dtype == self.dtype else np.result_type(dtype, self.dtype)
            self.item = item if item == self.item else None

    def spec(self) -> Spec:
        """Lists where they are exact, and raw bytes for other types and for arrays they would swell."""
        dtype, item = self.dtype, self.item
        if dtype is None:
            return Ragged(bytes)
        is_listed = dtype.hasobject or dtype.kind in "biu" or dtype.name in ("float16", "float32")
        if item is None or self.depth > 2:
            if self.depth > 1:
                raise Error(f"column '{self.name}' is nested too deeply; -f NAME takes only some columns")
            return Tensor(dtype)
        if self.depth:
            spec = Ragged(dtype, item) if is_listed else Raw(dtype, (-1, *item))
            return Steps(spec) if self.depth == 2 else spec
        if self.has_gaps and is_listed:
            return Ragged(dtype, item[1:])
        is_compact = dtype.hasobject or not item or (len(item) == 1 and dtype.name in ("float32", "int32", "int64"))
        return Fixed(dtype, item) if is_listed and is_compact else Raw(dtype, item)

    def prepared(self, column: Any, spec: Spec) -> Any:
        """The column as the writer takes it under `spec`. Raw bytes cannot be absent, so they get a stand-in."""
        if not self.has_gaps or not isinstance(spec, Raw | Tensor):
            return column
        gap = np.empty((0, *(self.item or ())), spec.dtype) if self.depth else np.full(self.item or (), np.nan)
        if isinstance(column, np.ma.MaskedArray):
            return column.filled(np.nan)
        return [gap if row is None else row for row in column] if isinstance(column, list) else column
