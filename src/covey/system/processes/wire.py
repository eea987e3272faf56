"""Messages between covey's own processes. They are pickles that any NumPy can read."""

import copyreg
import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import numpy as np

PROTOCOL = 5


def _array(x: np.ndarray) -> Any:
    """Pickles an array without naming NumPy's private modules, which NumPy 2 renamed."""
    if x.dtype.hasobject:
        return x.__reduce__()
    return np.ndarray, (x.shape, x.dtype.str, pickle.PickleBuffer(np.ascontiguousarray(x).data))


class _Pickler(pickle.Pickler):
    dispatch_table = {**copyreg.dispatch_table, np.ndarray: _array} | {
        kind: lambda x: (type(x.item()), (x.item(),))
        for kind in (np.dtype(code).type for code in "?bhilqBHILQefd")
    }


def dumps(message: Any) -> bytes:
    _Pickler(written := io.BytesIO(), PROTOCOL).dump(message)
    return written.getvalue()


def send(stream: IO[bytes], *message: Any) -> None:
    write(stream, dumps(message))


def write(stream: IO[bytes], data: bytes) -> None:
    with suppress(OSError, ValueError):  # the other side's end is found out by reading
        stream.write(data)
        stream.flush()


def read_messages(stream: IO[bytes], put: Callable[[Any], None]) -> None:
    """Pass on each message, and None when the other side has gone."""
    try:
        with stream:
            while True:
                put(pickle.load(stream))
    except (EOFError, OSError, ValueError, pickle.UnpicklingError):
        put(None)
