"""JaxMARL's environments, inside covey's compiled loop."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import Array

from covey.envs.base import Env
from covey.errors import InputError, require_extra, unknown
from covey.spaces.layout import make_spec, role_of
from covey.system.importing import call_factory
from covey.types import Action, Actions, TimeStep, Tree

WORLD_STATE, SHAPED_REWARD = "world_state", "shaped_reward"
CLOCKS = "step", "steps", "time", "outer_t"  # as the fields of its states are named
OPPONENTS = ("enemy", "adversary", "leadadversary", "eve")  # roles that play against the rest
# Arguments that JaxMARL takes as objects, and the tables in which it has them by name.
_BY_NAME = {
    ("overcooked", "layout"): ("overcooked", "overcooked_layouts"),
    ("SMAX", "scenario"): ("smax.smax_env", "MAP_NAME_TO_SCENARIO"),
    ("HeuristicEnemySMAX", "scenario"): ("smax.smax_env", "MAP_NAME_TO_SCENARIO"),
}


def make_jaxmarl(name: str, arguments: Mapping[str, Any]) -> Env:
    require_extra("jaxmarl:", "jaxmarl", "jaxmarl")
    jaxmarl, arguments = import_module("jaxmarl"), dict(arguments)
    if name not in jaxmarl.registered_envs:
        raise unknown("JaxMARL environment", name, jaxmarl.registered_envs)
    for key, value in arguments.items():
        if (name, key) in _BY_NAME and isinstance(value, str):
            module, table = _BY_NAME[name, key]
            known = getattr(import_module(f"jaxmarl.environments.{module}"), table)
            if value not in known:
                raise unknown(key, value, known)
            arguments[key] = known[value]
    return JaxMARLEnv(call_factory(lambda **given: jaxmarl.make(name, **given), arguments))


class World(NamedTuple):
    state: Tree
    time: Array
    ended: Array  # by agent


class JaxMARLEnv(Env):
    def __init__(self, env: Any) -> None:
        self._env = env
        seen, state = jax.eval_shape(lambda: env.reset(jax.random.key(0)))
        by_agent = seen if isinstance(seen, Mapping) else {}
        if not all(hasattr(by_agent.get(agent), "shape") for agent in env.agents):
            raise InputError(
                f"JaxMARL's {type(env).__name__} doesn't give one array for each agent, by name. "
                "Wrap it in a covey.extend.Env, and train on jax:FILE.py:FACTORY."
            )
        self._keys = {str(agent): agent for agent in env.agents}
        roles = list(dict.fromkeys(map(role_of, self._keys)))
        sides = [r for r in roles if r not in OPPONENTS], [r for r in roles if r in OPPONENTS]
        self.spec = make_spec(
            # JaxMARL's observation spaces are often wrong, so the arrays' shapes are used.
            {name: _box_like(seen[agent]) for name, agent in self._keys.items()},
            {name: _action_space(env.action_space(agent)) for name, agent in self._keys.items()},
            sides=[side for side in sides if side],
            state_size=seen[WORLD_STATE].size if WORLD_STATE in seen else 0,
        )
        # This environment moves its prey by a script, whatever they choose.
        self.scripted = ("agent",) if hasattr(env, "_prey_policy") else ()
        self._has_clock = any(_is_clock(*leaf) for leaf in jax.tree.leaves_with_path(state))
        self._legal_actions = _mask_method(env, state)

        def first_infos(state: Tree, key: Array) -> Tree:
            actions = {a: env.action_space(a).sample(key) for a in env.agents}
            return env.step_env(key, state, actions)[4]

        infos = jax.eval_shape(first_infos, state, jax.eval_shape(jax.random.key, 0))
        self.spec = replace(self.spec, shaped=SHAPED_REWARD in infos)

    def reset(self, key: Array) -> tuple[World, TimeStep]:
        seen, state = self._env.reset(key)
        nobody = jnp.zeros(len(self._keys), bool)
        step = self._time_step(seen, state)
        shaping = step.reward if self.spec.shaped else None
        return World(state, jnp.int32(0), nobody), step._replace(shaping=shaping)

    def step(self, world: World, actions: Actions, key: Array) -> tuple[World, TimeStep]:
        chosen = {
            self._keys[name]: self._to_jaxmarl(name, Action(*(x[row] for x in actions[group.name])))
            for group in self.spec.groups
            for row, name in enumerate(group.agents)
        }
        # JaxMARL's `step` would reset, and drop the final observation.
        seen, state, rewards, dones, infos = self._env.step_env(key, world.state, chosen)
        # JaxMARL has one `done` flag. It is a termination if it comes with the clock turned back.
        early = self._env.step_env(key, _rewound(world.state), chosen)[3]
        time, over = world.time + 1, dones["__all__"]
        ended = self._stacked(early, self.spec.agents) | early["__all__"]
        if not self._has_clock:
            ended &= time < getattr(self._env, "max_steps", np.inf)
        ended |= world.ended
        reward = self._stacked(rewards, self.spec.agents)
        step = self._time_step(seen, state, reward=reward, terminated=ended, truncated=over)
        step = step._replace(infos=self._numbers(infos) or None)
        if self.spec.shaped:
            shaping = self._stacked(infos[SHAPED_REWARD], self.spec.agents)
            step = step._replace(shaping=shaping.astype(jnp.float32))
        return World(state, time, ended), step

    def _to_jaxmarl(self, name: str, action: Action) -> Array:
        space = self._env.action_space(self._keys[name])
        value = action.discrete if action.discrete.size else action.continuous
        return value.reshape(space.shape).astype(space.dtype)

    def _stacked(self, by_agent: Mapping[Any, Array], names: tuple[str, ...]) -> Array:
        return jnp.stack([by_agent[self._keys[name]] for name in names])

    def _time_step(self, seen: Mapping[Any, Array], state: Tree, **more: Any) -> TimeStep:
        groups, masks = self.spec.groups, {}
        if self._legal_actions:
            legal = self._legal_actions(state)
            masks = {g.name: self._stacked(legal, g.agents) for g in groups if g.action.heads}
        features = {g.name: self._stacked(seen, g.agents) for g in groups}
        world_state = seen[WORLD_STATE].ravel() if self.spec.state_size else None
        metrics, battle = {}, state.state if hasattr(state, "state") else state
        if hasattr(battle, "unit_alive"):  # SMAX
            allies, enemies = jnp.split(battle.unit_alive, [self._env.num_allies])
            metrics["win_rate"] = allies.any() & ~enemies.any()
        return self.time_step(features, masks=masks, state=world_state, metrics=metrics, **more)

    def _numbers(self, infos: Mapping[Any, Any]) -> dict[str, Array]:
        """The infos that are one number, or one for each agent."""
        agents, found = self.spec.agents, {}
        for name, x in infos.items():
            if isinstance(x, Mapping) and all(
                getattr(x.get(a), "shape", None) == () for a in self._env.agents
            ):
                x = self._stacked(x, agents)
            if getattr(x, "shape", None) in ((), (len(agents),)):
                found[name] = jnp.broadcast_to(x, len(agents)).astype(jnp.float32)
        return found


def _is_clock(path: tuple, x: Any) -> bool:
    return bool(path) and getattr(path[-1], "name", None) in CLOCKS and not x.shape


def _rewound(state: Tree) -> Tree:
    return jax.tree.map_with_path(
        lambda at, x: jnp.full_like(x, -1) if _is_clock(at, x) else x, state
    )


def _mask_method(env: Any, state: Tree) -> Any:
    for method in (getattr(env, name, None) for name in ("get_avail_actions", "get_legal_moves")):
        try:
            if method and jax.eval_shape(method, state):
                return method
        except NotImplementedError:
            continue
    return None


def _box_like(array: Any) -> spaces.Box:
    if array.dtype == np.uint8:
        return spaces.Box(0, 255, array.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, array.shape, np.float32)


def _action_space(space: Any) -> spaces.Space:
    match type(space).__name__:
        case "Discrete":
            return spaces.Discrete(int(space.n))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(np.asarray(space.num_categories))
        case "Box":
            low, high = (np.full(space.shape, x, np.float32) for x in (space.low, space.high))
            return spaces.Box(low, high)
    raise InputError(f"covey can't use JaxMARL's {type(space).__name__} as an action space.")
