"""Split strings, such as `train[:75%]+test`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from .folder import Split

_EDGE = r"(?:(-?[0-9_.]+)(%|shard)?)?"
_TERM = re.compile(rf"(?P<name>[\w-]+)(?:\[(?:{_EDGE}:{_EDGE}|(?P<shard>-?[0-9]+)shard)\])?")
_FORMS = "'train', 'train[:75%]', 'train[100:200]', 'train[:2shard]', 'train+test' or 'all'"


class Selection(NamedTuple):
    """The shards that hold the records, in order, and what `FileSet` takes as its counts and spans."""

    paths: tuple[str, ...]
    counts: tuple[int, ...]
    spans: tuple[tuple[int, int], ...] | None


def select(text: str, splits: Mapping[str, Split], count: Callable[[list[str]], list[int]]) -> Selection:
    """The records that a split string stands for. `count` gives the lengths that the metadata lacks."""
    if not isinstance(text, str):
        raise TypeError(f"split must be one string, such as {_FORMS}, not {text!r}")
    paths: list[str] = []
    counts: list[int] = []
    spans: list[tuple[int, int]] = []
    total = 0
    terms = [term.strip() for term in text.split("+")]
    for term in (each for own in terms for each in (splits if own == "all" and own not in splits else [own])):
        match = _TERM.fullmatch(term)
        if match is None and term not in splits:
            raise ValueError(f"cannot understand the split {term!r}: write it as {_FORMS}")
        name = term if term in splits or match is None else match["name"]
        if name not in splits:
            raise ValueError(f"there is no split {name!r}; this dataset has {list(splits)}")
        shards, lengths = splits[name]
        lengths = count(shards) if lengths is None else lengths
        start, stop = (0, sum(lengths)) if match is None else _edges(match, lengths)
        for path, length in zip(shards, lengths, strict=True):
            if max(start, 0) < min(stop, length):
                first = spans.pop()[0] if spans and spans[-1][1] == total and start <= 0 else total + max(start, 0)
                spans.append((first, total + min(stop, length)))
                paths.append(path)
                counts.append(length)
                total += length
            start, stop = start - length, stop - length
    if not total:
        raise ValueError(f"the split {text!r} holds no records")
    return Selection(tuple(paths), tuple(counts), None if spans == [(0, total)] else tuple(spans))


def _edges(term: re.Match[str], lengths: list[int]) -> tuple[int, int]:
    """The first record of a slice and the one after its last, rounded as TFDS rounds them."""
    total = sum(lengths)
    if term["shard"] is not None:
        if not -len(lengths) <= (shard := int(term["shard"])) < len(lengths):
            raise ValueError(f"{term[0]!r} lies beyond the split's {len(lengths)} shards")
        return sum(lengths[:shard]), sum(lengths[:shard]) + lengths[shard]
    start, start_unit, stop, stop_unit = term.groups()[1:5]
    if start_unit and stop_unit and start_unit != stop_unit:
        raise ValueError(f"both ends of {term[0]!r} must have one unit")
    unit = start_unit or stop_unit

    def edge(text: str) -> int:
        try:
            number = float(text) if unit == "%" else int(text)
        except ValueError:
            raise ValueError(f"cannot understand {text!r} in the split {term[0]!r}") from None
        if unit == "shard":
            return sum(lengths[: int(number)])
        if abs(number) > (100 if unit else total):
            raise ValueError(f"{term[0]!r} lies beyond the split's {total} records")
        record = round(number * total / 100) if unit else int(number)
        return record + total if record < 0 else record

    return 0 if start is None else edge(start), total if stop is None else edge(stop)
