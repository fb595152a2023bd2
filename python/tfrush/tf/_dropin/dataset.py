"""The dataset that users hold."""

from __future__ import annotations

import contextlib
import copy
import functools
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from .. import _private as private
from .._call import IS_NATIVE
from .._private import tf
from . import assembly
from .lowering import describe, lower
from .program import Unsupported
from .steps import Files, Step, find_files, numbers

# Methods that give a dataset, and that TensorFlow always runs.
_OPAQUE = """bucket_by_sequence_length cache concatenate enumerate filter flat_map group_by_window ignore_errors
interleave rebatch rejection_resample scan sparse_batch take_while unbatch unique window""".split()  # noqa: SIM905


@dataclass
class _Built:
    """The dataset that runs, and where each step runs. Unless it `is_lowered`, it is the reference."""

    dataset: Any
    lines: list[tuple[str, str, str]] = field(default_factory=list)
    is_lowered: bool = False
    moves_a_count: bool = False


class Dataset(private.Facade):
    """A `tf.data.Dataset` that remembers how it was made from its files."""

    def __init__(self, reference: Any, files: Callable[[], Files], steps: tuple[Step, ...] = ()) -> None:
        super().__init__(reference)
        self._files, self._steps = files, steps
        self._built: _Built | None = None
        self._is_sealed = False  # it has a step that cannot be made again later, so every step is made at once
        self._lock = threading.RLock()

    @property
    def element_spec(self) -> Any:
        """The type of an element, as TensorFlow's own dataset has it."""
        return self._reference.element_spec

    def __iter__(self) -> Any:
        built = self._build()
        if not built.is_lowered or not tf.executing_eagerly():
            return iter(built.dataset)
        with tf.device("CPU"):
            return private.Iterator(built.dataset)

    def _fastest(self) -> Any:
        return self._build().dataset

    def _build(self) -> _Built:
        with self._lock:
            if self._built is None:
                try:
                    self._built = self._lowered()
                except Unsupported as reason:
                    self._built = self._fallback(str(reason))
                # A graph that nobody foresaw must cost its speed, not the user's run.
                except Exception as error:
                    self._built = self._fallback(f"tfrush failed to lower this pipeline ({error!r})")
            return self._built

    def _fallback(self, reason: str) -> _Built:
        lines = [("TFRecordDataset", "TensorFlow", reason), *((str(step), "TensorFlow", "") for step in self._steps)]
        return _Built(self._reference, lines)

    def _lowered(self) -> _Built:
        if not private.OLDEST <= tuple(map(int, tf.__version__.split(".")[:2])) <= private.NEWEST:
            raise Unsupported(f"this tfrush does not know TensorFlow {tf.__version__}")
        if not IS_NATIVE:
            raise Unsupported("this build of TensorFlow does not let tfrush define its op")
        if private.in_debug_mode():
            raise Unsupported("tf.data is in debug mode")
        graph = private.home(self._reference)
        if graph is not None and graph.building_function:
            raise Unsupported("the dataset is made inside a traced function")
        with contextlib.ExitStack() as scope:
            scope.enter_context(tf.init_scope() if graph is None else graph.as_default())
            scope.enter_context(tf.control_dependencies(None))
            lowering = lower(self._files(), self._steps)
            dataset = assembly.build(lowering, self._steps)
        lines = [(str(step), *describe(lowering, step, at)) for at, step in enumerate(self._steps)]
        return _Built(dataset, [("TFRecordDataset", "native", ""), *lines], True, lowering.moves_a_count)

    def _then(self, step: Step, *, seals: bool = False) -> Dataset:
        result = Dataset(step.reference, self._files, (*self._steps, step))
        if step.name == "ignore_errors" and (reason := self._why_errors_differ()):
            result._built, result._is_sealed = result._fallback(reason), True
        elif seals or self._is_sealed:
            built, result._is_sealed = self._build(), True
            line = (str(step), "TensorFlow", "tfrush has no form of it" if seals else "")
            dataset = step.again(built.dataset) if built.is_lowered else step.reference
            result._built = _Built(dataset, [*built.lines, line], built.is_lowered, built.moves_a_count)
        return result

    def _why_errors_differ(self) -> str | None:
        """Why the elements that follow an error might not be TensorFlow's."""
        built = self._build()
        places = [(step.name, line[1]) for step, line in zip(self._steps, built.lines[1:], strict=True)]
        # The optimiser fuses a map with a batch that follows at once, and then an error costs that whole batch.
        kept = [(name, place) for name, place in places if place != "native" or name == "map" or "batch" in name]
        if _maps_before(("batch", "TensorFlow"), kept) or (
            _maps_before(("batch", "native"), kept) and not _maps_before(("batch", "native"), places)
        ):
            return "how much an error costs before a batch depends on TensorFlow's optimiser"
        return "what take, skip and shard count depends on which elements fail" if built.moves_a_count else None

    def _call(self, name: str, known: tuple[int, ...] | None, /, *args: Any, **kwargs: Any) -> Dataset:
        def again(dataset: Any) -> Any:
            return getattr(dataset, name)(*args, **kwargs)

        step = Step(name, again(self._reference), again, known)
        return self._then(step, seals=name in _OPAQUE)

    def _counted(self, name: str, counts: tuple[Any, ...], label: str | None) -> Dataset:
        """A method whose arguments are numbers, which are read now: the user may change an array later."""
        reference = getattr(self._reference, name)(*counts, name=label)
        known = numbers(*(-1 if count is None else count for count in counts))
        if known and name == "shard" and not 0 <= known[1] < known[0]:
            known = None
        return self._then(Step(name, reference, lambda ds: getattr(ds, name)(*known or counts, name=label), known))

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        """As `tf.data.Dataset.repeat`."""
        return self._counted("repeat", (count,), name)

    def take(self, count: Any, name: str | None = None) -> Dataset:
        """As `tf.data.Dataset.take`."""
        return self._counted("take", (count,), name)

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        """As `tf.data.Dataset.skip`."""
        return self._counted("skip", (count,), name)

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> Dataset:
        """As `tf.data.Dataset.shard`."""
        return self._counted("shard", (num_shards, index), name)

    def prefetch(self, buffer_size: Any, name: str | None = None) -> Dataset:
        """As `tf.data.Dataset.prefetch`."""
        return self._counted("prefetch", (buffer_size,), name)

    def shuffle(
        self, buffer_size: Any, seed: Any = None, reshuffle_each_iteration: bool | None = True, name: str | None = None
    ) -> Dataset:
        """As `tf.data.Dataset.shuffle`."""
        reshuffle = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        reference = self._reference.shuffle(buffer_size, seed, reshuffle, name=name)
        if tf.executing_eagerly():
            seeds = numbers(*private.shuffle_seeds(reference))
        else:
            seeds = numbers(*(0 if part is None else part for part in tf.compat.v1.get_seed(seed)))
        # One order for good must be the same in every dataset that is made from this one, wherever it runs.
        if seed is None and not reshuffle and seeds == (0, 0):
            return self.shuffle(buffer_size, 1 + secrets.randbelow(2**31 - 2), False, name)
        if seed is None and seeds and seeds != (0, 0):
            seed = seeds[1]
            if not tf.executing_eagerly():
                reference = self._reference.shuffle(buffer_size, seed, reshuffle, name=name)
        size = numbers(buffer_size)
        valid = size and seeds and (size[0] > 0 or size[0] == tf.data.UNKNOWN_CARDINALITY)
        known = (*size, *seeds, reshuffle) if valid and size and seeds else None
        size_again = size[0] if size else buffer_size
        return self._then(Step("shuffle", reference, lambda ds: ds.shuffle(size_again, seed, reshuffle, name), known))

    def map(
        self,
        map_func: Any,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Dataset:
        """As `tf.data.Dataset.map`. The function is traced once."""
        reference = self._reference.map(map_func, num_parallel_calls, deterministic, *args, **kwargs)
        known = numbers(0 if num_parallel_calls is None else num_parallel_calls)
        calls = known[0] or None if known else num_parallel_calls

        def again(dataset: Any) -> Any:
            return private.map_again(dataset, reference, calls, deterministic)

        return self._then(Step("map", reference, again, known))

    def _batch(self, name: str, size: Any, drop_remainder: Any, /, **kwargs: Any) -> Dataset:
        known = numbers(size, drop_remainder)
        if known is None or known[0] < 1:
            return self._call(name, None, size, drop_remainder=drop_remainder, **kwargs)
        reference = getattr(self._reference, name)(size, drop_remainder=drop_remainder, **kwargs)
        kwargs |= {"batch_size": known[0], "drop_remainder": bool(known[1])}
        return self._then(Step(name, reference, lambda dataset: getattr(dataset, name)(**kwargs), known))

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """As `tf.data.Dataset.batch`."""
        options = {"num_parallel_calls": num_parallel_calls, "deterministic": deterministic, "name": name}
        return self._batch("batch", batch_size, drop_remainder, **options)

    def ragged_batch(
        self, batch_size: Any, drop_remainder: Any = False, row_splits_dtype: Any = tf.int64, name: str | None = None
    ) -> Dataset:
        """As `tf.data.Dataset.ragged_batch`."""
        return self._batch("ragged_batch", batch_size, drop_remainder, row_splits_dtype=row_splits_dtype, name=name)

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: Any = False,
        name: str | None = None,
    ) -> Dataset:
        """As `tf.data.Dataset.padded_batch`."""
        shapes, values = tf.nest.map_structure(lambda leaf: leaf, (padded_shapes, padding_values))
        options = {"padded_shapes": shapes, "padding_values": values, "name": name}
        return self._batch("padded_batch", batch_size, drop_remainder, **options)

    def with_options(self, options: Any, name: str | None = None) -> Dataset:
        """As `tf.data.Dataset.with_options`."""
        return self._call("with_options", (), copy.deepcopy(options), name=name)

    def apply(self, transformation_func: Callable[[Any], Any]) -> Any:
        """As `tf.data.Dataset.apply`."""
        result = transformation_func(self)
        return result if isinstance(result, Dataset) else super().apply(lambda _: result)

    def snapshot(self, *args: Any, **kwargs: Any) -> Any:
        """As `tf.data.Dataset.snapshot`, which knows a pipeline by its graph and so runs in TensorFlow alone."""
        return self._reference.snapshot(*args, **kwargs)

    def fingerprint(self) -> Any:
        """As `tf.data.Dataset.fingerprint`."""
        return self._reference.fingerprint()

    def save(self, *args: Any, **kwargs: Any) -> Any:
        """As `tf.data.Dataset.save`, which may checkpoint its iterator and so runs in TensorFlow alone."""
        return self._reference.save(*args, **kwargs)

    def cardinality(self) -> Any:
        """As `tf.data.Dataset.cardinality`."""
        return self._reference.cardinality()

    def options(self) -> Any:
        """As `tf.data.Dataset.options`."""
        return self._reference.options()

    def make_one_shot_iterator(self) -> Any:
        """As the method of `tf.compat.v1.data.Dataset`."""
        return tf.compat.v1.data.make_one_shot_iterator(self)

    def make_initializable_iterator(self, shared_name: str | None = None) -> Any:
        """As the method of `tf.compat.v1.data.Dataset`."""
        return tf.compat.v1.data.make_initializable_iterator(self, shared_name)

    output_types = property(tf.compat.v1.data.get_output_types)
    output_shapes = property(tf.compat.v1.data.get_output_shapes)
    output_classes = property(tf.compat.v1.data.get_output_classes)


