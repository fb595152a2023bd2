"""tfrush for JAX."""

from __future__ import annotations

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ._arrays import RaggedArray
from ._checks import integer
from ._dataset import Dataset
from ._extras import needs
from ._loading.loader import Loader
from ._loading.shares import Shard, batch_pool, checked
from ._loading.transfer import PACKED_BYTES, Sent, Transfer
from ._native.devices import Pool
from ._tree import Array, Path, map_arrays, map_together, plain, subscripts

with needs("jax"):
    import jax
    from jax.sharding import NamedSharding, PartitionSpec, Sharding

__all__ = ["loader"]

#: For fewer small columns, unpacking them takes longer than a copy for each does.
_LEAST_PACKED = 6

#: The dtype and the shape of each array in a pack.
_Layout = tuple[tuple[np.dtype[Any], tuple[int, ...]], ...]

# So that a batch can be an argument of a jitted function.
with contextlib.suppress(ValueError):  # The user has registered it already.
    jax.tree_util.register_pytree_node(
        RaggedArray, lambda rows: ((rows.values, rows.row_splits), None), lambda _, parts: RaggedArray._trusted(*parts)
    )


def loader(ds: Dataset, sharding: Any = None, *, depth: int = 2) -> Loader:
    """`ds` as `jax.Array`s that wait on a device or a mesh.

    In a program of several processes, a Dataset that has no `shard` gives each process its share, and `batch_size`
    is that of one process. Without `jax_enable_x64`, 64-bit columns become 32-bit, and a value that does not fit is
    an OverflowError. Bytes stay on the host.

    Args:
        ds: A tfrush Dataset.
        sharding: A `jax.Device`, or a sharding such as `NamedSharding(mesh, PartitionSpec("data"))` for every column.
            By default, JAX's default device.
        depth: How many batches wait there.

    Returns:
        An iterable with `len`, `epoch`, `set_epoch`, `state_dict` and `load_state_dict`.
    """
    ds = checked(ds)
    depth = integer("depth", depth, 1, 1 << 16)
    if sharding is None:
        device = _default_device()
    elif isinstance(sharding, Sharding):
        device = min(sharding.addressable_devices, key=lambda device: device.id)
    elif isinstance(sharding, jax.Device):
        device = sharding
    else:
        raise TypeError(f"sharding must be a jax.Device or a jax.sharding.Sharding, not {sharding!r}")
    shard: Shard = jax.process_index(), jax.process_count()
    if _spans_processes(sharding):
        shard = _process_shard(sharding)
        if shard[1] > 1 and not ds.plan.full_batches:
            raise ValueError("the processes of one mesh need equal batches: give drop_remainder=True or pad_remainder")
    pool = batch_pool(ds.plan, device.local_hardware_id if device.platform in ("gpu", "cuda") else None)
    return Loader(ds, _DeviceTransfer(sharding, device, pool), pool, depth, lambda: shard if shard[1] > 1 else None)


def _default_device() -> Any:
    chosen = jax.config.jax_default_device
    return jax.local_devices(backend=chosen)[0] if chosen is None or isinstance(chosen, str) else chosen


def _spans_processes(sharding: Any) -> bool:
    return isinstance(sharding, Sharding) and not sharding.is_fully_addressable


def _process_shard(sharding: Any) -> Shard:
    """Processes that hold the same rows of a batch, as under model parallelism, read the same records."""
    if not isinstance(sharding, NamedSharding) or any(sharding.spec[1:]):
        raise ValueError(f"across processes, only a NamedSharding of the first axis is supported, not {sharding!r}")
    rows = defaultdict(set)
    for device, (index,) in _trimmed(sharding, 1).devices_indices_map((sharding.mesh.size,)).items():
        rows[device.process_index].add(index.start or 0)
    shares = sorted({tuple(sorted(starts)) for starts in rows.values()})
    return shares.index(tuple(sorted(rows[jax.process_index()]))), len(shares)


@functools.lru_cache(maxsize=64)
def _trimmed(sharding: Any, rank: int) -> Any:
    """The sharding of the first `rank` axes."""
    if not isinstance(sharding, NamedSharding) or len(sharding.spec) <= rank:
        return sharding
    return NamedSharding(sharding.mesh, PartitionSpec(*sharding.spec[:rank]), memory_kind=sharding.memory_kind)


def _narrowed(array: Array, path: Path, pool: Pool) -> Array:
    """`array` in the type that JAX would give it. JAX itself lets values wrap around."""
    array = plain(array)
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype == array.dtype:
        return array
    narrow: Array = pool.take(array.size * dtype.itemsize).view(dtype).reshape(array.shape)
    with np.errstate(over="ignore"):
        np.copyto(narrow, array, casting="unsafe")
    lost = np.isinf(narrow) != np.isinf(array) if dtype.kind in "fc" else narrow != array
    if lost.any():
        raise OverflowError(
            f"batch{subscripts(path)} holds {array[lost].flat[0]}, which does not fit JAX's {dtype}: "
            "set jax_enable_x64, or reduce the values in a map"
        )
    return narrow


