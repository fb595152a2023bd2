from collections.abc import Sequence
from typing import Any, TypeAlias, final

from .devices import Pool
from .parsing import Schema

__all__ = ["Options", "Reader", "Reading", "Source"]

# The skipped records with the offsets at which they end, and the warnings.
_News: TypeAlias = tuple[list[tuple[Any, int | None]], list[str]]
# The element or None, whether it takes a step, whether it ends its epoch, and the news.
_Step: TypeAlias = tuple[Any, bool, bool, _News | None]
# Rank, world, batch size, and "keep", "drop" or "pad".
_Dealing: TypeAlias = tuple[int, int, int, str]
# World, batch size and steps.
_History: TypeAlias = Sequence[tuple[int, int, int]]

@final
class Options:
    def __new__(cls, threads: int | None, memory: int, mmap: bool, skip: bool, cache: str | None) -> Options: ...

@final
class Source:
    def __new__(cls, paths: Sequence[str], compression: str, storage_options: Sequence[tuple[str, str]]) -> Source: ...
    def cut(self, start: float, end: float, seed: int | None) -> Source: ...
    def facts(self, options: Options) -> list[tuple[int, int, str]]: ...
    def index(self, options: Options, beside: bool) -> list[int]: ...

@final
class Reading:
    def __new__(cls, source: Source, order: str | None, seed: int, dealing: _Dealing, options: Options) -> Reading: ...
    @staticmethod
    def mix(
        inputs: Sequence[tuple[Source, str | None, int, int, float]], seed: int, dealing: _Dealing, options: Options
    ) -> Reading: ...
    def records(self) -> int | None: ...
    def batches(self, records: int, history: _History) -> int: ...
    def get(self, schema: Schema, epoch: int, step: int) -> _Step | None: ...
    def start(
        self, schema: Schema, first_epoch: int, end_epoch: int, history: _History, pool: Pool | None
    ) -> Reader: ...

@final
class Reader:
    def next(self) -> _Step | None: ...
    def stats(self) -> list[float]: ...
    def close(self) -> None: ...
