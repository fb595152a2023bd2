"""Specs: how each feature is stored, and what to make of it."""

from .base import Spec
from .encoded import DeepPng, Encoded
from .features import Fixed, Padded, Ragged, Raw, Tensor
from .images import CenterCrop, Image, RandomCrop
from .schema import compile_schema, normalize, output_names
from .steps import Steps
from .tf_io import FixedLenSequenceFeature, RaggedFeature, SparseFeature, VarLenFeature

__all__ = [
    "CenterCrop",
    "DeepPng",
    "Encoded",
    "Fixed",
    "FixedLenSequenceFeature",
    "Image",
    "Padded",
    "Ragged",
    "RaggedFeature",
    "RandomCrop",
    "Raw",
    "SparseFeature",
    "Spec",
    "Steps",
    "Tensor",
    "VarLenFeature",
    "compile_schema",
    "normalize",
    "output_names",
]
