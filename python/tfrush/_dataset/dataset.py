"""The Dataset class."""

from __future__ import annotations

import operator
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsIndex, Unpack

from numpy.typing import ArrayLike

from .. import _checks, _specs
from .._specs.rows import row_rule
from . import choices, rows
from .cursor import Cursor
from .description import describe
from .iterator import Iterator
from .options import OPTIONS, ReadOptions
from .plan import ReadPlan
from .sources import FileSet
from .transforms import Map, Select, Transform, transformed_step

Features = Mapping[str, Any] | Sequence[str] | None
_UNCHANGED: Any = object()


def with_features(plan: ReadPlan, features: Features, *, everything: bool = False) -> ReadPlan:
    """`plan` with the user's specs, or with those that a sample of its files, or `everything` in them, suggests."""
    if isinstance(features, Mapping):
        return plan.replace(specs=_specs.normalize(features), inferred=None)
    if features is not None and not (isinstance(features, list | tuple) and all(isinstance(n, str) for n in features)):
        raise TypeError(f"features must be a dict of specs, a list of names or None, not {features!r}")
    # Reading with given specs does not pay for importing the inference.
    from .._infer import infer_specs

    files = plan.file_sets[0]
    specs = infer_specs(
        list(files.paths),
        None if features is None else list(features),
        compression=files.options["compression"],
        storage_options=files.options["storage_options"],
        on_error=plan.options["on_error"],
        everything=everything,
    )
    return plan.replace(specs=specs, inferred=tuple(features or ()))


