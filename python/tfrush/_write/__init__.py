"""Writing: users' columns become flat values and splits here, and records in Rust."""

from .files import Writer, write

__all__ = ["Writer", "write"]
