"""tfrush for TensorFlow."""

import importlib as _importlib

_HOMES = {
    "_bridge": "dataset generator",
    "_dropin": "TFRecordDataset explain",
    "_writer": "TFRecordWriter",
    "_devices": "configure prefetch",
    "_distribute": "distribute",
}


def __getattr__(name):
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(_importlib.import_module(f".{home}", __name__), name)
    raise AttributeError(name)
