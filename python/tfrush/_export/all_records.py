"""Finds specs that fit all the records, where the user has given none.

The specs of a sample nearly always do. So the records are read with those, and a record that has another feature or
does not fit ends the attempt. Only then are all the records surveyed, and read a second time.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from .._bulk import BulkRead, with_schema_options
from .._dataset import Dataset, ReadOptions, ReadPlan, records
from .._dataset.dataset import Features, with_features
from .._errors import ParseError
from .._files import Files
from .._progress import Amount, Progress
from .._specs.rows import row_rule
from .packed import PackedTable

Result = TypeVar("Result")


class Attempt(NamedTuple):
    """A read, and the packed table whose specs it has, if there is one."""

    read: BulkRead
    table: PackedTable | None


def read_all_records(
    files: Files | Dataset,
    features: Features,
    options: ReadOptions,
    consume: Callable[[Attempt], Result],
    *,
    unpadded: bool = False,
) -> Result:
    """Gives one epoch to `consume`, which may be called a second time if it raises a `ParseError`."""
    if options.get("epochs", 1) != 1:
        raise ValueError("exporting makes one pass, so it takes no epochs")
    dataset = files.replace(**options) if isinstance(files, Dataset) else records(files, **options)
    if dataset.plan.files is None:
        raise ValueError("a mix is endless, so it cannot be exported: export its inputs")
    if features is not None and row_rule(dataset.plan.specs) is not None:
        raise TypeError("a packed or windowed Dataset takes no features: choose its columns with select")
    plan = dataset.plan.with_options(epochs=1)

    def attempt(plan: ReadPlan, table: PackedTable | None = None) -> Result:
        plan.check()
        read = BulkRead(plan, dataset.cursor, unpadded=unpadded)
        with Progress("reading", plan.options["progress"], lambda: Amount(read.rows, None), unit="records"):
            return consume(Attempt(read, table))

    if isinstance(features, Mapping):
        return attempt(with_features(plan, features))
    table = None
    if isinstance(files, Dataset) and features is None:
        # A map has been written for the Dataset's columns as they are.
        if plan.inferred is None or plan.has_map:
            return attempt(plan)
        features = plan.inferred or None
        guess: ReadPlan | None = plan
    elif (table := _packed_table(plan, features)) is not None:
        guess = plan.replace(specs=table.specs)
    else:
        guess = _sampled(plan, features)
    # Skipping would pass over the very records that show the guess to be wrong.
    if guess is not None and (table is not None or not plan.skips):
        wants_all = features is None and not plan.transforms and bool(guess.specs)
        try:
            return attempt(with_schema_options(guess, exhaustive=wants_all), table)
        except ParseError:
            surveyed = with_features(plan, features, everything=True)
            if surveyed.specs == guess.specs:
                raise
        # Outside the handler, the first attempt's columns are no longer kept alive by its traceback.
        return attempt(surveyed)
    return attempt(with_features(plan, features, everything=True))


def _sampled(plan: ReadPlan, features: Features) -> ReadPlan | None:
    """None if the sample lacks a feature that is asked for, which may just be rare."""
    with contextlib.suppress(ValueError):
        return with_features(plan, features)
    return None


def _packed_table(plan: ReadPlan, features: Features) -> PackedTable | None:
    """The description of the files, narrowed to the columns that are asked for."""
    files = plan.file_sets[0]
    table = PackedTable.of(files.paths, files.options["storage_options"])
    if table is None or features is None:
        return table
    return table.only(features) if isinstance(features, list | tuple) else None
