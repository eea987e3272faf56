"""Offers a compiled environment through PettingZoo's parallel interface."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from gymnasium import spaces
from jax import Array
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from covey.envs.base import Env
from covey.envs.window import Window
from covey.errors import InputError, unknown
from covey.hosts.adapters.base import ByAgent, SpacesByAgent, unwrapped
from covey.spaces import kinds
from covey.spaces.agents import AgentCodec
from covey.spaces.text import from_text
from covey.system.compiler import single_precision
from covey.types import Actions, EnvSpec, TimeStep, Tree

RENDER_MODES = ["human", "rgb_array"]
FRAMES_PER_SECOND = 10


def check_render_mode(mode: str | None) -> None:
    if mode not in (None, *RENDER_MODES):
        raise unknown("render_mode", str(mode), RENDER_MODES)


def to_gymnasium(space: Any) -> spaces.Space:
    match space:
        case kinds.Box():
            return spaces.Box(space.low, space.high, space.shape, space.dtype.type)
        case kinds.Discrete():
            return spaces.Discrete(space.n, start=space.start)
        case kinds.MultiDiscrete():
            return spaces.MultiDiscrete(space.nvec, space.dtype.type, start=space.start)
        case kinds.MultiBinary():
            return spaces.MultiBinary(space.n)
        case kinds.Tuple():
            return spaces.Tuple(map(to_gymnasium, space))
        case kinds.Dict():
            return spaces.Dict([(key, to_gymnasium(part)) for key, part in space.items()])
    return space


class AsPettingZoo(SpacesByAgent, BaseParallelWrapper):
    """One of covey's adapters, as the real ParallelEnv that other libraries ask for."""

    def __init__(self, adapter: Any) -> None:
        BaseParallelWrapper.__init__(self, adapter)
        self.observation_spaces, self.action_spaces = (
            {agent: to_gymnasium(space) for agent, space in each.items()}
            for each in (adapter.observation_spaces, adapter.action_spaces)
        )

    @property
    def unwrapped(self) -> Any:
        return unwrapped(self.env)


class Observer:
    """Turns one copy's time step into PettingZoo's observations and infos."""

    def __init__(self, spec: EnvSpec) -> None:
        self.spec, self._codec = spec, AgentCodec(spec)
        self._spaces = {g.name: to_gymnasium(from_text(g.observation_space)) for g in spec.groups}

    def observe(self, now: Any, agents: Iterable[str]) -> tuple[ByAgent, ByAgent]:
        observations: ByAgent = {}
        infos: ByAgent = {}
        for agent in agents:
            group, row, column = self._codec.place(agent)
            features = now.features[group.name][row].copy()
            observations[agent] = spaces.unflatten(self._spaces[group.name], features)
            info = infos[agent] = {}
            if group.name in now.masks:
                info["action_mask"] = now.masks[group.name][row].astype(np.int8)
            if now.position.size:
                info["position"] = now.position[column].copy()
            info |= {name: float(x[column]) for name, x in (now.infos or {}).items()}
            if now.metrics and not now.acting.any():
                info["metrics"] = {name: float(value) for name, value in now.metrics.items()}
        return observations, infos


class CompiledParallelEnv(SpacesByAgent, ParallelEnv):
    def __init__(self, env: Env, name: str, render_mode: str | None = None) -> None:
        check_render_mode(render_mode)
        self.metadata = {
            "name": name,
            "render_modes": RENDER_MODES,
            "render_fps": FRAMES_PER_SECOND,
        }
        if env.spec.entities:
            self.metadata["entities"] = {g.role: env.spec.entities_in(g) for g in env.spec.groups}
        self.render_mode, self.dead_action = render_mode, env.spec.dead_action
        self.possible_agents = list(env.spec.agents)
        self.agents: list[str] = []
        groups = {agent: group for group in env.spec.groups for agent in group.agents}
        self.observation_spaces = {
            a: to_gymnasium(from_text(g.observation_space)) for a, g in groups.items()
        }
        self.action_spaces = {a: to_gymnasium(from_text(g.action_space)) for a, g in groups.items()}
        state_size = env.spec.state_size or sum(g.observation_size for g in groups.values())
        self.state_space = spaces.Box(-np.inf, np.inf, (state_size,), np.float32)

        self._env = env
        self._codec, self._observer = AgentCodec(env.spec), Observer(env.spec)
        self._random = np.random.default_rng()
        self._window: Window | None = None
        self._reset = jax.jit(lambda seed: env.reset(jax.random.key(seed)))
        self._step = jax.jit(self._step_one)

    def _step_one(self, world: Tree, actions: Actions, seed: Array) -> tuple[Tree, TimeStep]:
        return self._env.step(world, jax.tree.map(lambda x: x[0], actions), jax.random.key(seed))

    @single_precision()
    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self.agents = []
        return self._observe(*self._reset(self._draw_seed()))

    @single_precision()
    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self.agents:
            raise InputError("No episode is under way. Call reset() first.")
        stacked = self._codec.blank_actions(1)
        for agent in self.agents:
            if agent not in actions:
                raise InputError(f"No action was given for {agent}.")
            self._codec.write_action(stacked, 0, agent, actions[agent])
        observations, infos = self._observe(*self._step(self._world, stacked, self._draw_seed()))
        now, columns = self._now, {agent: self._codec.place(agent).column for agent in observations}
        all_rewards = zip(self.possible_agents, now.reward.tolist(), strict=True)
        rewards = {agent: reward for agent, reward in all_rewards if reward or agent in columns}
        terminated = {agent: not now.present[i] for agent, i in columns.items()}
        truncated = {agent: bool(now.present[i] & ~now.acting[i]) for agent, i in columns.items()}
        return observations, rewards, terminated, truncated, infos

    def _draw_seed(self) -> np.ndarray:
        return self._random.integers(2**32, size=(), dtype=np.uint32)

    def _observe(self, world: Tree, step: TimeStep) -> tuple[ByAgent, ByAgent]:
        self._world, self._now = world, jax.tree.map(np.array, step)
        now, before = self._now, self.agents
        self.agents = [a for a, acts in zip(self.possible_agents, now.acting, strict=True) if acts]
        observations, infos = self._observer.observe(now, dict.fromkeys(before + self.agents))
        if self.render_mode == "human":
            self.render()
        return observations, infos

    def state(self) -> np.ndarray:
        if self._env.spec.state_size:
            return self._now.state.copy()
        return np.concatenate([self._now.features[g.name].ravel() for g in self._env.spec.groups])

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            raise InputError("To render, make the environment with render_mode='rgb_array'.")
        picture = self._env.draw(jax.device_get(self._world))
        if self.render_mode == "rgb_array":
            return picture
        self._window = self._window or Window(str(self))
        self._window.show(picture, 1 / FRAMES_PER_SECOND)
        return None

    def close(self) -> None:
        if self._window:
            self._window.close()
        self._window = None
