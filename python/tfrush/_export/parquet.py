"""Exporting to Parquet."""

from __future__ import annotations

import contextlib
import itertools
from pathlib import Path
from typing import Any

from .. import _specs as specs
from .._arrow import to_arrow
from .._extras import needs
from .one_pass import OnePass, columns_of, name_of

with needs("arrow"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_ROW_GROUP_BYTES = 32 << 20


def write_parquet(source: OnePass, path: Path) -> None:
    """Writes a row group whenever enough batches have come."""
    if source.features:
        source.read_as({name: _unpadded(spec) for name, spec in source.features.items()})

    def as_arrow(batch: Any) -> Any:
        return to_arrow({name_of(address): column for address, column in columns_of(batch).items()}, source.features)

    with contextlib.closing(source.named_batches()) as batches, path.open("xb") as file:
        tables = map(as_arrow, batches)
        first = next(tables)
        with pq.ParquetWriter(file, first.schema) as writer:
            group, size = [], 0
            for table in itertools.chain([first], tables):
                for ours, theirs in zip(first.schema, table.schema, strict=True):
                    if ours != theirs:
                        raise ValueError(
                            f"column {ours.name!r}: one batch of it is {ours.type}, and another {theirs.type}"
                        )
                group.append(table)
                size += table.nbytes
                if size >= _ROW_GROUP_BYTES:
                    writer.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
            if group:
                writer.write_table(pa.Table.from_batches(group))


def _unpadded(spec: specs.Spec) -> specs.Spec:
    """A file has one schema, so lists whose width would follow each batch stay as long as they are stored."""
    match spec:
        case specs.Padded(length=None):
            return specs.Ragged(spec.dtype, key=spec.key)
        case specs.FixedLenSequenceFeature():
            return specs.Ragged(spec.dtype, spec.shape, key=spec.key)
        case specs.Steps(spec=specs.FixedLenSequenceFeature() as step):
            return specs.Steps(specs.Fixed(step.dtype, step.shape), key=spec.key)
        case specs.Steps():
            return specs.Steps(_unpadded(spec.spec), key=spec.key)
    return spec
