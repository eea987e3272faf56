"""Learns an environment's spec by making one copy and starting an episode."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from covey.errors import CoveyError, InputError
from covey.hosts.recipe import Recipe, close
from covey.hosts.turns import TurnTaking
from covey.importing import blame
from covey.spaces.layout import group_agents, images_of, role_of
from covey.spaces.observations import find_mask
from covey.types import EnvSpec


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
    for image in (image for group in spec.groups for image in images_of(group)):
        warnings.warn(
            f"{image.group} observes an image of shape {image.shape}. covey has no convolutional "
            "network, so it is flattened, and will be slow to learn from.",
            stacklevel=1,
        )
    return spec


def _read_spec(env: ParallelEnv) -> EnvSpec:
    result = env.reset(seed=0)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], Mapping)):
        raise InputError("reset() must return (observations, infos), each a dict by agent.")
    if not hasattr(env, "possible_agents"):
        raise InputError("The environment must list every agent it may have in possible_agents.")
    observations, turn_based = result[0], isinstance(env, TurnTaking)
    infos = {agent: (result[1] or {}).get(agent) or {} for agent in observations}
    positions = [np.size(info["position"]) for info in infos.values() if "position" in info]
    state = None if _repeats_observations(env) else read_state(env)
    unwrapped = getattr(env, "unwrapped", env)
    limit = getattr(unwrapped, "max_cycles", 0)
    groups = group_agents(
        {str(agent): env.observation_space(agent) for agent in env.possible_agents},
        {str(agent): env.action_space(agent) for agent in env.possible_agents},
        # Those who take turns are mostly rivals, so each has a role and a side of its own.
        str if turn_based else role_of,
    )
    roles = tuple(dict.fromkeys(group.role for group in groups))
    images = tuple(image for group in groups for image in images_of(group))
    return EnvSpec(
        groups,
        sides=tuple((role,) for role in roles) if turn_based else (roles,),
        state_size=0 if state is None else state.size,
        position_size=positions[0] if positions and len(positions) == len(infos) else 0,
        max_steps=limit if isinstance(limit, int) and not turn_based else 0,
        images=images if images and _keeps_to_its_spaces(env, observations) else (),
        turn_based=turn_based,
        masked=any(find_mask(observations[agent], infos[agent]) is not None for agent in infos),
        dead_action=getattr(unwrapped, "dead_action", None),
    )


def _keeps_to_its_spaces(env: ParallelEnv, observations: Mapping) -> bool:
    """If it doesn't, a picture that is declared as uint8 may hold fractions."""
    given = [agent for agent in env.possible_agents if agent in observations]
    return all(env.observation_space(agent).contains(observations[agent]) for agent in given)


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
