"""TensorFlow's own ways to read what some specs read, for `tfrush bench`."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays import RaggedArray
from .._errors import Error
from .._extras import needs
from .._specs import Fixed, Image, Ragged, Raw, Spec, Steps
from .._specs.arguments import known_sizes

with needs("tf"):
    import tensorflow as tf

_AUTOTUNE = tf.data.AUTOTUNE
_BUFFER = 1 << 20


@contextlib.contextmanager
def _as_error() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise Error(f"TensorFlow cannot read these files: {error.message}") from None


def _stored(name: str, spec: Spec) -> Any:
    """The `tf.io` spec of what is stored."""
    step = spec.spec if isinstance(spec, Steps) else spec
    dtype = tf.string if step.dtype.hasobject else tf.float32 if "float" in step.dtype.name else tf.int64
    sizes = known_sizes(getattr(step, "shape", None))
    if isinstance(step, Ragged) or (isinstance(spec, Steps) and isinstance(step, Fixed)):
        return tf.io.RaggedFeature(dtype)
    if isinstance(spec, Fixed) and sizes is not None:
        return tf.io.FixedLenFeature(sizes, dtype, spec._default_row())
    if isinstance(spec, Raw) and sizes is not None and spec.dtype.isnative:
        return tf.io.FixedLenFeature([], tf.string)
    if isinstance(spec, Image) and spec.size and spec == Image(spec.size, spec.channels, key=spec.key):
        return tf.io.FixedLenFeature([], tf.string)
    raise ValueError(
        f"feature {name!r}: bench has no TensorFlow twin of {spec!r}; "
        "it takes Fixed and Raw of known shapes, Ragged, Steps of Fixed or Ragged, and Image(size)"
    )


class Baseline:
    """Pipelines over `files`, which are pairs of a path and a compression."""

    def __init__(self, files: Sequence[tuple[str, str]], specs: Mapping[str, Spec], batch_size: int) -> None:
        self._paths = [path.encode(errors="surrogateescape") for path, _ in files]
        self._compressions = [compression.replace("none", "").upper() for _, compression in files]
        self._specs, self._batch_size = specs, batch_size
        self._keys = {name: name if spec.key is None else spec.key for name, spec in specs.items()}
        self._context: dict[Any, Any] = {}
        self._lists: dict[Any, Any] = {}
        for name, spec in specs.items():
            (self._lists if isinstance(spec, Steps) else self._context)[self._keys[name]] = _stored(name, spec)

    def _parse(self, records: Any) -> dict[str, Any]:
        """One record, or a batch."""
        is_batch, lists = records.shape.rank == 1, {}
        if self._lists:
            parse = tf.io.parse_sequence_example if is_batch else tf.io.parse_single_sequence_example
            context, lists, *_ = parse(records, self._context, self._lists)
        else:
            context = (tf.io.parse_example if is_batch else tf.io.parse_single_example)(records, self._context)
        columns = {}
        for name, spec in self._specs.items():
            value = (lists if isinstance(spec, Steps) else context)[self._keys[name]]
            if isinstance(spec, Raw):
                value = tf.reshape(tf.io.decode_raw(value, spec.dtype), [-1] * is_batch + list(spec.shape))
            elif isinstance(spec, Image):
                image = tf.io.decode_image(value, spec.channels, expand_animations=False)
                value = tf.saturate_cast(tf.round(tf.image.resize(image, spec.size)), tf.uint8)
            columns[name] = value
        return columns

    def _map(self, dataset: Any, **options: Any) -> Any:
        return dataset.map(tf.autograph.experimental.do_not_convert(lambda records: self._parse(records)), **options)

    def _records(self, buffer: int | None = None, parallel: int | None = None) -> Any:
        if len(set(self._compressions)) == 1:
            return tf.data.TFRecordDataset(self._paths, self._compressions[0], buffer, parallel)
        return self._per_file(lambda records: records, buffer, parallel)

    def _per_file(self, work: Any, buffer: int | None, parallel: int | None) -> Any:
        def one(path: Any, compression: Any) -> Any:
            return work(tf.data.TFRecordDataset(path, compression, buffer))

        files = tf.data.Dataset.from_tensor_slices((self._paths, self._compressions))
        one = tf.autograph.experimental.do_not_convert(one)
        if parallel is None:
            return files.flat_map(one)
        return files.interleave(one, num_parallel_calls=parallel, deterministic=False)

    def _batch(self, parsed: Any) -> Any:
        stored = [*self._context.values(), *self._lists.values()]
        is_ragged = any(isinstance(spec, tf.io.RaggedFeature) for spec in stored)
        return (parsed.ragged_batch if is_ragged else parsed.batch)(self._batch_size)

    def pipelines(self) -> dict[str, Generator[int, None, None]]:
        """Endless readers by their names, the first "tutorial". Each gives the sizes of its batches."""
        size, parallel = self._batch_size, {"num_parallel_calls": _AUTOTUNE, "deterministic": False}
        made = {"tutorial": self._batch(self._map(self._records().repeat()))}
        if any(isinstance(spec, Raw | Image) for spec in self._specs.values()):
            made["parallel map, then batch"] = self._batch(self._map(self._records(_BUFFER).repeat(), **parallel))
        if not any(isinstance(spec, Image) for spec in self._specs.values()):
            made["batch, then parallel parse"] = self._map(self._records(_BUFFER).repeat().batch(size), **parallel)
            if len(self._paths) > 1:
                interleaved = self._records(_BUFFER, _AUTOTUNE).repeat().batch(size)
                made["parallel reads, batch, then parallel parse"] = self._map(interleaved, **parallel)
                per_file = self._per_file(lambda records: self._map(records.batch(size)), _BUFFER, _AUTOTUNE)
                made["files parsed in parallel"] = per_file.repeat()
        return {name: _sizes(dataset.prefetch(_AUTOTUNE)) for name, dataset in made.items()}

    def check(self, ours: Mapping[str, Any]) -> None:
        """Raises unless TensorFlow's first batch has the values of `ours`. Resized images may differ in rounding."""
        with _as_error():
            theirs = next(iter(self._batch(self._map(self._records()))))
        for name, spec in self._specs.items():
            own, other = ours[name], getattr(theirs[name], "flat_values", theirs[name]).numpy()
            while isinstance(own, RaggedArray):
                own = own.values
            if isinstance(spec, Image):
                is_same = own.shape == other.shape
            else:
                is_same = np.array_equal(own.ravel(), other.ravel().astype(own.dtype), own.dtype.kind == "f")
            if not is_same:
                raise Error(f"tfrush and TensorFlow read different values of {name!r}, so their times do not compare")


def _sizes(batches: Any) -> Generator[int, None, None]:
    with _as_error():
        for batch in batches:
            yield next(iter(batch.values())).shape[0]
