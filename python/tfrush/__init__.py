"""Reads and writes TFRecord files at memory speed."""

import importlib as _importlib

from ._errors import CorruptRecordError, Error, ParseError
from ._native import __version__

_HOMES = {
    "_arrays": "RaggedArray SparseArray",
    "_specs": "CenterCrop Fixed Image Padded Ragged RandomCrop Raw Steps Tensor",
    "_parse": "parse parse_sequence",
    "_infer": "infer",
    "_dataset": "Dataset count mix read records",
    "_write": "Writer write",
    "_export": "export load to_numpy",
    "_tfds": "tfds",
}


def __getattr__(name):
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(_importlib.import_module(f".{home}", __name__), name)
    raise AttributeError(name)