class Dataset:
    """A small, picklable description of what to read. `read`, `records` and `mix` make one.

    Each `iter(ds)` starts at `ds.epoch`. That advances as soon as an iterator has given two elements or has ended, so
    a loop that is left early is followed by a new order, and a peek at one element changes nothing.
    """

    __module__ = "tfrush"

    def __init__(self, plan: ReadPlan) -> None:
        plan.check()
        self.cursor = Cursor(plan)
        self._has_been_accessed = False

    @property
    def plan(self) -> ReadPlan:
        """The frozen description, from which the rest of the package works."""
        return self.cursor.plan

    def derive(self, plan: ReadPlan) -> Dataset:
        """A Dataset of `plan` that starts where this one does, and from then on counts its epochs by itself."""
        derived = Dataset(plan)
        derived.cursor.set(self.cursor.epoch, self.cursor.step)
        return derived

    def __copy__(self) -> Dataset:
        return self.derive(self.plan)

    def __repr__(self) -> str:
        return describe(self.plan, self.epoch)

    @property
    def features(self) -> dict[str, _specs.Spec] | None:
        """The specs in use, inferred ones included; None for `records`."""
        return None if self.plan.specs is None else dict(self.plan.specs)

    @property
    def shuffle(self) -> bool | str:
        """False, "global" or "blocks": the option, with True resolved."""
        return self.plan.shuffle

    @property
    def epoch(self) -> int:
        """The epoch with which the next iteration starts."""
        return self.cursor.epoch

    def set_epoch(self, epoch: int, *, step: int = 0) -> None:
        """Makes the next iteration start with `epoch`, after the `step` batches that each rank has taken of it."""
        self.cursor.set(_checks.integer("epoch", epoch), _checks.integer("step", step))

    def __iter__(self) -> Iterator:
        return Iterator(self.plan, self.cursor)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """The rows of the next iteration, for pyarrow, pandas, Polars and DuckDB. It leaves `epoch` alone."""
        from .._arrow import reader
        from .._bulk import BulkRead

        return reader(BulkRead(self.plan, self.cursor, unpadded=True)).__arrow_c_stream__(requested_schema)

    def __bool__(self) -> bool:
        return True

    @property
    def num_records(self) -> int:
        """The records of one epoch, before sharding. It may build the index."""
        self._require_no_skips()
        return self.plan.num_records()

    def _require_no_skips(self) -> None:
        if self.plan.skips:
            raise TypeError('a Dataset with on_error="skip" has no exact length')

    def _counted_epochs(self) -> int:
        """The option `epochs`, if the elements of an iteration can be counted."""
        epochs = self.plan.options["epochs"]
        if epochs is None:
            raise TypeError("an endless Dataset has no length; ds.replace(epochs=1) has that of one epoch")
        self._require_no_skips()
        return epochs

    def __len__(self) -> int:
        """How many elements the next iteration yields. It may build the index."""
        epochs = self._counted_epochs()
        steps = self.plan.steps()
        return epochs * steps - min(self.cursor.step, steps) if epochs else 0

    def __getitem__(self, index: SupportsIndex) -> Any:
        """The element that the next iteration yields at `index`. It may build the index."""
        return self._elements_at([index], self.plan)[0]

    def __getitems__(self, numbers: Iterable[SupportsIndex]) -> list[Any]:
        """The elements with these numbers in file order, read together. A map-style `DataLoader` calls this.

        The Dataset's own shuffle does not count, since a sampler has chosen the numbers. Random crops and the draws of
        a `map` are new at each call. They come from Python's `random`, which a `DataLoader` seeds in each worker.
        """
        if self.cursor.step:
            raise ValueError(
                "set_epoch(step=...) leaves out the start of the Dataset's own order, which a sampler does not follow: "
                "resume the sampler itself, or give the DataLoader a tfrush.torch.IterableDataset"
            )
        return self._elements_at(numbers, self.plan.with_options(shuffle=False, seed=random.getrandbits(64)))

    def _elements_at(self, indexes: Iterable[SupportsIndex], plan: ReadPlan) -> list[Any]:
        numbers = [operator.index(index) for index in indexes]
        places = self._places_of(numbers)
        if not self._has_been_accessed:
            # The first access may build the index, and only that one pays for a progress bar.
            plan.num_records()
            self._has_been_accessed = True
        read = plan.open()
        found = {}
        for epoch in {epoch for epoch, _ in places}:
            steps = sorted({step for own_epoch, step in places if own_epoch == epoch and step < _checks.LIMIT})
            for number, step in zip(steps, read.get(epoch, steps), strict=False):
                found[epoch, number] = transformed_step(step, plan.transforms, plan.options["seed"]).element
        for number, place in zip(numbers, places, strict=True):
            if place not in found:
                raise self._out_of_range(number)
        return [found[place] for place in places]

    def _places_of(self, numbers: list[int]) -> list[tuple[int, int]]:
        """The epoch and the step of each element. Only the read shows a step past the end of a single epoch."""
        first_epoch = self.cursor.epoch
        if self._counted_epochs() == 1 and all(number >= 0 for number in numbers):
            # This spares the usual case a look at every file.
            return [(first_epoch, self.cursor.step + number) for number in numbers]
        length = len(self)
        steps = self.plan.steps()
        places = []
        for number in numbers:
            if not -length <= number < length:
                raise self._out_of_range(number)
            later_epochs, step = divmod(min(self.cursor.step, steps) + number % length, steps)
            places.append((first_epoch + later_epochs, step))
        return places

    def _out_of_range(self, number: int) -> IndexError:
        return IndexError(f"index {number} is out of range for a Dataset of {len(self)} elements")

    def replace(self, *, features: Features = _UNCHANGED, **options: Unpack[ReadOptions]) -> Dataset:
        """The same records with other options of `read`, `features` included."""
        if self.plan.files is None:
            check_mix_options(options)
        plan = self.plan.with_options(**options)
        if features is _UNCHANGED:
            return self.derive(plan)
        if plan.has_inputs_with_own_specs:
            raise TypeError("the inputs of this mix have different specs: replace the features of each input")
        changed = with_features(plan, features)
        if row_rule(plan.specs) is not None and row_rule(changed.specs) is None:
            raise TypeError("other features would undo pack or windows: replace them before that call")
        return self.derive(changed)

    def select(self, *names: str | Sequence[str]) -> Dataset:
        """Elements become tuples of these columns. One name gives the bare array, and a list of names a dict."""
        return self._followed_by(Select.of(names))

    def map(self, fn: Callable[..., Any], rng: bool = False) -> Dataset:
        """Applies `fn` to each element, ahead of the consumer and perhaps concurrently. Results come in order.

        Args:
            fn: Takes an element, which is a whole batch.
            rng: Also pass it a numpy Generator that is keyed by the seed, the epoch and the element's position.
        """
        if not callable(fn):
            raise TypeError(f"map takes a function, not {fn!r}")
        return self._followed_by(Map(fn, _checks.flag("rng", rng)))

    def _followed_by(self, transform: Transform) -> Dataset:
        return self.derive(self.plan.replace(transforms=(*self.plan.transforms, transform)))

    def split(self, fractions: Sequence[float], seed: int = 0, shuffle: bool = True) -> list[Dataset]:
        """Disjoint Datasets that cover every record. Membership depends only on the files and these arguments.

        Args:
            fractions: Each part's share. They add up to 1.
            seed: Chooses the members.
            shuffle: False cuts in file order.
        """
        files = self._files_for("split")
        key = _checks.seed("seed", seed) if _checks.flag("shuffle", shuffle) else None
        return [self.derive(self.plan.replace(source=files.narrowed(cut))) for cut in choices.cuts(fractions, key)]

    def subset(self, which: slice | ArrayLike) -> Dataset:
        """Some of the records, with a length, shuffles, equal shards and exact resuming. It may build the index.

        Args:
            which: A slice, a sequence of record numbers, or a bool for each record. Numbers count from 0 in this
                Dataset's unshuffled order. They may repeat, and the records come in their order unless shuffled.
        """
        files = self._files_for("subset")
        choice = choices.subset(which, self.plan.num_records())
        return self.derive(self.plan.replace(source=files.narrowed(choice)))

    def pack(
        self,
        length: int,
        *,
        whole: bool = False,
        end: Mapping[str, float] | None = None,
        segments: str | None = "segment_ids",
        positions: str | None = "positions",
    ) -> Dataset:
        """Rows of `length` steps, made of the records' lists in the epoch's order. What is left is padded with 0.

        Every column must be `Ragged` or `Steps`, and equally long in a record. `batch_size`, `len`, shards, states and
        the weights of `mix` then count rows. The first use counts the records' lengths, and keeps them with the index.

        Args:
            length: The steps, such as tokens, of a row.
            whole: Cut no record, and fit the records together instead. One over `length` is then an error.
            end: Maps a column to a value that is added after each record. The other columns get 0 there.
            segments: The name of an int32 column that counts a row's records from 1, and is 0 in padding.
            positions: The name of an int32 column that counts from 0 in each segment. None leaves either out.
        """
        return self.derive(rows.packed(self.plan, length, whole, end, segments, positions))

    def windows(self, offsets: rows.Offsets, *, mask: str | None = None) -> Dataset:
        """A row for each step of each record, with some steps around it. Only those steps are decoded.

        `batch_size`, `len`, shards, states and the weights of `mix` then count rows. A shuffle mixes the steps of many
        records, in blocks. The first use counts the records' steps, and keeps them with the index.

        Args:
            offsets: Maps a `Ragged` or `Steps` column to the steps wanted, such as `[-1, 0]` or `range(8)`, which
                become its first axis, or to one number, which adds none. Past a record's ends the nearest step is
                repeated. Other columns are repeated as they are.
            mask: The name of a dict to add, with a bool column for each of `offsets` that is true where a step is real.
        """
        return self.derive(rows.windowed(self.plan, offsets, mask))

    def _files_for(self, method: str) -> FileSet:
        if self.plan.files is None:
            raise TypeError(f"a mix has no {method}: {method} its inputs")
        return self.plan.files


def check_mix_options(options: Mapping[str, object]) -> None:
    """Refuses the options that a mix takes from its inputs."""
    for name, option in OPTIONS.items():
        if options.get(name) and (option.is_of_files or name == "shuffle"):
            raise ValueError(f"a mix takes no {name}: give it to each input")
    if options.get("epochs") is not None:
        raise ValueError("a mix is endless, so it takes no epochs; itertools.islice takes a part of it")
