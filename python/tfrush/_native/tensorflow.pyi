from collections.abc import Callable, Sequence
from typing import Self, final

from .parsing import Schema
from .reading import Reader

__all__ = ["Marks", "Order", "calls_running", "refuse_calls", "register_op"]

def register_op(library: str, dispatch: Callable[..., object]) -> bool: ...
def refuse_calls() -> None: ...
def calls_running() -> int: ...

@final
class Order:
    def __new__(
        cls,
        paths: Sequence[str],
        compression: str,
        cycle: int,
        reshuffle_files: bool,
        calls: Sequence[tuple[str, Sequence[int], int]],
        features: Sequence[tuple[bytes, str]],
    ) -> Self: ...
    def columns(self, schema: Schema, size: int) -> Reader: ...
    def records(self, payloads: Schema, check: Schema | None, size: int, first: int) -> tuple[Reader, Marks]: ...

@final
class Marks:
    def take(self, end: int) -> list[tuple[int, int, int, tuple[str, Exception] | None]]: ...
