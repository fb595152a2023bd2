"""The functions that make Datasets."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Unpack

from .._files import Files, expand
from .dataset import Dataset, Features, check_mix_options, resolve_features
from .options import Options, ReadOptions
from .sources import FileSet, Ingredient, Mix
from .transforms import Rearrange


def _open(files: Files, options: ReadOptions) -> tuple[FileSet, Options]:
    checked = Options().replace(options)
    paths = tuple(expand(files, checked.storage_options))
    return FileSet(paths, checked.compression, checked.storage_options), checked


def read(files: Files, features: Features = None, **options: Unpack[ReadOptions]) -> Dataset:
    """A Dataset of the Examples or SequenceExamples in `files`, as dicts of numpy arrays.

    Args:
        files: A path, glob, folder, `name@N` shard spec or URL, or an iterable of these.
        features: Output names mapped to specs. A list of names, or None for all, infers the specs.

    Keyword Args:
        batch_size: Per rank. None, the default, gives one record at a time.
        drop_remainder: Drop each epoch's last, smaller batch. All ranks then get equally many full batches.
        pad_remainder: Fill that batch up instead, and mark the real rows in a bool column of this name.
        epochs: Passes in one iteration, 1 by default. None is endless.
        compression: "auto" tells it from each file's content; or "none", "gzip", "zlib".
        threads: By default, the cores that the process may use.
        memory: The bytes that read-ahead may hold, as an int or as "2GiB". 512 MiB by default.
        mmap: Map local files. It saves a copy, but a file that is cut short meanwhile kills the process.
        shuffle: "global" permutes all records; "blocks" mixes shuffled blocks in a window; True picks the better.
        seed: The order is a function of the seed and the epoch.
        shard: `(rank, world)`. Every record goes to exactly one rank.
        on_error: "skip" loses only the faulty records, warns, and lists them in the iterator's `skipped`.
        max_errors: With "skip", raise after this many in one iterator.
        storage_options: The endpoint and credentials for URLs.

    Raises:
        FileNotFoundError: Nothing matches one of `files`.
    """
    source, checked = _open(files, options)
    return Dataset(source, resolve_features(features, source, checked), checked)


def records(files: Files, **options: Unpack[ReadOptions]) -> Dataset:
    """A Dataset of each record's payload as `bytes`, or a list of them per batch. It takes the options of `read`.

    With `pad_remainder`, a batch is a pair of that list and the mask of its real rows.
    """
    source, checked = _open(files, options)
    return Dataset(source, None, checked)


def count(files: Files, **options: Unpack[ReadOptions]) -> int:
    """The number of records in `files`. It builds their index, or uses the one that is there."""
    return records(files, **options).num_records


def mix(datasets: Iterable[Dataset], weights: Iterable[float], **options: Unpack[ReadOptions]) -> Dataset:
    """One endless stream whose records are drawn from `datasets` by weight.

    The inputs share their specs and are unbatched and unsharded; each repeats with its own shuffle and seed.
    `options` are those of `read` that concern the stream, such as `batch_size`, `seed` and `shard`.
    """
    inputs, shares = list(datasets), [float(weight) for weight in weights]
    if len(inputs) != len(shares) or not inputs:
        raise ValueError(f"mix needs one weight for each of its datasets, not {len(shares)} for {len(inputs)}")
    total = math.fsum(shares)
    if not (all(share >= 0 for share in shares) and 0 < total < math.inf):
        raise ValueError(f"weights must be finite, not negative and not all 0, not {shares}")
    ingredients = []
    nesting = tuple(each for each in getattr(inputs[0], "_transforms", ()) if isinstance(each, Rearrange))
    for number, (dataset, share) in enumerate(zip(inputs, shares, strict=True)):
        if not isinstance(dataset, Dataset) or not isinstance(dataset._source, FileSet):
            raise TypeError(f"input {number} of the mix must be a Dataset of files, not {dataset!r}")
        own = dataset._options
        if own.batch_size is not None or own.shard is not None:
            raise ValueError(f"input {number} of the mix has a batch_size or a shard: give those to mix instead")
        if dataset._specs != inputs[0]._specs:
            raise ValueError(f"input {number} of the mix has other specs than input 0: they must share them")
        if dataset._transforms != nesting:
            raise ValueError(f"input {number} of the mix has its own map or select: apply those to the mix instead")
        ingredients.append(Ingredient(dataset._source, own.shuffle, own.seed, dataset.epoch, share / total))
    check_mix_options(options)
    on_error = "skip" if all(dataset._options.skips for dataset in inputs) else "raise"
    checked = Options(epochs=None, on_error=on_error).replace(options)
    return Dataset(Mix(tuple(ingredients)), inputs[0]._specs, checked, nesting)
