"""Learns an environment's spec by making one copy and starting an episode."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from covey.errors import CoveyError, InputError
from covey.hosts.recipe import Recipe, close
from covey.importing import blame
from covey.spaces.layout import make_spec
from covey.spaces.observations import leaves_of
from covey.spaces.text import from_text
from covey.types import EnvSpec

SMALLEST_IMAGE = 16 * 16


def probe(recipe: Recipe) -> EnvSpec:
    env = recipe.make()
    try:
        spec = _read_spec(env)
    except CoveyError:
        raise
    except Exception as error:
        raise InputError(f"Starting the environment failed: {blame(error)}") from error
    finally:
        close(env)
    for group in spec.groups:
        for leaf in leaves_of(from_text(group.observation_space)):
            shape = leaf.shape or ()
            if isinstance(leaf, spaces.Box) and (len(shape) > 2 or _is_grey_image(shape)):
                warnings.warn(
                    f"{group.name} observes an image of shape {shape}. covey has no convolutional "
                    "network, so it is flattened, and will be slow to learn from.",
                    stacklevel=1,
                )
    return spec


def _is_grey_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and min(shape) ** 2 >= SMALLEST_IMAGE


def _read_spec(env: ParallelEnv) -> EnvSpec:
    result = env.reset(seed=0)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Mapping)):
        raise InputError("reset() must return (observations, infos), each a dict by agent.")
    if not hasattr(env, "possible_agents"):
        raise InputError("The environment must list every agent it may have in possible_agents.")
    infos = [(result[1] or {}).get(agent) or {} for agent in result[0]]
    positions = [np.size(info["position"]) for info in infos if "position" in info]
    state = None if _repeats_observations(env) else read_state(env)
    limit = getattr(getattr(env, "unwrapped", env), "max_cycles", 0)
    return make_spec(
        {str(agent): env.observation_space(agent) for agent in env.possible_agents},
        {str(agent): env.action_space(agent) for agent in env.possible_agents},
        state_size=0 if state is None else state.size,
        position_size=positions[0] if positions and len(positions) == len(infos) else 0,
        max_steps=limit if isinstance(limit, int) else 0,
    )


def _repeats_observations(env: ParallelEnv) -> bool:
    """mpe2's state is its observations joined, and working them out again costs a tenth more."""
    method = getattr(getattr(env, "unwrapped", env), "state", None)
    return str(getattr(method, "__module__", "")).startswith("mpe2.")


def read_state(env: ParallelEnv) -> np.ndarray | None:
    """`state()` as a vector, or None where the environment has none."""
    try:
        state = env.state() if hasattr(env, "state") and callable(env.state) else None
    except NotImplementedError:
        return None
    return None if state is None else _numbers(state)


def read_sized_state(env: ParallelEnv, size: int) -> np.ndarray:
    state = read_state(env)
    if state is None or state.shape != (size,):
        raise InputError(f"state() must always give {size} numbers.")
    return state


def _numbers(value: Any) -> np.ndarray:
    if isinstance(value, Mapping):
        value = tuple(value[key] for key in sorted(value, key=str))
    if isinstance(value, tuple):
        return np.concatenate([np.zeros(0, np.float32), *map(_numbers, value)])
    return np.asarray(value, np.float32).ravel()
