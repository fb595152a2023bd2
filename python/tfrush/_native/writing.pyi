from typing import Any, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

__all__ = ["Spool", "Writer"]

# Offsets, or the number and the size of equal groups.
_Splits: TypeAlias = NDArray[np.int64] | tuple[int, int]
# Numbers; strings; or strings that are each a prefix and a group of the bytes.
_Values: TypeAlias = NDArray[Any] | list[Any] | tuple[bytes, NDArray[np.uint8], _Splits]
# The key, the values, their lists, the lists' steps, and which records have the key.
_Column: TypeAlias = tuple[bytes, _Values, _Splits, _Splits | None, NDArray[np.uint8] | None]

@final
class Spool:
    def __new__(cls, folder: str) -> Self: ...
    def __len__(self) -> int: ...
    def write_columns(self, rows: int, columns: list[_Column]) -> None: ...
    def write_payloads(self, payloads: list[bytes]) -> None: ...

@final
class Writer:
    def __new__(
        cls,
        path: str,
        deflate: tuple[int, int, int, int] | None,
        storage_options: list[tuple[str, str]],
        *,
        shards: tuple[int, int] | None = None,
        max_bytes: int | None = None,
        in_place: bool = False,
    ) -> Self: ...
    def write_one(self, payload: bytes | str) -> None: ...
    def write_columns(self, rows: int, columns: list[_Column], seed: int | None = None) -> None: ...
    def write_payloads(self, payloads: list[bytes]) -> None: ...
    def write_spool(self, spool: Spool, seed: int | None) -> None: ...
    def flush(self) -> None: ...
    def finish(self) -> list[str] | None: ...
    def abandon(self) -> bool: ...
