"""Writes the records as columns, in bounded memory: a folder of NAME.npy files, a .npz file or a .parquet file.

Without -f it takes every feature, with bytes as they are stored. 'tfrush inspect' offers specs that decode them.
"""

from __future__ import annotations

import argparse
import os

from .._errors import Error
from .._export import export, load
from . import console
from .arguments import UsageError, add_features, add_files, add_force
from .features import chosen
from .inputs import Inputs
from .outputs import claim_local
from .progress import Progress


def configure(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument("out", metavar="OUT", help="a folder, or a name that ends in .npz or .parquet")
    add_features(parser)
    parser.add_argument("--skip-bad", action="store_true", help="leave out records that are damaged or do not parse")
    add_force(parser)


def run(arguments: argparse.Namespace) -> None:
    inputs = Inputs.of(arguments)
    out = claim_local(arguments.out, inputs.paths, arguments.force)
    suffix = os.path.splitext(out)[1].lower()
    if suffix in (".csv", ".json", ".jsonl", ".npy", ".tsv") or (
        suffix not in (".npz", ".parquet") and os.path.isfile(out)
    ):
        raise UsageError("OUT must be a folder, which gets a .npy file for each column, or end in .npz or .parquet")
    on_error = "skip" if arguments.skip_bad else "raise"
    specs = chosen(inputs, arguments.feature, on_error)
    if not specs:
        raise Error("the files hold no features, so there is nothing to export")
    with Progress("exporting"):
        export(inputs.dataset(specs, on_error=on_error), out)
    rows = _rows(out, suffix)
    console.result(
        arguments.json,
        {"records": rows, "path": out, "features": {name: repr(spec) for name, spec in specs.items()}},
        f"Exported {console.plural(rows, 'record')} of {console.plural(len(specs), 'feature')} to {out}.",
    )


def _rows(out: str, suffix: str) -> int:
    if suffix == ".parquet":
        import pyarrow.parquet

        return int(pyarrow.parquet.read_metadata(out).num_rows)
    return len(next(iter(load(out).values())))
