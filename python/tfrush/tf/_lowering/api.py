"""What users call."""

from __future__ import annotations

from typing import Any

from .dataset import Lowered, lowered, outcome
from .hooks import add_hooks
from .objects import WANTED, Objects
from .private import TensorFlowReader, TensorFlowReaderV1, tf


def accelerate(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """A dataset with the same `element_spec` and elements, in which tfrush reads and parses the TFRecord files.

    Call it on the finished pipeline: it does not take over steps that are added later. With nothing to gain, it gives
    `dataset` itself. Where TensorFlow keeps the reading or the parsing, a `FallbackWarning` says why.
    """
    _check(dataset, "accelerate")
    add_hooks()
    return lowered(dataset)


def explain(dataset: tf.data.Dataset) -> str:
    """Says, in a line for each step of a dataset, whether it runs natively or in TensorFlow, and why.

    For a dataset that has not been accelerated, it says what `accelerate` would do.
    """
    _check(dataset, "explain")
    parts = [each for each in Objects(dataset).datasets if isinstance(each, Lowered)]
    texts = [str(part.outcome.report) for part in parts]
    if (report := outcome(dataset).report).lines:
        texts.append(str(report))
    elif not parts:
        return "TensorFlow runs all of it: it reads no TFRecord files that tfrush can find"
    elif dataset._variant_tensor is not parts[0]._variant_tensor:
        texts.append("TensorFlow runs all that follows")
    return "\n\n".join(texts)


def _check(dataset: object, function: str) -> None:
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(f"{function} takes a tf.data.Dataset, not {type(dataset).__name__}")


class TFRecordDataset(TensorFlowReader):  # type: ignore[misc]
    """`tf.data.TFRecordDataset`, with the same arguments. Every pipeline that is made from it is accelerated.

    Args:
        filenames: A path, a list, array or tensor of paths, or a dataset of them.
        compression_type: `None` or `""`, `"GZIP"` or `"ZLIB"`.
        buffer_size: Matters only where TensorFlow reads the files.
        num_parallel_reads: How many files give their records in turns. All cores are used whatever it is.
        name: A name for the operation.
    """

    __module__ = "tfrush.tf"

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        add_hooks()
        is_tf1 = not tf.compat.v1.executing_eagerly_outside_functions()
        # The datasets of TF1 have methods of their own, such as `make_one_shot_iterator`.
        dataset = TensorFlowReaderV1(*args, **kwargs) if is_tf1 and cls is TFRecordDataset else super().__new__(cls)
        setattr(dataset, WANTED, True)
        if tf.inside_function():
            # The dataset that calls this function keeps its graph, and not what was made in it.
            setattr(tf.compat.v1.get_default_graph(), WANTED, True)
        return dataset
