"""Runs a scenario as a compiled environment."""

from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from jax import Array

from covey.envs.base import Env
from covey.envs.particle.draw import draw, places_in_picture, word_name
from covey.envs.particle.physics import Physics, each
from covey.envs.particle.scenario import Agents, Scenario, View, World
from covey.errors import InputError
from covey.spaces.layout import make_spec
from covey.types import Action, Actions, ActionSpec, Entities, TimeStep

MOVE_NAMES = "stay", "left", "right", "down", "up"
MOVES = len(MOVE_NAMES)


class ParticleState(NamedTuple):
    world: World
    counts: dict[str, Array]


class ParticleEnv(Env):
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.roles = [agents for agents in scenario.agents() if agents.count]
        self.physics = Physics(scenario)
        self.discrete_speech = scenario.discrete_messages or not scenario.continuous_actions

        world = jax.eval_shape(self._scatter, jax.random.key(0))
        features, parts = jax.eval_shape(lambda w: (self._observe(w), self._parts(w)), world)
        named = {f"{agents.role}_{i}": agents for agents in self.roles for i in range(agents.count)}
        self._named, self._part_shapes = named, parts
        action_specs = {name: self._action_spec(agents) for name, agents in named.items()}
        spec = make_spec(
            {
                name: spaces.Box(-np.inf, np.inf, features[agents.role].shape[1:], np.float32)
                for name, agents in named.items()
            },
            {name: self._action_space(spec) for name, spec in action_specs.items()},
            sides=[[role for role in side if role in features] for side in scenario.sides],
            position_size=2,
            max_steps=scenario.max_cycles,
            entities={role: self._entities(role, each) for role, each in parts.items()},
        )
        groups = tuple(replace(g, action=action_specs[g.agents[0]]) for g in spec.groups)
        self.spec = replace(spec, groups=groups, all_act=True)

    def _action_spec(self, agents: Agents) -> ActionSpec:
        # Moving and speaking are separate heads: 5 + 10 outputs learn far faster than 50.
        parts = [(MOVES, not self.scenario.continuous_actions)] if agents.moves else []
        if agents.speaks:
            parts.append((self.scenario.words, self.discrete_speech))
        continuous = sum(size for size, discrete in parts if not discrete)
        heads = tuple(size for size, discrete in parts if discrete)
        return ActionSpec(heads if parts else (1,), (0.0,) * continuous, (1.0,) * continuous)

    def _action_space(self, spec: ActionSpec) -> spaces.Space:
        if self.scenario.continuous_actions:
            return spaces.Box(0, 1, (spec.width,), np.float32)
        return spaces.Discrete(int(np.prod(spec.heads)))

    def reset(self, key: Array) -> tuple[ParticleState, TimeStep]:
        world = self._scatter(key)
        counts = {name: jnp.float32(0) for name in self.scenario.count(world)}
        state = ParticleState(world, counts)
        return state, self._time_step(state, 0.0)

    def step(
        self, state: ParticleState, actions: Actions, key: Array
    ) -> tuple[ParticleState, TimeStep]:
        efforts = [self._decode(agents, actions[agents.role]) for agents in self.roles]
        move, speech = (jnp.concatenate(part) for part in zip(*efforts, strict=True))
        push = jnp.stack([move[:, 2] - move[:, 1], move[:, 4] - move[:, 3]], -1)
        world = self.physics.advance(state.world, push)
        world = world._replace(speech=speech, time=world.time + 1)
        counts = jax.tree.map(jnp.add, state.counts, self.scenario.count(world))
        state = ParticleState(world, counts)
        return state, self._time_step(state, self.scenario.reward(world))

    def draw(self, state: ParticleState) -> np.ndarray:
        return draw(self.scenario, state.world, self.discrete_speech)

    def places_in_picture(self, state: ParticleState) -> np.ndarray:
        return places_in_picture(self.scenario, state.world)

    def observation_names(self, agent: str) -> list[str]:
        agents, names = self._named[agent], []
        given = iter(self.scenario.part_names(agents.role).items())
        for number, part in enumerate(self._part_shapes[agents.role]):
            name, labels = next(given, (f"part {number}", ()))
            slots, size = part.shape[1:] if part.ndim == 3 else (1, part.size // agents.count)
            suffixes = labels if len(labels) == size else range(size)
            for slot in range(slots):
                # A slot's number need not be that of the body in it, so the name says "slot".
                thing = f"{name}, slot {slot}" if slots > 1 else name
                names += [f"{thing}.{label}" for label in suffixes]
        return names

    def action_names(self, agent: str) -> list[str]:
        agents = self._named[agent]
        moves = list(MOVE_NAMES) if agents.moves else []
        words = [f"say {word_name(i)}" for i in range(self.scenario.words) if agents.speaks]
        if self.scenario.continuous_actions and self.discrete_speech:
            return words + moves or ["stay"]  # discrete choices come first
        return moves + words or ["stay"]

    def _decode(self, agents: Agents, action: Action) -> tuple[Array, Array]:
        """Split a role's actions into a weight for each of the five moves, and a message."""
        words = self.scenario.words
        move, speech = jnp.zeros((agents.count, MOVES)), jnp.zeros((agents.count, words))
        if agents.moves and self.scenario.continuous_actions:
            move = action.continuous[:, :MOVES]
        elif agents.moves:
            move = jax.nn.one_hot(action.discrete[:, 0], MOVES)
        if agents.speaks and self.discrete_speech:
            speech = jax.nn.one_hot(action.discrete[:, -1], words)
        elif agents.speaks:
            speech = action.continuous[:, -words:]
        return move, speech

    def _scatter(self, key: Array) -> World:
        agents = sum(role.count for role in self.roles)
        spread = each(self.scenario.landmarks(), "spread")
        bodies = agents + len(spread)
        draws = jax.random.uniform(key, (bodies + self.scenario.goals, 2))
        places = self.scenario.arena * (2 * draws[:bodies] - 1)
        world = World(
            position=places[:agents],
            velocity=jnp.zeros((agents, 2)),
            speech=jnp.zeros((agents, self.scenario.words)),
            landmarks=places[agents:] * spread[:, None],
            goals=(draws[bodies:, 0] * len(spread)).astype(jnp.int32),
            time=jnp.int32(0),
        )
        return self.physics.confine(world)

    def _parts(self, world: World) -> dict[str, list[Array]]:
        parts, start = {}, 0
        for agents in self.roles:
            view = View(world, agents.role, slice(start, start + agents.count))
            parts[agents.role] = list(map(jnp.asarray, self.scenario.observe(view)))
            start += agents.count
        return parts

    def _observe(self, world: World) -> dict[str, Array]:
        parts = self._parts(world)
        return {
            a.role: jnp.concatenate([part.reshape(a.count, -1) for part in parts[a.role]], -1)
            for a in self.roles
        }

    def _entities(self, role: str, parts: list[Array]) -> list[Entities]:
        viewers = next(agents.count for agents in self.roles if agents.role == role)
        starts = [0, *accumulate(part.size // viewers for part in parts)]
        found = []
        for name, numbers in self.scenario.entity_parts(role).items():
            if any(i not in range(len(parts)) or parts[i].ndim != 3 for i in numbers):
                raise InputError(
                    f"The entities {name!r} of {role} must be parts [viewers, things, size] of "
                    f"its observation, whose parts have the shapes {[p.shape for p in parts]}."
                )
            for i in numbers:
                axes = 2 if self.scenario.located and i == numbers[0] else 0
                _, count, size = parts[i].shape
                found.append(Entities(name, starts[i], count, size, position_size=axes))
        return found

    def _time_step(self, state: ParticleState, reward: Array | float) -> TimeStep:
        world = state.world
        return self.time_step(
            self._observe(world),
            reward=reward,
            truncated=world.time >= self.scenario.max_cycles,
            position=world.position,
            metrics=self.scenario.measure(world) | state.counts,
        )
