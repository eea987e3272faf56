"""The values of a batched simulator: nested as one copy's are, with the copies first in each."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def pick(batch: Any, copy: int, copies: int) -> Any:
    """One copy's value. In infos, `_KEY` says which copies have KEY, as in Gymnasium.

    What has no entry for each of the `copies` is about them all, and stays as it is.
    """
    if isinstance(batch, Mapping):
        has = {key: batch.get(f"_{key}") for key in batch if not _is_flags(key, batch)}
        return {k: pick(batch[k], copy, copies) for k, x in has.items() if x is None or x[copy]}
    if isinstance(batch, tuple):
        return tuple(pick(part, copy, copies) for part in batch)
    is_rows = isinstance(batch, list) or np.ndim(batch)
    return batch[copy] if is_rows and len(batch) == copies else batch


def put(batch: Any, copy: int | np.ndarray, value: Any) -> None:
    """Overwrite one copy's value, in place. `copy` may also be flags that choose several."""
    if isinstance(batch, np.ndarray):
        batch[copy] = value
        return
    for key in batch if isinstance(batch, Mapping) else range(len(batch)):
        put(batch[key], copy, value[key])


def repeated(value: Any, copies: int) -> Any:
    if isinstance(value, Mapping):
        return {key: repeated(part, copies) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(repeated(part, copies) for part in value)
    return np.repeat(np.asarray(value)[None], copies, 0)


def each_array(function: Callable[..., Any], first: Any, *rest: Any) -> Any:
    """As `jax.tree.map`, over dicts and tuples. What is no array stays as it is."""
    if isinstance(first, dict):
        return {key: each_array(function, x, *(y[key] for y in rest)) for key, x in first.items()}
    if isinstance(first, tuple):
        parts = [each_array(function, *each) for each in zip(first, *rest, strict=True)]
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
    return function(first, *rest) if isinstance(first, np.ndarray) else first


def _is_flags(key: Any, infos: Mapping) -> bool:
    return isinstance(key, str) and key.startswith("_") and key[1:] in infos
