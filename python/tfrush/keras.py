"""tfrush for Keras 3, on any backend."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from ._dataset import Dataset
from ._extras import needs
from ._loading.loader import Loader
from ._loading.shares import checked, share

with needs("keras"):
    import keras

__all__ = ["dataset"]


def dataset(ds: Dataset) -> Any:
    """What `model.fit`, `evaluate` and `predict` take fastest on the active backend, for any number of epochs.

    Each of Keras's epochs is one iteration of `ds`, with a new order if `ds` shuffles. Keras's own `shuffle` has no
    effect. Batches wait on the backend's device.

    Args:
        ds: A tfrush Dataset with a `batch_size`, whose elements are inputs, `(inputs, targets)` or
            `(inputs, targets, sample_weights)`, as `ds.select("x", "y")` makes them.

    Returns:
        A `tf.data.Dataset` on TensorFlow, and a `keras.utils.PyDataset` on JAX and PyTorch.
    """
    if checked(ds)._options.batch_size is None:
        raise ValueError("Keras takes batches: give the Dataset a batch_size")
    backend = keras.backend.backend()
    if backend == "tensorflow":
        from .tf._devices import prefetch

        return prefetch(ds)
    if backend not in ("jax", "torch"):
        raise ValueError(f"tfrush feeds the Keras backends tensorflow, jax and torch, not {backend!r}")
    distribution = keras.distribution.distribution()
    # Keras asks each of these processes for every n-th batch. Each reads its own share instead.
    shards = getattr(distribution, "num_data_shards", 1) if getattr(distribution, "auto_shard_dataset", False) else 1
    if shards > 1 and not ds._options.full_batches:
        raise ValueError("the processes of one model need equal batches: give drop_remainder=True or pad_remainder")
    if backend == "torch":
        from .torch import loader as torch_loader

        loader = torch_loader(ds, keras.ops.zeros(()).device if distribution is None else "cpu")
    else:
        from .jax import _HostTransfer
        from .jax import loader as jax_loader

        loader = jax_loader(ds)
        if distribution is not None:
            loader._transfer = _HostTransfer(loader._pool)
    if distribution is not None:
        loader._shard = lambda: (distribution.data_shard_id, shards) if shards > 1 else None
    return _Batches(loader, shards)


class _Batches(keras.utils.PyDataset):  # type: ignore[misc]
    """Gives the loader's next batch, whichever Keras asks for, because the Dataset has an order of its own.

    The hooks do not tell a new pass from the last one going on, as it does under `steps_per_epoch`. But Keras reads
    `num_batches` between `on_epoch_begin` and the first batch exactly when a pass starts.
    """

    def __init__(self, loader: Loader, shards: int) -> None:
        super().__init__()
        self._loader, self._shards = loader, shards
        self._batches: Iterator[Any] | None = None
        self._in_epoch = self._epoch_is_new = False

    @functools.cached_property
    def _length(self) -> int | None:
        ds = share(self._loader._dataset, self._loader._shard())
        if ds._options.epochs is None:
            return None
        if not ds._options.skips:
            return len(ds)
        # Keras must be told the number, and only reading shows how many batches are left after skipping.
        with warnings.catch_warnings(action="ignore"):
            return sum(1 for _ in ds._derive(transforms=()))

    @property
    def num_batches(self) -> int | None:
        if self._epoch_is_new:
            self._batches = None
        return self._length and self._length * self._shards

    def __len__(self) -> int:
        return len(self._loader) if self._length is None else self._length

    def __bool__(self) -> bool:
        return True

    def on_epoch_begin(self) -> None:
        self._in_epoch = self._epoch_is_new = True

    def on_epoch_end(self) -> None:
        self._in_epoch = self._epoch_is_new = False

    def __iter__(self) -> Iterator[Any]:
        return map(_as_keras_takes, self._loader)

    def __getitem__(self, index: int) -> Any:
        if not self._in_epoch:
            transfer, ds = self._loader._transfer, share(self._loader._dataset, self._loader._shard())
            return _as_keras_takes(transfer.receive(transfer.send(ds[index])[0]))
        self._epoch_is_new = False
        if self._batches is None:
            self._batches = _one_pass(self._loader, self._length)
        return _as_keras_takes(next(self._batches))


def _one_pass(loader: Loader, length: int | None) -> Iterator[Any]:
    """Exactly `length` batches, though the number that skipping leaves may differ from one order to the next."""
    given = 0
    while True:
        before = given
        with contextlib.closing(iter(loader)) as batches:
            for batch in batches:
                given += 1
                if given == length:
                    for _ in batches:  # Reaching the end advances the epoch, and ends the threads.
                        pass
                yield batch
        if given == before:
            raise ValueError("the Dataset has no batches")


def _as_keras_takes(batch: Any) -> Any:
    return batch if isinstance(batch, tuple | list | Mapping) else (batch,)
