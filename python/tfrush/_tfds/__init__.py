"""Folders that TensorFlow Datasets prepared, read without TensorFlow."""

from .opening import tfds

__all__ = ["tfds"]
