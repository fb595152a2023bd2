"""Streams of steps, and the threads that run ahead of their consumer.

Ctrl-C can strike between any two calls, also just after a step has been handed over. So a stream does not count what
it has given. Its consumer asks for each step by number, and may ask for the latest one again.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Protocol

from .._native.reading import ForkGuard, Step

#: Closing waits this long for the threads. One that is still inside the user's function leaves when that returns.
_CLOSING_SECONDS = 1


class Stream(Protocol):
    """One thread at a time may call `get`."""

    def get(self, number: int) -> Step | None:
        """The step with this number, which is that of the latest step or one more. None at the end."""

    def close(self) -> None: ...


class _Slot:
    """The place of one step in a chain of them."""

    def __init__(self) -> None:
        # It is held until the slot is filled. Unlike an Event, a bare lock is safe from KeyboardInterrupt.
        self.pending = threading.Lock()
        self.pending.acquire()
        self.outcome: Step | BaseException | None = None
        self.next: _Slot | None = None
        self.was_given = False

    def open(self) -> None:
        # The thread that closes the stream may have opened it already.
        with contextlib.suppress(RuntimeError):
            self.pending.release()


class RunAhead:
    """Applies a function to the steps of another stream, on threads of its own, and keeps their order.

    Args:
        source: It is closed with this stream.
        work: The function. It gets only steps that have an element.
        name: What the function does, for the threads' names and for statistics.
        threads: How many threads call it.
        depth: How many steps may be ready or under way beyond the latest that was given.
        on_exit: Each thread calls it before it leaves.
    """

    def __init__(
        self,
        source: Stream,
        work: Callable[[Step], Step],
        name: str,
        threads: int,
        depth: int,
        on_exit: Callable[[], None] = lambda: None,
    ) -> None:
        self.name = name
        #: The seconds for which the consumer has waited.
        self.waited = 0.0
        self._source = source
        self._work = work
        self._on_exit = on_exit
        self._wanted_threads = threads
        self._threads: list[threading.Thread] = []
        self._fork_guard = ForkGuard()
        self._is_closed = False
        self._permits: SimpleQueue[None] = SimpleQueue()
        for _ in range(depth):
            self._permits.put(None)
        # The consumer is at the head of the chain of slots. The threads take turns to lengthen its tail.
        self._head = self._tail = _Slot()
        self._head_number = self._tail_number = 0
        self._turn = threading.Lock()

    def get(self, number: int) -> Step | None:
        if self._is_closed:
            return None
        while len(self._threads) < self._wanted_threads:
            thread = threading.Thread(target=self._run, name=f"tfrush-{self.name}", daemon=True)
            thread.start()
            self._threads.append(thread)
        if number != self._head_number and self._head.next is not None:
            self._head = self._head.next
            self._head_number = number
        slot = self._head
        start = time.perf_counter()
        with slot.pending:
            self.waited += time.perf_counter() - start
        if not slot.was_given:
            slot.was_given = True
            self._permits.put(None)
        if isinstance(slot.outcome, StopIteration):
            raise RuntimeError(f"the function given to {self.name} raised StopIteration") from slot.outcome
        if isinstance(slot.outcome, BaseException):
            raise slot.outcome
        return None if self._is_closed else slot.outcome

    def _run(self) -> None:
        try:
            while self._permits.get() is None and not self._is_closed:
                self._fill_next_slot()
        finally:
            self._on_exit()

    def _fill_next_slot(self) -> None:
        try:
            with self._turn:
                slot = self._tail
                self._tail = slot.next = _Slot()
                self._tail_number += 1
                step = self._source.get(self._tail_number - 1)
            slot.outcome = self._work(step) if step is not None and step.has_element else step
        except BaseException as error:
            slot.outcome = error
        slot.open()

    def close(self) -> None:
        self._is_closed = True
        self._source.close()
        # The iterator keeps this stream for its statistics, which must not keep any batches.
        slot: _Slot | None = self._head
        self._head = self._tail = _Slot()
        self._head.open()
        while slot is not None:
            slot.open()
            slot = slot.next
        for _ in range(self._wanted_threads + 1):
            self._permits.put(None)
        # The garbage collector may close the stream from one of its own threads.
        if not self._fork_guard.is_forked and threading.current_thread() not in self._threads:
            deadline = time.monotonic() + _CLOSING_SECONDS
            for thread in self._threads:
                thread.join(max(0, deadline - time.monotonic()))
            # While a thread was inside the source, that could only be told to stop.
            self._source.close()
