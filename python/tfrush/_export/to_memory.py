"""`to_numpy` and `to_arrow`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

from .._dataset import Dataset, ReadOptions
from .._dataset.dataset import Features
from .._files import Files
from .all_records import Attempt, read_all_records
from .gather import joined_in_memory
from .result_size import refuse_if_too_large

if TYPE_CHECKING:
    import pyarrow as pa


def to_numpy(files: Files | Dataset, features: Features = None, **options: Unpack[ReadOptions]) -> Any:
    """All the records as one dict of columns, as if they were one batch.

    Args:
        files: As for `read`, or a Dataset, of which it takes one epoch. Its `select` and `map` apply.
        features: As for `read`. Specs that are inferred fit all the records, and not only a sample.
        options: Those of `read`.

    Raises:
        MemoryError: The result would not fit in the free memory. `export` has no such limit.
    """
    return read_all_records(files, features, options, _as_arrays)


def to_arrow(files: Files | Dataset, features: Features = None, **options: Unpack[ReadOptions]) -> pa.Table:
    """All the records as a `pyarrow.Table`. It takes the arguments of `to_numpy`, and has its limit on memory.

    Where specs are inferred, a scalar that is sometimes absent is nullable, and bytes that are all text are strings.
    """
    from .tables import as_table

    return read_all_records(files, features, options, as_table, unpadded=True)


def _as_arrays(attempt: Attempt) -> Any:
    read = attempt.read
    refuse_if_too_large(read.plan)
    return read.element(joined_in_memory(read, packed_strings=False))
