"""A thread that copies elements to a device ahead of the consumer."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from .._dataset.streams import FORKED, NOTHING, Item, Stream

#: Returns when a copy has finished. It holds the copy's host memory, which must not be reused before that.
Finish = Callable[[], object]


class Transfer:
    """How a framework takes elements to its device."""

    def start(self) -> None:
        """Prepares the thread that will `send`."""

    def send(self, element: Any) -> tuple[Any, Finish | None]:
        """Starts the copy. Returns what `receive` takes, and a Finish unless the host memory may go at once."""
        raise NotImplementedError

    def receive(self, sent: Any) -> Any:
        """The element for the consumer, on the consumer's thread."""
        return sent


class Ahead(Stream):
    """The items of another stream, of which `depth` have been sent before they are asked for."""

    def __init__(self, stream: Stream, transfer: Transfer, depth: int) -> None:
        self.reader, self._stream, self._transfer = stream.reader, stream, transfer
        #: The seconds for which the consumer has waited.
        self.waited = 0.0
        self._process, self._closed = os.getpid(), False
        self._ready: SimpleQueue[Item | BaseException | None] = SimpleQueue()
        self._permits: SimpleQueue[None] = SimpleQueue()
        for _ in range(depth):
            self._permits.put(None)
        self._thread = threading.Thread(target=self._work, name="tfrush-transfer", daemon=True)
        self._thread.start()

    def _work(self) -> None:
        # One copy stays unfinished, so that the next is queued behind it and the bus never idles.
        unfinished: list[Finish] = []
        failure = None
        try:
            try:
                self._transfer.start()
                while self._permits.get() is None and not self._closed and self._send_next(unfinished):
                    if len(unfinished) > 1:
                        unfinished.pop(0)()
            finally:
                while unfinished:
                    unfinished.pop(0)()
        except BaseException as error:
            failure = error
        self._ready.put(failure)

    def _send_next(self, unfinished: list[Finish]) -> bool:
        item = self._stream.pull()
        if item is None:
            return False
        if item[0] is not NOTHING:
            sent, finish = self._transfer.send(item[0])
            unfinished.extend(filter(None, [finish]))
            item = sent, *item[1:]
        self._ready.put(item)
        return True

    def pull(self) -> Item | None:
        if os.getpid() != self._process:
            raise RuntimeError(FORKED)
        start = time.perf_counter()
        outcome = None if self._closed else self._ready.get()
        self.waited += time.perf_counter() - start
        self._permits.put(None)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def map_wait(self) -> float | None:
        return self._stream.map_wait()

    def close(self) -> None:
        self._closed = True
        self._stream.close()
        self._permits.put(None)
        # The garbage collector may close it from its own thread.
        if os.getpid() == self._process and threading.current_thread() is not self._thread:
            # A thread that is still inside the user's function leaves when that returns, and finishes its copies.
            self._thread.join(5)
            self.reader.close()
        # The iterator keeps this stream for its statistics, which must not keep batches on the device.
        ready, self._ready = self._ready, SimpleQueue()
        ready.put(None)
