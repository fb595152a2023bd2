"""tfrush for TensorFlow. Importing it initialises no device."""

from ._bridge import dataset, generator
from ._configure import configure
from ._devices import prefetch
from ._distribute import distribute
from ._dropin import TFRecordDataset, explain
from ._writer import TFRecordWriter

__all__ = [
    "TFRecordDataset",
    "TFRecordWriter",
    "configure",
    "dataset",
    "distribute",
    "explain",
    "generator",
    "prefetch",
]
