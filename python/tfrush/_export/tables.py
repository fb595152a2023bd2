"""Exporting to an Arrow table, and to Parquet."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Generator
from pathlib import Path

from .._extras import needs
from .all_records import Attempt
from .free_memory import within_memory
from .gather import joined_in_memory
from .result_size import refuse_if_too_large

with needs("arrow"):
    import pyarrow as pa

    from .._arrow import record_batches
    from .._arrow.batches import record_batch
    from .._arrow.types import restored, with_natural_types

_ROW_GROUP_BYTES = 32 << 20


def as_table(attempt: Attempt) -> pa.Table:
    """All the rows, in memory."""
    read = attempt.read
    refuse_if_too_large(read.plan)
    if attempt.table is not None or read.plan.has_map or any(column.listed for column in read.types.values()):
        # These are converted, which would double the memory if it were done for all the rows at once.
        with contextlib.closing(_batches(attempt)) as parts:
            table = pa.Table.from_batches(list(within_memory(parts)))
    else:
        # Whole columns get huge pages, which is faster than getting small fresh ones for each of the reader's batches.
        columns = read.selected(joined_in_memory(read, packed_strings=True))
        table = pa.Table.from_batches([record_batch(columns, read.types)])
    is_inferred = read.plan.inferred is not None and not read.plan.has_map and attempt.table is None
    return with_natural_types(table) if is_inferred else table


def write_parquet(attempt: Attempt, path: Path) -> None:
    """Writes a row group whenever enough batches have come."""
    import pyarrow.parquet as pq

    with contextlib.closing(_batches(attempt)) as batches, path.open("xb") as file:
        first = next(batches)
        with pq.ParquetWriter(file, first.schema) as writer:
            group = []
            size = 0
            for batch in itertools.chain([first], batches):
                group.append(batch)
                size += batch.nbytes
                if size >= _ROW_GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group = []
                    size = 0
            if group:
                writer.write_table(pa.Table.from_batches(group))


def _batches(attempt: Attempt) -> Generator[pa.RecordBatch, None, None]:
    content = attempt.table and attempt.table.arrow_schema
    schema = pa.ipc.read_schema(pa.py_buffer(content)) if content else None
    with contextlib.closing(record_batches(attempt.read)) as batches:
        for batch in batches:
            yield batch if schema is None else restored(batch, schema)