class HostTransfer(Transfer):
    """Only narrows, for a consumer that places the arrays itself."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def send(self, element: Any) -> Sent:
        return Sent(map_arrays(lambda array, path, _: _narrowed(array, path, self._pool), element))


class _Placed(NamedTuple):
    """An array, where it goes, and whether it crosses in one copy with others."""

    array: Array
    sharding: Any
    is_packed: bool


def _unpack(pack: Any, layout: _Layout) -> list[Any]:
    """The arrays of these types and shapes, whose bytes lie end to end in `pack`."""
    arrays = []
    end = 0
    for dtype, shape in layout:
        start = end
        end += math.prod(shape) * dtype.itemsize
        values = pack[start:end].reshape(-1, dtype.itemsize)
        values = values != 0 if dtype.kind == "b" else jax.lax.bitcast_convert_type(values, dtype)
        arrays.append(values.reshape(shape))
    return arrays


@functools.lru_cache(maxsize=64)
def _unpacker(layout: _Layout, shardings: tuple[Any, ...]) -> Callable[[Any], list[Any]]:
    """Makes a pack into arrays of these shardings. Each device unpacks its own part, and waits for no other."""
    unpack = functools.partial(_unpack, layout=layout)
    if not isinstance(shardings[0], NamedSharding):
        return jax.jit(unpack)  # type: ignore[no-any-return]
    rows = _trimmed(shardings[0], 1)
    on_each_device = jax.shard_map(unpack, mesh=rows.mesh, in_specs=rows.spec, out_specs=rows.spec)
    return jax.jit(on_each_device, out_shardings=list(shardings))  # type: ignore[no-any-return]


def _can_pack(sharding: Any) -> bool:
    """Whether each device gets whole rows, and this process alone decides when a program runs on the devices."""
    if isinstance(sharding, NamedSharding):
        is_in_device_memory = sharding.memory_kind == NamedSharding(sharding.mesh, sharding.spec).memory_kind
        return sharding.is_fully_addressable and is_in_device_memory and not any(sharding.spec[1:])
    return not isinstance(sharding, Sharding)


class _DeviceTransfer(Transfer):
    def __init__(self, sharding: Any, default_device: Any, pool: Pool) -> None:
        self._sharding = sharding
        self._can_pack = _can_pack(sharding)
        self._default_device = default_device
        self._pool = pool
        # JAX keeps this per thread, as it does the default device.
        self._x64 = jax.config.jax_enable_x64
        #: The shape that each column had at first, or None once its rows have had another.
        self._usual_shapes: dict[Path, tuple[int, ...] | None] = {}

    def send(self, element: Any) -> Sent:
        with jax.enable_x64(self._x64), jax.default_device(self._default_device):
            return Sent(map_together(self._put, self._placed, element))

    def _placed(self, array: Array, path: Path, whole: bool) -> _Placed:
        sharding = self._sharding
        if isinstance(sharding, Sharding):
            if not whole and _spans_processes(sharding):
                raise ValueError(
                    f"batch{subscripts(path)} has no fixed shape, which a mesh of several processes needs: use Padded"
                )
            # The parts of a ragged or sparse column have no batch axis, so every device gets them whole.
            sharding = _trimmed(sharding, array.ndim if whole else 0)
            try:
                if sharding.is_fully_addressable:
                    sharding.shard_shape(array.shape)
            except ValueError as error:
                raise ValueError(
                    f"batch{subscripts(path)} has the shape {array.shape}, which {sharding} does not divide: "
                    "use a batch_size that it divides, with drop_remainder=True or pad_remainder"
                ) from error
        array = _narrowed(array, path, self._pool)
        is_small = 0 < array.nbytes <= PACKED_BYTES and array.dtype.kind in "biuf"
        may_pack = self._can_pack and whole and is_small and (array.ndim > 0 or not isinstance(sharding, Sharding))
        return _Placed(array, sharding, may_pack and self._has_usual_shape(path, array.shape))

    def _has_usual_shape(self, path: Path, shape: tuple[int, ...]) -> bool:
        """Only such columns are packed, because the unpacking is compiled for each set of shapes."""
        usual = self._usual_shapes.setdefault(path, shape)
        if usual is not None and usual[1:] != shape[1:]:
            self._usual_shapes[path] = None
        return shape == usual

    def _put_together(self, placed: list[_Placed]) -> list[Any]:
        """The pack has a part for each share of the rows, in which those rows of all the arrays lie end to end."""
        sharding = _trimmed(self._sharding, 1)
        is_mesh = isinstance(sharding, NamedSharding)
        shapes = [each.sharding.shard_shape(each.array.shape) if is_mesh else each.array.shape for each in placed]
        parts = placed[0].array.size // math.prod(shapes[0])
        pack = self._pool.take(sum(each.array.nbytes for each in placed))
        rows = [each.array.reshape(parts, -1).view(np.uint8) for each in placed]
        np.concatenate(rows, axis=1, out=pack.reshape(parts, -1))
        layout = tuple((each.array.dtype, shape) for each, shape in zip(placed, shapes, strict=True))
        unpack = _unpacker(layout, tuple(each.sharding for each in placed))
        # A NaN or an infinity in the data is no fault of a computation.
        with jax.debug_nans(False), jax.debug_infs(False):
            return list(jax.block_until_ready(unpack(jax.device_put(pack, sharding))))

    def _put(self, placed: list[_Placed]) -> list[Any]:
        small = {at: each for at, each in enumerate(placed) if each.is_packed}
        if len(small) < _LEAST_PACKED:
            return self._put_each(placed)
        packed = dict(zip(small, self._put_together(list(small.values())), strict=True))
        others = iter(self._put_each([each for at, each in enumerate(placed) if at not in packed]))
        return [packed[at] if at in packed else next(others) for at in range(len(placed))]

    def _put_each(self, placed: list[_Placed]) -> list[Any]:
        if _spans_processes(self._sharding):
            results = [jax.make_array_from_process_local_data(each.sharding, each.array) for each in placed]
        else:
            shardings = None if self._sharding is None else [each.sharding for each in placed]
            results = jax.device_put([each.array for each in placed], shardings)
        # The host memory may go after this. It cannot wait till later, when the consumer may have donated the arrays.
        return list(jax.block_until_ready(results))
