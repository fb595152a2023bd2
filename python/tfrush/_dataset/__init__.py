"""Datasets: descriptions of what to read, and their iterators."""

from .dataset import Dataset
from .iterator import Iterator
from .opening import count, mix, read, records
from .options import ReadOptions

__all__ = ["Dataset", "Iterator", "ReadOptions", "count", "mix", "read", "records"]