def _maps_before(batch: tuple[str, str], places: list[tuple[str, str]]) -> bool:
    return any(name == "map" and following == batch for (name, _), following in pairwise(places))


def _opaque(name: str) -> Callable[..., Dataset]:
    @functools.wraps(getattr(tf.data.Dataset, name))
    def method(self: Dataset, *args: Any, **kwargs: Any) -> Dataset:
        return self._call(name, (), *args, **kwargs)

    return method


for _name in _OPAQUE:
    setattr(Dataset, _name, _opaque(_name))


class TFRecordDataset(Dataset):
    """`tf.data.TFRecordDataset`, with the same arguments, elements and error types, many times faster.

    It takes over the steps that follow it, the parsing in `map` above all, as far as that is sure to give the same
    elements. TensorFlow runs the others. `tfrush.tf.explain` tells which are which.

    Args:
        filenames: A path, a list, array or tensor of paths, or a dataset of them.
        compression_type: `None` or `""`, `"GZIP"` or `"ZLIB"`.
        buffer_size: Matters only where TensorFlow reads the files.
        num_parallel_reads: How many files give their records in turns. All cores are used whatever it is.
        name: A name for the operation.
    """

    __module__ = "tfrush.tf"

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        arguments = (compression_type, buffer_size, num_parallel_reads)
        reader = private.TFRecordDataset(filenames, *arguments, name=name)
        super().__init__(reader, functools.partial(find_files, reader, *arguments))


def explain(dataset: Any) -> str:
    """Says, in a line for each step of a dataset, whether it runs natively or in TensorFlow, and why."""
    if not isinstance(dataset, tf.data.Dataset):
        raise TypeError(f"explain takes a tf.data.Dataset, not {type(dataset).__name__}")
    if isinstance(dataset, Dataset):
        lines = dataset._build().lines
        steps, places = (max(len(line[at]) for line in lines) for at in (0, 1))
        return "\n".join(f"{step:{steps}}  {place:{places}}  {why}".rstrip() for step, place, why in lines)
    sources = [explain(source) for source in private.sources(dataset, Dataset)]
    if not sources:
        return "TensorFlow runs all of it: it does not start at a tfrush.tf.TFRecordDataset that is made outside it"
    return "\n\n".join([*sources, "TensorFlow runs all that follows"])
