"""A value of the map function for many records at once, and the way back to what TensorFlow would have made."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from .._private import tf
from .front import View


@dataclass(frozen=True, eq=False)
class Dense:
    """The records' tensors, stacked."""

    tensor: Any

    @property
    def shape(self) -> Any:
        """Of one record."""
        return self.tensor.shape[1:]


@dataclass(frozen=True, eq=False)
class Lists:
    """The records' lists, end to end. `view` is what the value makes of a record's list."""

    tensor: Any
    splits: Any
    view: View = "values"

    def seen_as(self, view: View) -> Lists:
        """Another value of the same lists."""
        return replace(self, view=view)

    def ragged(self) -> Any:
        """One row for each record."""
        return tf.RaggedTensor.from_row_splits(self.tensor, self.splits, validate=False)

    def padded(self, fill: Any) -> Any:
        """One row for each record, as long as the longest."""
        return self.ragged().to_tensor(fill)

    def of_batch(self, dtype: Any, fill: Any) -> Any:
        """The value as `parse_example` gives it."""
        if self.view == "values":
            return self.tensor
        if self.view == "splits":
            return tf.cast(self.splits, dtype)
        if self.view == "padded":
            return self.padded(fill)
        sparse = self.ragged().to_sparse()
        return sparse.indices if self.view == "indices" else sparse.dense_shape
