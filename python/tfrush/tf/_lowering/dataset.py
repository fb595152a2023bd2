"""Lowers a `tf.data.Dataset` once, and gives back the original for what needs TensorFlow's own graph."""

from __future__ import annotations

import contextlib
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._process import ModuleLock
from ..._warn import warn
from .._datasets import OpDataset, as_it_is, flat_structure
from . import private
from .constants import Unsupported
from .objects import WANTED, Objects, Sealed, draws_on
from .private import tf
from .report import FallbackWarning, Line, Report
from .rewriting import Rewriter
from .steps import EagerSteps, GraphSteps, Step, opaque

#: The attribute in which a dataset keeps its `Outcome`.
_OUTCOME = "_tfrush_outcome"
_lock = ModuleLock()
#: The datasets that have been lowered. The last op of each lowering does nothing but bear a name, by which it is found
#: in the graphs of datasets that are made from it.
_originals: weakref.WeakValueDictionary[bytes, tf.data.Dataset] = weakref.WeakValueDictionary()


class Lowered(Sealed):
    """A dataset with the elements of `original`, in which tfrush runs what it can."""

    def __init__(self, original: tf.data.Dataset, found: Outcome, variant: tf.Tensor) -> None:
        self.original = original
        self.outcome = found
        super().__init__(variant)
        self._options_attr = original._options_attr

    @property
    def element_spec(self) -> Any:
        """The type of an element, as TensorFlow's own dataset has it."""
        return self.original.element_spec

    def _inputs(self) -> list[tf.data.Dataset]:
        return []

    def cardinality(self) -> tf.Tensor:
        """As `tf.data.Dataset.cardinality`."""
        return self.original.cardinality()


@dataclass
class Outcome:
    """What became of a dataset.

    Attributes:
        variant: `None` if there was nothing to gain.
        made: The datasets that `variant` is made of. None of them refers to the original, which holds this outcome.
        looped: What `for_a_loop` has made of `variant`.
    """

    report: Report
    variant: tf.Tensor | None = None
    made: Sequence[Any] = ()
    looped: tf.Tensor | None = None
    has_warned: bool = False

    def warn_once(self, line: Line) -> None:
        """Tells the user of the first step that leaves reading or parsing to TensorFlow."""
        if not self.has_warned:
            self.has_warned = True
            problem = f"TensorFlow runs the step {line.step} of this pipeline at its own speed, because {line.reason}"
            warn(f"{problem}. tfrush.tf.explain(dataset) shows every step", FallbackWarning)


