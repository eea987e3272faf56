"""Reads a Python environment's `state()`, for central critics and mixers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from covey.errors import InputError, brief
from covey.hosts.adapters.base import ParallelEnv, unwrapped


def state_is_observations(env: ParallelEnv) -> bool:
    """Whether `state()` is mpe2's, which only joins the observations and costs a tenth more."""
    method = getattr(unwrapped(env), "state", None)
    return str(getattr(method, "__module__", "")).startswith("mpe2.")


def read_state(env: ParallelEnv, *copies: int) -> np.ndarray | None:
    """`state()` as a vector, or as one for each of a batch's `copies`. None if it has none."""
    # A wrapper always has the method, though what it wraps may use the name for a variable.
    if not all(callable(getattr(each, "state", None)) for each in (env, unwrapped(env))):
        return None
    try:
        state = env.state()
        return None if state is None else _numbers(state, copies)
    except NotImplementedError:
        return None
    except (TypeError, ValueError) as error:
        raise InputError(
            f"state() must take no arguments and give numbers, but: {brief(error)}. "
            "If it isn't meant for central critics, set algo.use_state=false."
        ) from error


def read_sized_state(env: ParallelEnv, *shape: int) -> np.ndarray:
    """Read `state()`, which must have the shape that it had when the environment was probed."""
    state = read_state(env, *shape[:-1])
    if state is None or state.shape != shape:
        raise InputError(
            f"state() must always give {shape[-1]} numbers. Or set algo.use_state=false."
        )
    return state


def _numbers(value: Any, outer: tuple[int, ...]) -> np.ndarray:
    if isinstance(value, Mapping):
        value = tuple(value[key] for key in sorted(value, key=str))
    if isinstance(value, tuple):
        parts = (_numbers(part, outer) for part in value)
        return np.concatenate([np.zeros((*outer, 0), np.float32), *parts], -1)
    numbers = np.asarray(value, np.float32)
    return numbers.reshape(*outer, -1) if numbers.size else numbers.reshape(*outer, 0)
