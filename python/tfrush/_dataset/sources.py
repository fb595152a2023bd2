"""Where a Dataset's records come from: files, a part of them, or a mix of such."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, NamedTuple

from .._files import option_pairs, unmasked
from .._native import reading
from .options import Options


class Cut(NamedTuple):
    """The records between two fractions of the whole, in a seeded order or else in file order."""

    start: float
    end: float
    seed: int | None


@dataclasses.dataclass(frozen=True)
class FileSet:
    """The records of some files, narrowed by each of `cuts` in turn."""

    paths: tuple[str, ...]
    compression: str
    storage_options: dict[str, Any] | None = dataclasses.field(repr=False)
    cuts: tuple[Cut, ...] = ()
    #: Each file's number of records as metadata states it, which spares `len` the index.
    counts: tuple[int, ...] | None = None
    #: Ascending `(start, stop)` record numbers, counted across the files, to which `cuts` then apply.
    spans: tuple[tuple[int, int], ...] | None = None

    @functools.cached_property
    def native(self) -> reading.Source:
        """It holds the indexes, and is made again after unpickling."""
        paths, pairs = [unmasked(path) for path in self.paths], option_pairs(self.storage_options)
        whole = reading.Source(paths, self.compression, pairs).described(self.counts, self.spans)
        return functools.reduce(lambda source, cut: source.cut(*cut), self.cuts, whole)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "native"}

    def cut(self, cut: Cut) -> FileSet:
        part = dataclasses.replace(self, cuts=(*self.cuts, cut))
        vars(part)["native"] = self.native.cut(*cut)
        return part

    def with_options(self, options: Options) -> FileSet:
        changed = dataclasses.replace(self, compression=options.compression, storage_options=options.storage_options)
        return self if changed == self else changed

    def best_shuffle(self, options: Options) -> str:
        """What `shuffle=True` means for these files."""
        if "_best_shuffle" not in vars(self):
            local = all(path.startswith("/") for path in self.paths)
            plain = local and all(compression == "none" for _, _, compression in self.native.facts(options.native()))
            vars(self)["_best_shuffle"] = "global" if plain else "blocks"
        return str(vars(self)["_best_shuffle"])


def kind_of_shuffle(files: FileSet, shuffle: bool | str, options: Options) -> str | None:
    """The option `shuffle` as the core takes it."""
    return files.best_shuffle(options) if shuffle is True else shuffle or None


class Ingredient(NamedTuple):
    """One input of a mix. The weights of all add up to 1."""

    files: FileSet
    shuffle: bool | str
    seed: int
    first_epoch: int
    weight: float


@dataclasses.dataclass(frozen=True)
class Mix:
    """An endless stream drawn from its ingredients."""

    ingredients: tuple[Ingredient, ...]


def native_reading(source: FileSet | Mix, options: Options) -> reading.Reading:
    """The core's description of the order, and of this rank's share of it."""
    rest = options.seed, options.dealing, options.native()
    if isinstance(source, FileSet):
        return reading.Reading(source.native, kind_of_shuffle(source, options.shuffle, options), *rest)
    inputs = [
        (files.native, kind_of_shuffle(files, shuffle, options), seed, first_epoch, weight)
        for files, shuffle, seed, first_epoch, weight in source.ingredients
    ]
    return reading.Reading.mix(inputs, *rest)
