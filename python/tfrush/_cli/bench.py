"""Times tfrush beside tf.data's TFRecordDataset, on the same files and features. It needs the extra [tf].

Without -f it takes every feature, and decodes JPEGs and PNGs to 224x224. Each reader goes round the files until its
time is up. TensorFlow runs as its tutorial has it, and in several tuned ways of which the fastest counts.
"""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import time
from collections.abc import Generator

from .._errors import Error
from .._specs import Fixed, Image, Spec
from . import console
from .arguments import add_features, add_files, integer
from .features import chosen, holds_images, surveyed
from .inputs import Inputs, elements
from .progress import Progress

_IMAGE_SIZE = 224


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a positive number, not '{text}'")


def configure(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    add_features(parser)
    parser.add_argument("--batch-size", type=integer(1), metavar="N", help="default: 256, or fewer of large records")
    parser.add_argument("--seconds", type=_seconds, default=2.0, metavar="S", help="for each reader (default: 2)")


def run(arguments: argparse.Namespace) -> None:
    inputs = Inputs.of(arguments)
    specs = _specs(inputs, arguments.feature)
    has_images = any(isinstance(spec, Image) for spec in specs.values())
    batch_size = arguments.batch_size or min(inputs.batch_size(), 32 if has_images else 256)
    dataset = inputs.dataset(specs, batch_size=batch_size)

    def ours(epochs: int | None) -> Generator[int, None, None]:
        return (len(next(iter(batch.values()))) for batch in elements(dataset.replace(epochs=epochs), None))

    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with Progress("loading TensorFlow"):
        from ..tf._baseline import Baseline

        baseline = Baseline([(file.path, file.compression or "none") for file in inputs.files], specs, batch_size)
        with iter(dataset) as batches:
            baseline.check(next(batches))
        pipelines = baseline.pipelines()
    with Progress("timing", len(pipelines) + 2) as progress:
        # Whoever came first would otherwise pay for filling the page cache.
        _rate(ours(1), arguments.seconds)
        rates = {}
        for name, sizes in {"tfrush": ours(None), **pipelines}.items():
            progress.done += 1
            rates[name] = _rate(sizes, arguments.seconds)
    own, tutorial = rates.pop("tfrush"), rates.pop("tutorial")
    best = max(rates, key=rates.__getitem__)
    rows = [
        ["", "records/s", "tfrush's speed-up", ""],
        ["tfrush", f"{own:,.0f}", "", ""],
        ["tf.data, tuned", f"{rates[best]:,.0f}", f"{own / rates[best]:.1f}x", f"({best})"],
        ["tf.data, tutorial", f"{tutorial:,.0f}", f"{own / tutorial:.1f}x", ""],
    ]
    facts = {
        "records_per_second": {"tfrush": own, "tuned": rates[best], "tutorial": tutorial},
        "tuned": rates,
        "batch_size": batch_size,
        "features": {name: repr(spec) for name, spec in specs.items()},
    }
    setting = f"{console.plural(len(specs), 'feature')} in batches of {batch_size}, {arguments.seconds:g} s each"
    console.result(arguments.json, facts, setting, *console.table(rows, "<>><"))


def _specs(inputs: Inputs, texts: list[str]) -> dict[str, Spec]:
    report = surveyed(inputs, "bench")
    if report.faults:
        raise report.faults[0]
    if not report.records:
        raise Error("there are no records to time")
    specs = chosen(inputs, texts)
    for feature in report.features:
        if holds_images(feature) and feature.spec == Fixed(bytes) and (feature.name in texts or not texts):
            specs[feature.name] = Image(_IMAGE_SIZE)
    return specs


def _rate(sizes: Generator[int, None, None], seconds: float) -> float:
    """Records per second. The clock starts before the reader does, so what it reads ahead is not free.

    It stops at the last batch, since freeing a tf.data iterator may wait for its autotuner as long as the pass took.
    """
    start, records, elapsed = time.perf_counter(), 0, seconds
    for size in sizes:
        records += size
        if (elapsed := time.perf_counter() - start) >= seconds:
            break
    # Its threads must not run on beside the next reader.
    sizes.close()
    return records / elapsed
