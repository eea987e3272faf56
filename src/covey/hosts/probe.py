"""Learns what an environment is, by making one copy and starting an episode."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from covey.errors import CoveyError, InputError
from covey.hosts import turn_order
from covey.hosts.adapters.base import ParallelEnv, close, unwrapped
from covey.hosts.adapters.rllib import RLlibAgents
from covey.hosts.adapters.turns import TurnTaking
from covey.hosts.adapters.vector import SAME_STEP, OneCopy, Vector
from covey.hosts.episode import start
from covey.hosts.recipe import Recipe
from covey.hosts.state import read_state, state_is_observations
from covey.spaces import kinds
from covey.spaces.images import images_of
from covey.spaces.layout import group_agents, role_of
from covey.spaces.masks import find_mask, mask_order
from covey.spaces.observations import leaves_with_values, without_mask
from covey.spaces.text import from_text, to_text
from covey.system.importing import blame
from covey.types import EnvSpec, Origin

LARGE = 1e5  # above this, float32 can't resolve a hundredth
FAINTEST = 3  # a uint8 array whose largest value is at most this holds flags, not pixels
# The modules of the base classes, whose `render` draws nothing.
BASE_MODULES = "pettingzoo.utils.env", "gymnasium.core", "gymnasium.vector.vector_env", "gym.core"
HIDDEN_TURNS = (
    "A player of this game sees earlier moves of the round on its turn, and aec_to_parallel hides "
    "those. To play it by turns, name the factory of the game itself, such as FILE.py:env."
)


class Probed(NamedTuple):
    spec: EnvSpec
    entities: Any  # as its metadata declares them
    can_render: bool
    found: dict[str, Any]  # values for the fields of `Recipe` that only probing can tell
    warning: str = ""


def probe(recipe: Recipe, with_state: bool, turn_based: bool | None = None) -> Probed:
    """Describe an environment. If `turn_based` is None and unclear, a short play decides it."""
    env = recipe.make()
    try:
        return _probed(recipe, env, with_state, turn_based)
    except CoveyError:
        raise
    except Exception as error:
        raise InputError(f"Starting the environment failed: {blame(error)}") from error
    finally:
        close(env)


def _probed(recipe: Recipe, env: ParallelEnv, with_state: bool, turn_based: bool | None) -> Probed:
    spec = _read_spec(env, with_state, isinstance(env, TurnTaking))
    found, warning = {}, ""
    if isinstance(env, OneCopy):
        found = _batching(recipe, env.vector)
        spec = replace(spec, pauses=env.vector.restarts == SAME_STEP)
    elif isinstance(env, RLlibAgents):
        if turn_based or (turn_based is None and turn_order.moves_one_at_a_time(env, spec)):
            spec = _read_spec(env, with_state, turn_based=True)
    elif turn_based is not False and turn_order.may_hide_turns(env):
        vars(env.aec_env).pop("last", None)  # undo the recipe's patch, which is for the converter
        turns = TurnTaking(env.aec_env)
        if turn_based or turn_order.shows_moves_within_a_round(turns, spec):
            if "converted_by_covey" in vars(env):
                env, found = turns, {"by_turns": True}
                spec = _read_spec(env, with_state, turn_based=True)
            else:
                warning = HIDDEN_TURNS
    if spec.turn_based and len(spec.agents) > 1 and turn_order.pays_all_alike(env, spec):
        spec = replace(spec, sides=(spec.roles,))
    entities = (getattr(env, "metadata", None) or {}).get("entities")
    return Probed(spec, entities, _can_render(env), found, warning)


def _batching(recipe: Recipe, vector: Vector) -> dict[str, Any]:
    fixed = vector.copies
    if fixed == 1:  # either because we asked for one, or because its size is always 1
        close(other := recipe.make_batch(2))
        fixed = 0 if other.copies == 2 else 1
    return {"batched": True, "fixed_copies": fixed, "seeds_episodes": vector.seeds_each}


def _read_spec(env: ParallelEnv, with_state: bool, turn_based: bool) -> EnvSpec:
    given, all_infos = start(env, 0)
    if not hasattr(env, "possible_agents"):
        raise InputError("The environment must list every agent it may have in possible_agents.")
    agents = env.possible_agents
    observations = {agent: given[agent] for agent in agents if agent in given}
    infos = {agent: all_infos.get(agent) or {} for agent in observations}
    positions = {_size_of_position(info.get("position")) for info in infos.values()}
    state = read_state(env) if with_state and not state_is_observations(env) else None
    limit = getattr(env, "max_cycles", None) or getattr(unwrapped(env), "max_cycles", 0)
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
    orders = ((str(agent), mask_order(kinds.read(env.action_space(agent)))) for agent in agents)
    return EnvSpec(
        groups,
        sides=tuple((role,) for role in roles) if turn_based else (roles,),
        state_size=0 if state is None else state.size,
        position_size=positions.pop() if len(positions) == 1 else 0,
        max_steps=limit if isinstance(limit, int) and not turn_based else 0,
        images=images,
        turn_based=turn_based,
        masked=any(find_mask(observations[agent], infos[agent]) is not None for agent in infos),
        dead_action=getattr(unwrapped(env), "dead_action", None),
        origins=tuple(
            origin
            for agent, observation in observations.items()
            for origin in _origins(str(agent), env.observation_space(agent), observation)
        ),
        mask_orders=tuple((agent, order) for agent, order in orders if order),
    )


def _can_render(env: ParallelEnv) -> bool:
    method = getattr(type(unwrapped(env)), "render", None)
    modes = (getattr(env, "metadata", None) or {}).get("render_modes")
    is_own = method is not None and getattr(method, "__module__", "") not in BASE_MODULES
    return is_own and (not modes or "rgb_array" in modes)


def _holds_pixels(space: Any, observation: Any) -> bool:
    """Whether images hold real pixels, and not fractions or flags that uint8 would round away."""
    if not space.contains(observation):
        return False
    pairs = leaves_with_values(without_mask(kinds.read(space)), observation)
    return not any(np.ndim(x) > 1 and 0 < np.max(x, initial=0) <= FAINTEST for _, x in pairs)


def _size_of_position(position: Any) -> int:
    """The size of `info["position"]`, or 0 if it isn't numbers and so means something else."""
    values = np.asarray(position, object)
    return values.size if all(isinstance(x, int | float | np.number) for x in values.flat) else 0


def _origins(agent: str, space: Any, observation: Any) -> Iterator[Origin]:
    """Find large values, such as a clock's, to subtract before float32 rounds their changes."""
    start = 0
    stored = from_text(to_text(kinds.read(space)))  # which has a Dict's keys sorted
    for leaf, value in leaves_with_values(without_mask(stored), observation):
        if isinstance(leaf, kinds.Box) and leaf.dtype.itemsize >= 4 and leaf.dtype != "float32":
            values = np.asarray(value, float).ravel()
            for i in np.flatnonzero(np.isfinite(values) & (abs(values) > LARGE)).tolist():
                yield Origin(agent, start + i, values[i].item())
        start += kinds.flat_size(leaf)
