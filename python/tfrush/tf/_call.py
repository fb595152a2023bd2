"""Calls from a TensorFlow graph into Python, through an op of our own where TensorFlow lets us define one."""

from __future__ import annotations

import atexit
import glob
import os
import secrets
import time
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._errors import CorruptRecordError, Error
from .._native import tensorflow as native
from ._components import Array
from ._private import tf

#: It gets a flat list for each argument. None means that there are no more elements.
Callback = Callable[..., Sequence[Array] | None]

#: An exit waits this long for calls that have yet to return.
_EXIT_SECONDS = 10
_END = tf.errors.OUT_OF_RANGE, "End of sequence"
_CODES = (
    (CorruptRecordError, tf.errors.DATA_LOSS),
    (FileNotFoundError, tf.errors.NOT_FOUND),
    (PermissionError, tf.errors.PERMISSION_DENIED),
    (MemoryError, tf.errors.RESOURCE_EXHAUSTED),
    ((Error, TypeError, ValueError), tf.errors.INVALID_ARGUMENT),
)

# As with TensorFlow's own callbacks, a copy of the graph may call them at any time, so they are kept.
_callbacks: dict[int, tuple[Callback, list[np.dtype[Any]]]] = {}


def call(function: Callback, arguments: Sequence[Any], dtypes: Sequence[Any]) -> list[Any]:
    """The tensors that `function` returns for `arguments`, which are of int64 or strings. It is for traced code."""
    kinds = [np.dtype(dtype.as_numpy_dtype) for dtype in dtypes]
    if not IS_NATIVE:
        return list(tf.numpy_function(lambda *values: _in_python(function, kinds, values), arguments, list(dtypes)))
    # A key of chance means nothing to another process that gets this graph.
    _callbacks[key := secrets.randbits(62)] = function, kinds
    inputs = [tf.constant(key, tf.int64), *map(tf.convert_to_tensor, arguments)]
    value = tf.compat.v1.AttrValue
    types = {"Tin": [each.dtype for each in inputs], "Tout": dtypes}
    attrs = {name: value(list=value.ListValue(type=[t.as_datatype_enum for t in own])) for name, own in types.items()}
    return list(tf.compat.v1.get_default_graph().create_op("TfrushCall", inputs, list(dtypes), attrs=attrs).outputs)


def status_of(error: BaseException) -> tuple[int, str]:
    """TensorFlow's code for an exception, and its message. That of the user's own code has the traceback."""
    if isinstance(error, tf.errors.OpError):
        return error.error_code, error.message
    code = next((code for kind, code in _CODES if isinstance(error, kind)), tf.errors.UNKNOWN)
    text = str(error) if isinstance(error, Error | OSError) else "".join(traceback.format_exception(error))
    return code, text.encode(errors="backslashreplace").decode()


def _conformed(arrays: Sequence[Array], kinds: list[np.dtype[Any]]) -> list[Array]:
    return [
        array if array.dtype is kind and array.flags.c_contiguous else _converted(array, kind)
        for array, kind in zip(arrays, kinds, strict=True)
    ]


def _converted(array: Array, kind: np.dtype[Any]) -> Array:
    if array.dtype.newbyteorder("=") != kind and not (kind.hasobject and array.dtype.kind in "SU"):
        raise TypeError(f"expected an array of {kind}, as in the first elements, found one of {array.dtype}")
    return array.astype(kind, order="C", copy=False)


def _dispatch(key: list[int], *arguments: list[Any]) -> list[Array] | tuple[int, str]:
    if (callback := _callbacks.get(key[0])) is None:
        return tf.errors.FAILED_PRECONDITION, "a tfrush dataset runs only in the process that made it"
    try:
        arrays = callback[0](*arguments)
        return _END if arrays is None else _conformed(arrays, callback[1])
    except BaseException as error:
        return status_of(error)


def _in_python(function: Callback, kinds: list[np.dtype[Any]], values: Sequence[Any]) -> list[Array]:
    arrays = function(*(np.array(value, object).ravel().tolist() for value in values))
    if arrays is None:
        raise StopIteration
    return _conformed(arrays, kinds)


@atexit.register
def _end_calls() -> None:
    """A thread that asks for the GIL during finalisation never returns, and TensorFlow would wait for it."""
    native.refuse_calls()
    deadline = time.monotonic() + _EXIT_SECONDS * (os.getpid() == _PROCESS)
    while native.calls_running() and time.monotonic() < deadline:
        time.sleep(0.001)


def _register() -> bool:
    # In TensorFlow 2.16 only the second has the string functions. A search in it goes on in the first.
    folder, names = glob.escape(tf.sysconfig.get_lib()), ("libtensorflow_framework*", "libtensorflow_cc*")
    libraries = [path for name in names for path in glob.glob(os.path.join(folder, name))]
    return any(native.register_op(library, _dispatch) for library in libraries)


_PROCESS = os.getpid()
#: Without the op, `tf.numpy_function` does the same more slowly, and with its own error types.
IS_NATIVE = _register()
