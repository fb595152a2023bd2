"""Progress on standard error, if that is a terminal."""

from __future__ import annotations

import os
import sys
import threading
import time
from typing import Any, ClassVar, Self

#: Work that ends sooner shows nothing, and does not pay for importing rich.
_DELAY = 0.4
_INTERVAL = 0.1


class Progress:
    """A bar from rich, or without it a plain line. A thread draws it, so it moves while the core works.

    Attributes:
        done: How many of `total` units are done. Without a total there is only the count.
    """

    _current: ClassVar[Progress | None] = None

    def __init__(self, doing: str, total: float | None = None, unit: str = "") -> None:
        self.done: float = 0
        self._doing, self._total, self._unit = doing, total, unit
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._draw_until_ended, daemon=True)
        self._start = self._quiet_since = time.monotonic()
        self._is_shown = False
        self._bar: Any = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            Progress._current = self
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if Progress._current is self:
            self._ended.set()
            self._thread.join()
            self.make_room()
            Progress._current = None

    @classmethod
    def make_room(cls) -> None:
        """Takes the bar off the screen, until nothing has been printed for a moment."""
        if (self := cls._current) is None:
            return
        with self._lock:
            if self._is_shown and self._bar:
                self._bar.stop()
            elif self._is_shown:
                _draw_plainly("")
            self._is_shown, self._quiet_since = False, time.monotonic()

    def _draw_until_ended(self) -> None:
        while not self._ended.wait(_INTERVAL):
            with self._lock:
                if time.monotonic() - self._quiet_since >= _DELAY:
                    self._draw()

    def _draw(self) -> None:
        seconds = int(time.monotonic() - self._start)
        parts = [f"{self.done / self._total:.0%}"] if self._total and self.done else []
        parts += [f"{self.done:,.0f} {self._unit}"] if self._unit and self.done else []
        status = "  ".join([*parts, f"{seconds // 60}:{seconds % 60:02}"])
        if not self._is_shown:
            self._is_shown, self._bar = True, _rich_bar(self._doing)
        if self._bar is None:
            return _draw_plainly(f"{self._doing}  {status}")
        total = self._total if self.done else None
        self._bar.update(self._bar.task_ids[0], total=total, completed=self.done, status=status, refresh=True)


def _draw_plainly(line: str) -> None:
    sys.stderr.write(f"\r\x1b[K{line}")
    sys.stderr.flush()


def _rich_bar(doing: str) -> Any:
    try:
        from rich import console, progress
    except ImportError:
        return None
    bar = progress.Progress(
        doing,
        progress.BarColumn(),
        "{task.fields[status]}",
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task(doing, total=None, status="")
    bar.start()
    return bar
