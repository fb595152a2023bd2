"""Parsing records that are already in memory."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._native import parsing
from ._specs import FixedLenSequenceFeature, Spec, Steps, compile_schema, normalize
from ._specs.layouts import encoded, label
from ._specs.schema import compile_columns, named_spec

_Named = tuple[tuple[str, Spec], ...]
_Parsed = dict[str, Any]


def parse(serialized: bytes | Iterable[bytes], features: Mapping[str, Any]) -> _Parsed:
    """Parses one serialized Example or SequenceExample, or a list of them as a batch.

    Args:
        serialized: `bytes`, which gives arrays without a batch axis; or a list or array of `bytes`.
        features: Output names and their specs, tfrush's or `tf.io`'s. A random crop is that of seed 0 and epoch 0, and
            the record's number is its position in `serialized`.

    Raises:
        ParseError: For the first record that does not fit.
    """
    records, batched = _records(serialized)
    element: _Parsed = _schema(tuple(normalize(features).items()), batched).parse(records)
    return element


def parse_sequence(
    serialized: bytes | Iterable[bytes],
    context: Mapping[str, Any] | None = None,
    sequences: Mapping[str, Any] | None = None,
) -> tuple[_Parsed, _Parsed, _Parsed]:
    """Parses SequenceExamples as `tf.io.parse_sequence_example` does.

    Args:
        serialized: As for `parse`.
        context: The specs of the context features.
        sequences: The specs of the feature lists, each with or without `Steps` around it. A name may also be in
            `context`.

    Returns:
        The context, the sequences, and the int64 number of steps of each `tf.io.FixedLenSequenceFeature`.
    """
    if not context and not sequences:
        raise ValueError("context and sequences are both empty: name at least one feature")
    steps = {name: named_spec(name, given) for name, given in (sequences or {}).items()}
    steps = {name: spec if isinstance(spec, Steps) else Steps(spec) for name, spec in steps.items()}
    parts = (tuple(normalize(specs).items()) if specs else () for specs in (context, steps))
    records, batched = _records(serialized)
    results: tuple[_Parsed, _Parsed, _Parsed] = ({}, {}, {})
    for (part, name), column in _sequence_schema(*parts, batched).parse(records).items():
        results[part][name] = column
    return results


@functools.lru_cache(32)
def _schema(specs: _Named, batched: bool) -> parsing.Schema:
    return compile_schema(dict(specs), batched=batched, real_rows=None)


@functools.lru_cache(32)
def _sequence_schema(context: _Named, sequences: _Named, batched: bool) -> parsing.Schema:
    """A schema whose outputs are named by pairs: which of the three results, and the name in it."""
    columns, outputs = [], []
    for part, specs in enumerate((context, sequences)):
        own_columns, own_outputs = compile_columns(specs)
        columns += own_columns
        outputs += [((part, name), dtype) for name, dtype in own_outputs]
    for name, spec in sequences:
        if isinstance(spec, Steps) and isinstance(spec.spec, FixedLenSequenceFeature):
            columns.append(parsing.Column.step_counts(label(name), encoded(name if spec.key is None else spec.key)))
            outputs.append(((2, name), np.dtype(np.int64)))
    return parsing.Schema(columns, outputs, batched, False)


def _records(serialized: Any) -> tuple[list[bytes], bool]:
    """The records, and whether they are a batch."""
    serialized = serialized.numpy() if hasattr(serialized, "numpy") else serialized
    if isinstance(serialized, np.ndarray):
        if serialized.dtype.kind == "S":
            raise TypeError(f"an array of dtype {serialized.dtype} drops trailing zero bytes: pass a list of bytes")
        serialized = serialized.tolist()
    if isinstance(serialized, bytes | bytearray | memoryview):
        return [bytes(serialized)], False
    if isinstance(serialized, str) or not isinstance(serialized, Iterable):
        raise TypeError(f"expected bytes or a list of bytes, not {type(serialized).__name__}")
    return [record if type(record) is bytes else _as_bytes(record) for record in serialized], True


def _as_bytes(record: Any) -> bytes:
    record = record.numpy() if hasattr(record, "numpy") else record
    if not isinstance(record, bytes | bytearray | memoryview):
        raise TypeError(f"expected each record as bytes, not {type(record).__name__}")
    return bytes(record)
