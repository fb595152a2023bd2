"""The spec of a SequenceExample's feature lists."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import arguments
from .base import Key, Spec
from .tf_io import SparseFeature, as_spec


class Steps(Spec):
    """A feature list of a SequenceExample. A batch is a `RaggedArray` over steps; a missing list has none.

    Args:
        spec: What each step holds: `Steps(Fixed("float32", (3,)))` gives `[B, steps, 3]`. Names in its shape are
            feature lists with as many steps, or else context features. `tf.io.FixedLenSequenceFeature` and
            `tf.io.VarLenFeature` give the padded and sparse forms of `tf.io.parse_sequence_example`.
        key: The stored name, where it is not the output's. It may also be given to `spec`.
    """

    __module__ = "tfrush"
    spec: Spec

    def __init__(self, spec: Any, *, key: Key | None = None) -> None:
        spec, key = as_spec(spec), arguments.stored_name(key)
        if isinstance(spec, Steps | SparseFeature):
            raise ValueError(f"a step cannot hold {spec!r}")
        if spec.key is not None:
            if key not in (None, spec.key):
                raise ValueError(f"Steps has key={key!r}, but its spec has key={spec.key!r}: give only one")
            spec, key = spec._replace(key=None), spec.key
        self._set(spec=spec, key=key, dtype=spec.dtype)

    def _companions(self) -> dict[str, np.dtype[Any]]:
        return self.spec._companions()
