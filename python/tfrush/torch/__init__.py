"""tfrush for PyTorch."""

from ._iterable import IterableDataset
from ._loader import loader

__all__ = ["IterableDataset", "loader"]
