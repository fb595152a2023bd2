"""Reads and writes TFRecord files at memory speed.

`tfrush.tf`, `.torch`, `.jax`, `.keras` and `.ray` each import their framework, when they are first used.
"""

import importlib as _importlib
from types import ModuleType as _ModuleType

from ._arrays import RaggedArray, SparseArray
from ._dataset import Dataset, count, mix, read, records
from ._errors import CorruptRecordError, Error, ParseError
from ._export import export, load, to_numpy
from ._infer import infer
from ._native import __version__
from ._parse import parse, parse_sequence
from ._specs import CenterCrop, Fixed, Image, Padded, Ragged, RandomCrop, Raw, Steps, Tensor
from ._tfds import tfds
from ._write import Writer, write

__all__ = [
    "CenterCrop", "CorruptRecordError", "Dataset", "Error", "Fixed", "Image", "Padded", "ParseError", "Ragged",
    "RaggedArray", "RandomCrop", "Raw", "SparseArray", "Steps", "Tensor", "Writer", "__version__", "count", "export",
    "infer", "load", "mix", "parse", "parse_sequence", "read", "records", "tfds", "to_numpy", "write",
]  # fmt: skip


def __getattr__(name: str) -> _ModuleType:
    if name in ("jax", "keras", "ray", "tf", "torch"):
        return _importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
