"""A running read: the core's batches with their places, and the threads that apply `map` to them."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeAlias

from .options import Options
from .position import Position, rows_taken
from .transforms import Transform, transformed

if TYPE_CHECKING:
    from .._native.reading import Reader, _News

#: In place of an element, where a step only tells of skipped records or of an epoch's end.
NOTHING: Any = object()
#: The element, its epoch, the steps that this stream has taken in that epoch, whether it ends the epoch, the news.
Item: TypeAlias = "tuple[Any, int, int, bool, _News | None]"

FORKED = (
    "this iterator was started before a fork, and its threads stayed in the parent: call iter() again in this process"
)
_MOST_MAP_THREADS = 8


class Stream:
    """Items in order. One thread at a time may pull."""

    def __init__(self, reader: Reader, start: Position, options: Options, transforms: Sequence[Transform]) -> None:
        self.reader = reader
        self._options, self._transforms = options, transforms
        self._start, self._epoch, self._steps = start, start.epoch, 0
        self._found_any = bool(start.history)

    def pull(self) -> Item | None:
        item = self._pull_plain()
        return self._transformed(item) if self._transforms and item else item

    def _pull_plain(self) -> Item | None:
        step = self.reader.next()
        if step is None:
            return None
        element, is_step, ends_epoch, news = step
        self._steps += is_step
        if element is None:
            element = NOTHING
        else:
            self._found_any = True
        item = element, self._epoch, self._steps, ends_epoch, news
        if ends_epoch:
            if not self._found_any and self._options.epochs is None:
                self.reader.close()  # Every later epoch would be empty too.
            self._epoch, self._steps, self._found_any = self._epoch + 1, 0, False
        return item

    def _transformed(self, item: Item) -> Item:
        element, epoch, steps, ends_epoch, news = item
        if element is NOTHING:
            return item
        rank, world, batch_size, _ = self._options.dealing
        before = rows_taken(self._start.history) if epoch == self._start.epoch else 0
        key = self._options.seed, epoch, before + ((steps - 1) * world + rank) * batch_size
        return transformed(element, self._transforms, key), epoch, steps, ends_epoch, news

    def map_wait(self) -> float | None:
        """The seconds for which the consumer has waited on `map`'s threads, if there are any."""
        return None

    def close(self) -> None:
        self.reader.close()


class MappedStream(Stream):
    """Applies the transforms on threads of its own, ahead of the consumer."""

    def __init__(self, reader: Reader, start: Position, options: Options, transforms: Sequence[Transform]) -> None:
        super().__init__(reader, start, options, transforms)
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        count = min(options.threads or usable, _MOST_MAP_THREADS)
        self._process, self._closed, self._waited = os.getpid(), False, 0.0
        self._turn = threading.Lock()
        # A slot takes its place in `_slots` when its item is pulled, and is filled when the item is ready.
        self._slots: SimpleQueue[SimpleQueue[Item | BaseException | None] | None] = SimpleQueue()
        self._permits: SimpleQueue[None] = SimpleQueue()
        self._threads = [threading.Thread(target=self._work, name="tfrush-map", daemon=True) for _ in range(count)]
        for _ in range(count + 2):
            self._permits.put(None)
        for thread in self._threads:
            thread.start()

    def _work(self) -> None:
        while self._permits.get() is None and not self._closed:
            slot: SimpleQueue[Item | BaseException | None] = SimpleQueue()
            try:
                with self._turn:
                    self._slots.put(slot)
                    item = self._pull_plain()
                slot.put(item and self._transformed(item))
            except BaseException as error:
                slot.put(error)
            item = None

    def pull(self) -> Item | None:
        if os.getpid() != self._process:
            raise RuntimeError(FORKED)
        start = time.perf_counter()
        slot = None if self._closed else self._slots.get()
        outcome = None if slot is None else slot.get()
        self._waited += time.perf_counter() - start
        self._permits.put(None)
        if isinstance(outcome, StopIteration):
            raise RuntimeError("the function given to map raised StopIteration") from outcome
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def map_wait(self) -> float | None:
        return self._waited

    def close(self) -> None:
        self._closed = True
        self.reader.close()
        self._slots.put(None)
        for _ in self._threads:
            self._permits.put(None)
        # The garbage collector may close it from one of its own threads.
        if os.getpid() == self._process and threading.current_thread() not in self._threads:
            deadline = time.monotonic() + 1
            for thread in self._threads:
                # A thread that is still inside the user's function leaves when that returns.
                thread.join(max(0, deadline - time.monotonic()))
            self.reader.close()
