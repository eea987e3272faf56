"""Learns an environment's spec by making one copy and starting an episode."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from covey.errors import CoveyError, InputError, brief
from covey.hosts.adapters.turns import TurnTaking
from covey.hosts.episode import start
from covey.hosts.recipe import Recipe, close
from covey.spaces.entities import with_declared
from covey.spaces.images import images_of
from covey.spaces.layout import group_agents, role_of
from covey.spaces.masks import find_mask, mask_order
from covey.spaces.observations import leaves_with_values, without_mask
from covey.spaces.text import from_text, to_text
from covey.system.importing import blame
from covey.types import EnvSpec, Origin

LARGE = 1e5  # above this, float32 can't resolve a hundredth
FAINTEST = 3  # a uint8 array whose largest value is at most this holds flags, not pixels


def probe(recipe: Recipe, with_state: bool) -> tuple[EnvSpec, bool]:
    """Its spec, and whether it can draw a picture."""
    env = recipe.make()
    try:
        return _read_spec(env, with_state), _draws(env)
    except CoveyError:
        raise
    except Exception as error:
        raise InputError(f"Starting the environment failed: {blame(error)}") from error
    finally:
        close(env)


def _read_spec(env: ParallelEnv, with_state: bool) -> EnvSpec:
    given, all_infos = start(env, 0)
    if not hasattr(env, "possible_agents"):
        raise InputError("The environment must list every agent it may have in possible_agents.")
    agents, turn_based = env.possible_agents, isinstance(env, TurnTaking)
    observations = {agent: given[agent] for agent in agents if agent in given}
    infos = {agent: all_infos.get(agent) or {} for agent in observations}
    positions = {_size_of_position(info.get("position")) for info in infos.values()}
    state = read_state(env) if with_state and not _state_is_observations(env) else None
    unwrapped = getattr(env, "unwrapped", env)
    limit = getattr(env, "max_cycles", None) or getattr(unwrapped, "max_cycles", 0)
    groups = group_agents(
        {str(agent): env.observation_space(agent) for agent in agents},
        {str(agent): env.action_space(agent) for agent in agents},
        # Agents in a turn-based game are mostly rivals, so each has a role and a side of its own.
        str if turn_based else role_of,
    )
    roles = tuple(dict.fromkeys(group.role for group in groups))
    images = tuple(image for group in groups for image in images_of(group))
    if images and not all(
        _holds_pixels(env.observation_space(a), x) for a, x in observations.items()
    ):
        images = tuple(replace(image, dtype="float32") for image in images)
    orders = ((str(agent), mask_order(env.action_space(agent))) for agent in agents)
    spec = EnvSpec(
        groups,
        sides=tuple((role,) for role in roles) if turn_based else (roles,),
        state_size=0 if state is None else state.size,
        position_size=positions.pop() if len(positions) == 1 else 0,
        max_steps=limit if isinstance(limit, int) and not turn_based else 0,
        images=images,
        turn_based=turn_based,
        masked=any(find_mask(observations[agent], infos[agent]) is not None for agent in infos),
        dead_action=getattr(unwrapped, "dead_action", None),
        origins=tuple(
            origin
            for agent, observation in observations.items()
            for origin in _origins(str(agent), env.observation_space(agent), observation)
        ),
        mask_orders=tuple((agent, order) for agent, order in orders if order),
    )
    return with_declared(spec, getattr(env, "metadata", None) or {})


def _draws(env: ParallelEnv) -> bool:
    method = getattr(type(getattr(env, "unwrapped", env)), "render", None)
    modes = (getattr(env, "metadata", None) or {}).get("render_modes")
    is_own = method not in (None, ParallelEnv.render, AECEnv.render, gymnasium.Env.render)
    return is_own and (not modes or "rgb_array" in modes)


def _holds_pixels(space: spaces.Space, observation: Any) -> bool:
    """Whether images hold real pixels, and not fractions or flags that uint8 would round away."""
    if not space.contains(observation):
        return False
    pairs = leaves_with_values(without_mask(space), observation)
    return not any(np.ndim(x) > 1 and 0 < np.max(x, initial=0) <= FAINTEST for _, x in pairs)


def _size_of_position(position: Any) -> int:
    """The size of `info["position"]`, or 0 if it isn't numbers and so means something else."""
    values = np.asarray(position, object)
    return values.size if all(isinstance(x, int | float | np.number) for x in values.flat) else 0


def _origins(agent: str, space: spaces.Space, observation: Any) -> Iterator[Origin]:
    """Find large values, such as a clock's, to subtract before float32 rounds their changes."""
    start = 0
    for leaf, value in leaves_with_values(without_mask(from_text(to_text(space))), observation):
        if isinstance(leaf, spaces.Box) and leaf.dtype.itemsize >= 4 and leaf.dtype != "float32":
            values = np.asarray(value, float).ravel()
            for i in np.flatnonzero(np.isfinite(values) & (abs(values) > LARGE)).tolist():
                yield Origin(agent, start + i, values[i].item())
        start += spaces.flatdim(leaf)


def _state_is_observations(env: ParallelEnv) -> bool:
    """Whether `state()` is mpe2's, which only joins the observations and costs a tenth more."""
    method = getattr(getattr(env, "unwrapped", env), "state", None)
    return str(getattr(method, "__module__", "")).startswith("mpe2.")


def read_state(env: ParallelEnv) -> np.ndarray | None:
    """`state()` as a vector, or None where the environment has none."""
    # A wrapper always has the method, though what it wraps may use the name for a variable.
    if not all(
        callable(getattr(each, "state", None)) for each in (env, getattr(env, "unwrapped", env))
    ):
        return None
    try:
        state = env.state()
        return None if state is None else _numbers(state)
    except NotImplementedError:
        return None
    except (TypeError, ValueError) as error:
        raise InputError(
            f"state() must take no arguments and give numbers, but: {brief(error)}. "
            "If it isn't meant for central critics, set algo.use_state=false."
        ) from error


def read_sized_state(env: ParallelEnv, size: int) -> np.ndarray:
    state = read_state(env)
    if state is None or state.shape != (size,):
        raise InputError(f"state() must always give {size} numbers. Or set algo.use_state=false.")
    return state


def _numbers(value: Any) -> np.ndarray:
    if isinstance(value, Mapping):
        value = tuple(value[key] for key in sorted(value, key=str))
    if isinstance(value, tuple):
        return np.concatenate([np.zeros(0, np.float32), *map(_numbers, value)])
    return np.asarray(value, np.float32).ravel()
