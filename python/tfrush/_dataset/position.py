"""How far an iteration has come."""

from __future__ import annotations

from typing import NamedTuple


class Stint(NamedTuple):
    """A part of an epoch in which each of `world` ranks took `steps` batches."""

    world: int
    batch_size: int
    steps: int


History = tuple[Stint, ...]


def extended(history: History, stint: Stint) -> History:
    """`history` and then `stint`, in the fewest stints, so that stopping and resuming leaves no trace."""
    if stint.steps == 0:
        return history
    if history and history[-1][:2] == stint[:2]:
        return (*history[:-1], stint._replace(steps=history[-1].steps + stint.steps))
    return (*history, stint)


def rows_taken(history: History) -> int:
    """By all ranks together."""
    return sum(world * batch_size * steps for world, batch_size, steps in history)


class Position(NamedTuple):
    """A place in an iteration that began with `first_epoch`."""

    first_epoch: int
    epoch: int
    history: History = ()
