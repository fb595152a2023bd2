"""Makes shuffled shards in the new folder OUT, and prints the code that reads them.

Images: JPEGs and PNGs, stored as they are. The folder that holds an image is its class, as in photos/cat/1.jpg.
Arrays: each .npy file is a column. A .npz file, a Parquet file or an exported folder is a table; several are joined.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..._errors import Error
from ..._files import is_url
from .. import console
from ..arguments import UsageError, add_features, add_layout, integer
from ..outputs import Shards, listed, local, names_in, staged, write_synced
from ..progress import Progress
from .images import Images
from .sources import Found, Rows, find
from .tables import Table

_SHARD_SIZE = "256MiB"
_STEM = "data.tfrecord"


def _fraction(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (share := float(text[:-1]) / 100 if text.endswith("%") else float(text)) < 1:
            return share
    raise argparse.ArgumentTypeError(f"expected a share between 0 and 1, such as 0.1, not '{text}'")


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,3})(?:[xX,]([1-9][0-9]{0,3}))?", text)):
        raise argparse.ArgumentTypeError(f"expected HEIGHTxWIDTH or one number for both, such as 224, not '{text}'")
    return int(match[1]), int(match[2] or match[1])


def _pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="folders, files, globs or URLs")
    parser.add_argument("out", metavar="OUT", help="a new or empty folder")
    parser.add_argument(
        "--validation",
        type=_fraction,
        metavar="SHARE",
        help="put this share in OUT/validation, and the rest in OUT/train",
    )
    add_layout(parser, f"default: {_SHARD_SIZE}", "none")
    add_features(parser)
    images = parser.add_argument_group("images")
    labels = images.add_mutually_exclusive_group()
    labels.add_argument(
        "--label-pattern",
        type=_pattern,
        metavar="REGEX",
        help="the class is its match in the file's name, or its first group: '^[a-z]+' for cat.12.jpg",
    )
    labels.add_argument("--no-labels", action="store_true", help="store no classes")
    images.add_argument("--size", type=_size, metavar="HxW", help="resize, and store raw pixels")
    images.add_argument(
        "--channels", type=integer(1, 4), metavar="N", help="1 for grey, 3 for RGB (default), 4 for RGBA"
    )
    images.add_argument("--skip-bad", action="store_true", help="leave out images that do not decode")


def run(arguments: argparse.Namespace) -> None:
    options, out = dict(arguments.storage_option) or None, local(arguments.out)
    if not out or os.path.isfile(out) or names_in(out, options):
        raise UsageError(f"OUT must be a new or empty folder, and '{out}' is not")
    rows = _rows(find(arguments.sources, options), arguments)
    splits = _splits(rows, arguments.validation, arguments.seed)
    size = None if arguments.shards else arguments.max_bytes or _SHARD_SIZE
    written: dict[str, Shards] = {}
    with contextlib.ExitStack() as stack:
        home = out if is_url(out) else str(stack.enter_context(staged(out)))
        for name, members in splits.items():
            shards = Shards(os.path.join(home, name, _STEM), arguments.compression, options, arguments.shards, size)
            stack.enter_context(shards.writing(_batches(rows, members), rows.stored_specs(), seed=arguments.seed))
            written[name] = shards
        if not any(shards.records for shards in written.values()):
            raise Error("there are no records to pack")
        if rows.classes is not None and not is_url(out):
            write_synced(Path(home, "classes.json"), json.dumps(rows.classes, indent=1).encode() + b"\n")
    _report(rows, written, home, out, arguments.json)


def _rows(found: Found, arguments: argparse.Namespace) -> Rows:
    if found.kind == "images":
        if arguments.feature:
            raise UsageError("--feature chooses the columns of arrays and tables, and these are images")
        return Images(found, arguments)
    for flag in ("label_pattern", "no_labels", "size", "channels", "skip_bad"):
        if getattr(arguments, flag):
            raise UsageError(f"--{flag.replace('_', '-')} is for images, and these are {found.kind} files")
    return Table(found, arguments.feature)


def _splits(rows: Rows, share: float | None, seed: int) -> dict[str, NDArray[np.bool_]]:
    """Each sub-folder's members. Every class gives its share to the validation set, to within one record."""
    if share is None:
        return {"": np.ones(rows.count, bool)}
    wanted = round(rows.count * share)
    if not 0 < wanted < rows.count:
        raise UsageError(f"--validation {share:g} of {console.plural(rows.count, 'record')} leaves one side empty")
    order = np.random.default_rng(seed).permutation(rows.count)
    if rows.labels is not None:
        order = order[np.argsort(rows.labels[order], kind="stable")]
    held_out = np.zeros(rows.count, bool)
    held_out[order[((np.arange(wanted) + 0.5) * (rows.count / wanted)).astype(np.int64)]] = True
    return {"train": ~held_out, "validation": held_out}


def _batches(rows: Rows, members: NDArray[np.bool_]) -> Iterator[dict[str, object]]:
    with Progress("packing", int(members.sum()), "records") as progress:
        for batch in rows.batches(members):
            progress.done += len(next(iter(batch.values())))
            yield batch


def _report(rows: Rows, written: dict[str, Shards], home: str, out: str, wants_json: bool) -> None:
    """What is printed is a Python program, with the summary as its comments."""
    specs = rows.read_specs()
    code = ["import tfrush", "", *([] if rows.classes is None else [f"classes = {rows.classes!r}"]), "features = {"]
    code += [*(f"    {name!r}: {spec!r}," for name, spec in specs.items()), "}"]
    summary, splits = [], {}
    for name, shards in written.items():
        paths = [os.path.join(out, os.path.relpath(path, home)) for path in shards.paths]
        folder, shuffle = os.path.join(out, name) if name else out, "" if name == "validation" else ", shuffle=True"
        summary.append(f"# Packed {console.plural(shards.records, 'record')} into {listed(paths)}")
        code.append(f"{name or 'dataset'} = tfrush.read({folder!r}, features, batch_size=32{shuffle})")
        splits[name or "train"] = {"records": shards.records, "files": paths}
    facts = {
        "records": sum(shards.records for shards in written.values()),
        "splits": splits,
        "classes": rows.classes,
        "features": {name: repr(spec) for name, spec in specs.items()},
        "skipped": rows.skipped,
        "code": "\n".join(code) + "\n",
    }
    console.result(wants_json, facts, *summary, *code)
