"""The frozen description of a read, which every part of the package works from."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from .._native import parsing, reading
from .._process import cached_property
from .._progress import Amount, Progress
from .._specs import ColumnType, Spec, column_types, output_names, schema_spec
from . import options as read_options
from .options import ReadOptions
from .sources import FileSet, Ingredient, Mix, file_name
from .transforms import Map, Select, Transform


@dataclasses.dataclass(frozen=True)
class ReadPlan:
    """What to read, in which order, and what to make of it. It can be compared and pickled."""

    source: FileSet | Mix
    #: None gives each record's payload.
    specs: dict[str, Spec] | None
    #: Every option, with a checked value.
    options: ReadOptions = dataclasses.field(repr=False)
    transforms: tuple[Transform, ...] = ()
    #: None if the user gave the specs. Otherwise the names for which they were inferred, and () for all features.
    inferred: tuple[str, ...] | None = None
    #: Lets a batch end early at about this size, for a pass that joins the batches and saves no state.
    batch_bytes: int | None = None
    #: Columns of a fixed size then have no values in the batches, and `iterator.take_whole` gives all their rows.
    whole_columns: bool = False
    #: False spares an iteration the sampling of its files, by which a state would know them.
    saves_state: bool = True
    #: Further keyword arguments of `schema_spec`.
    schema_options: dict[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def of_files(
        cls, paths: Sequence[str], specs: dict[str, Spec] | None = None, **options: Unpack[ReadOptions]
    ) -> ReadPlan:
        """A plan for files whose patterns have been expanded."""
        checked = read_options.checked(options)
        return cls(FileSet(tuple(paths), read_options.of_files(checked)), specs, checked)

    def replace(self, **fields: Any) -> ReadPlan:
        """The plan with other fields. It keeps the compiled schema and the types where those still hold."""
        new = dataclasses.replace(self, **fields)
        if "schema" in vars(self) and new.specs is self.specs and new._schema_arguments() == self._schema_arguments():
            vars(new)["schema"] = self.schema
        has_same_columns = new.specs is self.specs and new.options["pad_remainder"] == self.options["pad_remainder"]
        if "column_types" in vars(self) and has_same_columns:
            vars(new)["column_types"] = self.column_types
        return new

    def with_options(self, **changes: Unpack[ReadOptions]) -> ReadPlan:
        """The plan with other options of `read`, which are checked."""
        options = read_options.checked(changes, self.options)
        source = self.source
        if isinstance(source, FileSet) and source.options != read_options.of_files(options):
            source = dataclasses.replace(source, options=read_options.of_files(options))
        return self.replace(source=source, options=options)

    def with_paths(self, paths: Sequence[str]) -> ReadPlan:
        """The plan for all the records of other files."""
        return self.replace(source=FileSet(tuple(paths), read_options.of_files(self.options)))

    def check(self) -> None:
        """Refuses specs that clash, and a `select` of columns that there will not be."""
        self.schema  # noqa: B018  Compiling the schema checks the specs against each other.
        if self.transforms and isinstance(self.transforms[0], Select):
            if self.specs is None:
                raise TypeError("select needs columns, and records() gives bytes: use read()")
            self.transforms[0].check([*output_names(self.specs), *filter(None, [self.options["pad_remainder"]])])

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("schema", "column_types")}

    @property
    def files(self) -> FileSet | None:
        """The source, unless it is a mix."""
        return self.source if isinstance(self.source, FileSet) else None

    @property
    def file_sets(self) -> list[FileSet]:
        """The source, or each input of a mix."""
        return [self.source] if isinstance(self.source, FileSet) else [each.files for each in self.source.ingredients]

    @property
    def _ingredients(self) -> tuple[Ingredient, ...]:
        return self.source.ingredients if isinstance(self.source, Mix) else ()

    @property
    def has_inputs_with_own_specs(self) -> bool:
        """Whether it is a mix whose inputs differ in their specs. `specs` are then those of the first."""
        return any(each.specs != self._ingredients[0].specs for each in self._ingredients[1:])

    @property
    def skips(self) -> bool:
        return self.options["on_error"] == "skip"

    @property
    def full_batches(self) -> bool:
        """Whether every batch has `batch_size` rows."""
        return self.options["drop_remainder"] or self.options["pad_remainder"] is not None

    @property
    def has_map(self) -> bool:
        return any(isinstance(transform, Map) for transform in self.transforms)

    @property
    def rank(self) -> int:
        return (self.options["shard"] or (0, 1))[0]

    @property
    def world(self) -> int:
        return (self.options["shard"] or (0, 1))[1]

    @property
    def threads(self) -> int:
        return self.options["threads"] or reading.usable_cores()

    @property
    def shuffle(self) -> bool | str:
        """False, "global" or "blocks": the option, with True resolved."""
        return self.files is not None and self.files.resolved(self.options["shuffle"], self.specs)

    def _schema_arguments(self) -> dict[str, Any]:
        batched = self.options["batch_size"] is not None
        inputs = [each.specs for each in self._ingredients] if self.has_inputs_with_own_specs else []
        return {"batched": batched, "real_rows": self.options["pad_remainder"], "inputs": inputs, **self.schema_options}

    @cached_property
    def schema(self) -> parsing.Schema:
        return parsing.Schema(json.dumps(schema_spec(self.specs, **self._schema_arguments())))

    @cached_property
    def column_types(self) -> Mapping[str, ColumnType]:
        """The types of the columns that the core delivers. Payloads have none."""
        return column_types(self.specs, self.options["pad_remainder"]) if self.specs else {}

    def core_options(self) -> dict[str, object]:
        """The core's `Options`. It passes over the names that it does not know."""
        own = {name: value for name, value in self.options.items() if not read_options.OPTIONS[name].is_of_files}
        folder = read_options.cache_folder()
        saves_state = self.saves_state and self.batch_bytes is None
        internal = {"batch_bytes": self.batch_bytes, "whole_columns": self.whole_columns, "saves_state": saves_state}
        return own | internal | {"index_folder": folder and file_name(folder)}

    def _core_order(self) -> dict[str, object]:
        if isinstance(self.source, FileSet):
            return {"shuffle": self.shuffle or "file_order"}
        inputs = [
            {"shuffle": each.resolved_shuffle() or "file_order", "seed": each.seed}
            | {"first_epoch": each.first_epoch, "weight": each.weight}
            for each in self.source.ingredients
        ]
        return {"shuffle": "file_order", "mix": inputs}

    def open(self) -> reading.Read:
        """The core's read of this plan, which has no transforms."""
        sources = [files.native for files in self.file_sets]
        return reading.Read(sources, self.schema, json.dumps(self.core_options() | self._core_order()))

    def facts_by_set(self) -> list[list[reading.FileFacts]]:
        """For each of `file_sets`, the size, sample and compression of every file, as it is now."""
        options = json.dumps(self.core_options())
        return [files.native.facts(options) for files in self.file_sets]

    def facts(self) -> list[reading.FileFacts]:
        """The same in one list."""
        return [file for files in self.facts_by_set() for file in files]

    def index(self, *, beside: bool = False, must_store: bool = False) -> list[int]:
        """Makes sure that every file has an index, and gives its number of records.

        Args:
            beside: Put the index beside the data, and not in the cache.
            must_store: Raise OSError if the cache cannot take the index.
        """
        options = json.dumps(self.core_options())
        with self.index_bar():
            return [count for files in self.file_sets for count in files.native.index(options, beside, must_store)]

    def index_bar(self) -> Progress:
        """A context that shows a bar while an index is being built, if that takes long."""

        def scanned_bytes() -> Amount | None:
            amounts = [Amount(*files.native.index_progress()) for files in self.file_sets]
            total = sum(amount.total or 0 for amount in amounts)
            return Amount(sum(amount.done for amount in amounts), total) if total else None

        return Progress("Indexing", self.options["progress"], scanned_bytes)

    def num_records(self) -> int:
        """The records of one epoch, before sharding and with any that are damaged. It may build the index."""
        with self.index_bar():
            return _finite(self.open().records())

    def steps(self) -> int:
        """The elements that this rank gets of a whole epoch, with any that are skipped. It may build the index."""
        with self.index_bar():
            return _finite(self.open().steps())


def _finite(count: int | None) -> int:
    if count is None:
        raise TypeError("a mix is endless, so it has no length")
    return count