def lowered(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The dataset to run in the place of `dataset`, which may be `dataset` itself."""
    found = outcome(dataset)
    if found.report.fallback:
        found.warn_once(found.report.fallback)
    if found.variant is None:
        return dataset
    with _beside(dataset):
        result = Lowered(dataset, found, found.variant)
        return private.as_v1(result) if isinstance(dataset, tf.compat.v1.data.Dataset) else result


def for_a_loop(dataset: Lowered) -> Lowered:
    """With nothing to tune, TensorFlow's autotuner only takes time, and the end of each pass waits for it."""
    found = dataset.outcome
    if not found.report.is_all_native:
        return dataset
    with _beside(dataset):
        if found.looped is None:
            found.looped = private.variant_of(as_it_is(dataset))
        return Lowered(dataset.original, found, found.looped)


def outcome(dataset: tf.data.Dataset) -> Outcome:
    """Lowers a dataset the first time that it is asked for, so that its reshuffles move on and its caches last."""
    with _lock():
        if _OUTCOME not in vars(dataset):
            found = Outcome(Report())
            objects = Objects(dataset)
            try:
                if objects.may_read_records():
                    _lower(dataset, objects, found)
            except Unsupported as reason:
                if objects.reads_records():
                    found.report.add_reader(None, str(reason))
            # A graph that nobody foresaw must cost its speed, not the user's run.
            except Exception as error:
                found.report = Report()
                found.report.add_reader(None, f"tfrush failed to lower it ({error!r}): please report that")
            vars(dataset)[_OUTCOME] = found
        known: Outcome = vars(dataset)[_OUTCOME]
        return known


def _lower(dataset: tf.data.Dataset, objects: Objects, found: Outcome) -> None:
    _check_setting()
    inner: list[tf.data.Dataset] = []

    def finished(variant: tf.Tensor) -> tf.Tensor:
        """A function's own steps may follow a dataset that was made outside it."""
        source = objects.dataset_of(private.outer_tensor(variant))
        if source is None or source is dataset or (faster := lowered(source)) is source:
            return variant
        inner.append(faster)
        rewriter.report.lines += outcome(source).report.lines
        return private.variant_of(faster)

    reference = weakref.ref(found)

    def on_unusual() -> None:
        reason = "a record is not encoded as TensorFlow writes it. Only batches with such a record are slower"
        if (alive := reference()) is not None:
            alive.warn_once(Line("that parses", "TensorFlow", f"{reason}: to mend them, write the files again"))

    with _beside(dataset):
        rewriter = Rewriter(objects.row_splits_dtype(), finished, on_unusual)
        variant = rewriter.rewrite(_steps(dataset, objects, restores=False), False)
        found.report = rewriter.report
        if rewriter.made or inner:
            name = private.metadata(f"tfrush_{uuid.uuid4().hex}")
            _originals[name] = dataset
            structure = flat_structure(dataset.element_spec)
            found.variant = tf.raw_ops.TakeDataset(input_dataset=variant, count=-1, metadata=name, **structure)
            found.made = [*rewriter.made, *inner]


def _check_setting() -> None:
    if not private.is_known_version():
        raise Unsupported(f"this tfrush does not know TensorFlow {tf.__version__}: upgrade tfrush")
    if private.in_debug_mode():
        raise Unsupported("tf.data is in debug mode")
    if private.has_remote_devices() or tf.config.list_physical_devices("TPU"):
        raise Unsupported("the pipeline may have to run in another process, where there is no tfrush")


@contextlib.contextmanager
def _beside(dataset: tf.data.Dataset) -> Iterator[None]:
    """A scope in which ops are made where those of `dataset` are."""
    variant = private.variant_of(dataset)
    with contextlib.ExitStack() as scope:
        scope.enter_context(variant.graph.as_default() if tf.is_symbolic_tensor(variant) else tf.init_scope())
        scope.enter_context(tf.control_dependencies(None))
        scope.enter_context(tf.device(variant.device or None))
        yield


def _steps(dataset: tf.data.Dataset, objects: Objects, *, restores: bool) -> Step:
    """The last step of a dataset. What has been lowered before is one step, which `restores` takes back."""

    def known(attributes: Mapping[str, Any]) -> Step | None:
        original = _originals.get(attributes["metadata"].s) if "metadata" in attributes else None
        if original is None:
            return None
        return opaque(private.variant_of(restored(original)) if restores else outcome(original).variant)

    def other(tensor: tf.Tensor) -> Step | tf.Tensor:
        source = objects.dataset_of(private.outer_tensor(tensor)) if tensor.dtype == tf.variant else None
        if source is None:
            return tensor
        return opaque(private.variant_of(restored(source)) if restores and source is not dataset else tensor)

    variant = private.variant_of(dataset)
    if not tf.is_symbolic_tensor(variant):
        return EagerSteps(objects, known).read(variant)
    last = GraphSteps(other, is_called_once=True, known=known).read(variant)
    return last if isinstance(last, Step) else opaque(last)


def restored(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The same pipeline with none of tfrush's ops. If it is run in this process after all, it is lowered again."""
    objects = Objects(dataset)
    originals = [each.original for each in objects.datasets if isinstance(each, Lowered)]
    if not originals:
        return dataset
    with _beside(dataset):
        if isinstance(dataset, Lowered):
            variant = private.variant_of(restored(dataset.original))
        else:
            variant = _steps(dataset, objects, restores=True).made()
        result = OpDataset(variant, dataset.element_spec)
    result._options_attr = dataset._options_attr
    draws_on(result, [dataset, *originals])
    setattr(result, WANTED, True)
    return private.as_v1(result) if isinstance(dataset, tf.compat.v1.data.Dataset) else result
