"""tfrush for Ray Data."""

from ._sink import write
from ._source import read

__all__ = ["read", "write"]
