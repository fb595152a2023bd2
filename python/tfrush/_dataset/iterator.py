"""Iterating a Dataset."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn, Self

from .._errors import RecordError
from .._native.devices import Pool
from .._native.reading import ForkGuard, Step
from .._warn import warn
from .cursor import Cursor
from .plan import ReadPlan
from .state import Place
from .streams import RunAhead, Stream
from .transforms import transformed_step

#: Each of this many skipped records gets a warning; after that, each power of ten does.
_WARNED_OF = 10
#: A consumer that waits for less than this share of its time is what limits the loop.
_NEGLIGIBLE = 0.1
_MOST_MAP_THREADS = 8


class Worker(NamedTuple):
    """One of `total` readers that take turns at the steps of one rank."""

    first_turn: int = 0
    total: int = 1


_ONLY_WORKER = Worker()


def _unchanged(step: Step) -> Step:
    return step


def warn_of_skipped(error: RecordError, count: int, plan: ReadPlan) -> None:
    """Tells of a skipped record, which is the `count`-th of its iteration."""
    if count > _WARNED_OF and str(count).rstrip("0") != "1":
        return
    lost = f"bytes {error.offset} to {'the end of the stream' if error.end is None else error.end}"
    refill = ", and repeated an intact record to keep the batch full" if plan.full_batches else ""
    tally = f" ({count} so far; iterator.skipped lists them all)" if count >= _WARNED_OF else ""
    warn(f"skipped {lost}{refill}{tally}: {error}")


class Iterator:
    """One iteration of a Dataset. Its threads start with the first element, and end with `close`.

    Attributes:
        skipped: The errors of the records that `on_error="skip"` has passed over so far.
    """

    def __init__(
        self,
        plan: ReadPlan,
        cursor: Cursor | None = None,
        pool: Pool | None = None,
        *,
        on_skip: Callable[[RecordError], None] | None = None,
        worker: Worker = _ONLY_WORKER,
    ) -> None:
        """Starts at `cursor` and moves it on, whichever share of its records `plan` reads.

        Args:
            plan: What to read.
            cursor: By default, one at the start of epoch 0.
            pool: The memory that batches are decoded into.
            on_skip: It is told of each skipped record, in place of the warning.
            worker: Which of the rank's steps to take. Only an iterator that takes all of them has a state.
        """
        self.skipped: list[RecordError] = []
        self._cursor = cursor or Cursor(plan)
        self._pool = pool
        self._on_skip = on_skip
        self._worker = worker
        self._lock = threading.RLock()
        self._start_at(Place(plan, self._cursor.epoch, self._cursor.step))

    def _start_at(self, place: Place) -> None:
        self._place = place
        self._use_epoch = self._cursor.claim()
        self._is_closed = False
        self._stream: Stream | None = None
        self._close_stream: Callable[[], object] = lambda: None
        self._fork_guard: ForkGuard | None = None
        #: The threads between the core and the consumer, in the order in which an element passes them.
        self._stages: list[RunAhead] = []
        #: Applies the transforms where none is a `map`, since those are too quick to be worth threads.
        self._select: Callable[[Step], Step] = _unchanged
        self._steps_taken = 0
        self._steps_reported = 0
        self._steps_without_element = 0
        self._used_epoch: int | None = None
        self._ended_epoch: int | None = None

    @property
    def plan(self) -> ReadPlan:
        return self._place.plan

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._fork_guard is not None and self._fork_guard.is_forked:
            raise RuntimeError(
                "this iterator was started before a fork, and its threads stayed in the parent: "
                "call iter() again in this process"
            )
        while True:
            number = None
            try:
                with self._lock:
                    number = self._steps_taken
                    position = self._place.reached
                    without_element = self._steps_without_element
                    step = self._take_step(number)
                if step.has_element:
                    return step.element
            except Exception:
                self.close()
                raise
            except BaseException:
                # Ctrl-C may have struck with an element in hand. The stream gives it again at the next call.
                if number == self._steps_taken - 1:
                    self._steps_taken -= 1
                    self._steps_without_element = without_element
                    self._place.reached = position
                raise

    def _take_step(self, number: int) -> Step:
        """Counts the step as taken only in its last lines, which make no call and so cannot be interrupted."""
        step = self._fetch(number)
        if step is None:
            self._end()
        if step.has_reports and self._steps_reported <= number:
            self._report(step, number)
        if step.has_element:
            step = self._finish(step)
            is_past_a_peek = number > self._steps_without_element
            if is_past_a_peek and step.epoch != self._used_epoch:
                self._use_epoch(step.epoch)
                self._place.has_used_epoch = True
                self._used_epoch = step.epoch
        else:
            self._steps_without_element += 1
        if step.ends_epoch:
            self._ended_epoch = step.epoch
        self._place.reached = step.position
        self._steps_taken = number + 1
        return step

    def _fetch(self, number: int) -> Step | None:
        if self._is_closed:
            return None
        if self._stream is None:
            self._stream = self._open()
            self._close_stream = weakref.finalize(self, self._stream.close)
            self._fork_guard = ForkGuard()
        try:
            if number > 0:
                return self._stream.get(number)
            with self.plan.index_bar():
                return self._stream.get(number)
        except RecordError as error:
            if self.plan.skips and len(self.skipped) == self.plan.options["max_errors"]:
                error.add_note(f"max_errors={len(self.skipped)} records have been skipped already")
            raise

    def _open(self) -> Stream:
        plan = self.plan
        iteration = plan.open().start(self._place.position(), self._pool, *self._worker)
        self._place.iteration = iteration
        apply = functools.partial(transformed_step, transforms=plan.transforms, seed=plan.options["seed"])
        if not plan.has_map:
            self._select = apply if plan.transforms else _unchanged
            return iteration
        threads = min(plan.threads, _MOST_MAP_THREADS)
        self._stages = [RunAhead(iteration, apply, "map", threads, depth=threads + 2)]
        return self._stages[0]

    def _finish(self, step: Step) -> Step:
        """Does the work that is left to the consumer's thread. After an interrupt it is done again."""
        return self._select(step)

    def _end(self) -> NoReturn:
        if self._ended_epoch is not None and not self._is_closed:
            self._use_epoch(self._ended_epoch)
            self._place.has_ended = self._place.has_used_epoch = True
        raise StopIteration

    def _report(self, step: Step, number: int) -> None:
        errors = step.skipped()
        self._steps_reported = number + 1
        for error in errors:
            self.skipped.append(error)
            (self._on_skip or self._warn_of)(error)
        for message in step.warnings:
            warn(message)

    def _warn_of(self, error: RecordError) -> None:
        warn_of_skipped(error, len(self.skipped), self.plan)

    def state_dict(self) -> dict[str, Any]:
        """Where the consumer is, as small JSON. What has only been read ahead does not count.

        It assumes that all ranks have taken equally many batches, so any rank's state restores every rank.
        """
        return self._place.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from `state`, under any world size, batch size or thread count.

        The Dataset takes on the state's epoch, seed and kind of shuffle, so that its later epochs follow too.

        Raises:
            ValueError: The state is of other files, another split or subset, or another order.
        """
        place = Place.loaded(self.plan, state)
        self.close()
        self._cursor.resume(place.plan, place.epoch)
        # The place stays the same object, because a loader may be watching it.
        vars(self._place).update(vars(place))
        self._start_at(self._place)

    def stats(self) -> dict[str, Any]:
        """Where the time has gone.

        Returns:
            `elements` taken; `seconds` since the first was asked for, and of those the ones spent `waiting` for one;
            the threads' seconds in `storage` (reading, inflating, verifying), in `decoding` and in `scheduling`, which
            only one can do at a time; and the `bottleneck`: "storage", "decoding", "map", "transfer" (the copy to a
            device) or "consumer".
        """
        elements = self._steps_taken - self._steps_without_element
        if self._place.iteration is None:
            times = dict.fromkeys(["seconds", "waiting", "storage", "decoding", "scheduling"], 0.0)
            return {"elements": elements, **times, "bottleneck": "consumer"}
        core = self._place.iteration.stats()
        bottleneck = "storage" if core.fetching > core.decoding else "decoding"
        waiting = core.waiting
        for stage in self._stages:
            # A stage is to blame if its consumer waits for it much longer than it waits for its own source.
            if waiting < stage.waited / 2:
                bottleneck = stage.name
            waiting = stage.waited
        if waiting <= _NEGLIGIBLE * core.elapsed:
            bottleneck = "consumer"
        times = {"storage": core.fetching, "decoding": core.decoding, "scheduling": core.scheduling}
        return {"elements": elements, "seconds": core.elapsed, "waiting": waiting, **times, "bottleneck": bottleneck}

    def close(self) -> None:
        """Ends the threads and closes the files. Dropping the iterator does the same."""
        self._is_closed = True
        self._close_stream()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("an iterator cannot be pickled or copied: pickle its Dataset and its state_dict()")


def take_whole(ended: Iterator, rows: int) -> dict[Any, Any]:
    """The columns of all `rows` rows that an iterator has kept out of its batches, under `ReadPlan.whole_columns`."""
    iteration = ended._place.iteration
    return iteration.take_whole(rows) if iteration else {}
