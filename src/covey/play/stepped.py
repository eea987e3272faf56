"""The back end for a compiled environment in which a rule plays: Python takes each step.

Its keys are those of the compiled back end, so both play the same episodes.
"""

from collections.abc import Callable
from itertools import compress
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax import Array

from covey.envs.adapted import adapted
from covey.envs.base import Env, Wrapper
from covey.envs.parallel import Observer
from covey.hosts.rules import RulePlay
from covey.play.compiled import CompiledBackend
from covey.play.hosted import PythonLoops, stacked_rows
from covey.play.stepper import Policies, Randomness, RolloutState, ruled_agents, rules_of
from covey.spaces.agents import AgentCodec
from covey.system.compiler import program
from covey.system.keys import Integer, Purpose
from covey.types import Actions, EnvSpec, TimeStep, Tree


class Showing(Wrapper):
    """Keeps the environment's own time step in its state, since rules read that one."""

    def innermost_state(self, state: Tree) -> Tree:
        return self.env.innermost_state(state[0])

    def reset(self, key: Array) -> tuple[Tree, TimeStep]:
        state, step = self.env.reset(key)
        return (state, step), step

    def step(self, state: Tree, actions: Actions, key: Array) -> tuple[Tree, TimeStep]:
        state, step = self.env.step(state[0], actions, key)
        return (state, step), step


class SteppedBackend(PythonLoops, CompiledBackend):
    def __init__(self, env: Env, spec: EnvSpec, copies: int) -> None:
        super().__init__(adapted(Showing(env), spec), copies)
        self._observer, self._codec = Observer(env.spec), AgentCodec(spec)
        self._step = program(super().step, static_argnames="restart")

    def shapes(self, policies: Policies) -> tuple[Tree, TimeStep]:
        world, step = jax.eval_shape(self._reset, self._one_each(jax.random.key(0)))
        return world, step._replace(ruled=self._codec.blank_actions(self.copies))

    def start_training(
        self, policies: Policies, seed: Integer, iteration: Integer
    ) -> tuple[Tree, TimeStep]:
        return self._begin(policies, *super().start_training(policies, seed, iteration))

    def start_evaluation(
        self, policies: Policies, seed: Integer, purpose: Purpose, first: Integer, count: Integer
    ) -> tuple[Tree, TimeStep, Randomness]:
        world, step, randomness = super().start_evaluation(policies, seed, purpose, first, count)
        return *self._begin(policies, world, step), randomness

    def step(
        self, state: RolloutState, actions: Actions, keys: Array, restart: bool
    ) -> tuple[Tree, TimeStep, Any]:
        world, step, stepped = self._step(state, actions, keys, restart)
        stepped = np.asarray(stepped)
        if restart:
            for copy in np.flatnonzero(~stepped):
                self._plays[copy].reset()
        else:  # the environment steps on after an episode's end, and no rule should see that
            self._going &= stepped
        return world, self._with_rules(world, step), stepped

    def scan(self, body: Callable[..., Any], start: Tree, noise: Array, key: Array) -> Tree:
        keys = map(self._one_each, jax.random.split(key, len(noise)))
        return stacked_rows(body, start, zip(np.asarray(noise), keys, strict=True))

    def _begin(self, policies: Policies, world: Tree, step: TimeStep) -> tuple[Tree, TimeStep]:
        self._plays = [RulePlay(rules_of(policies), self._codec) for _ in range(self.copies)]
        self._ruled = ruled_agents(policies)
        self._going = np.ones(self.copies, bool)
        return world, self._with_rules(world, step)

    def _with_rules(self, world: Tree, step: TimeStep) -> TimeStep:
        own, step = jax.tree.map(np.asarray, (world[1], step))
        ruled, agents = self._codec.blank_actions(self.copies), self._observer.spec.agents
        asked = own.acting & np.isin(agents, self._ruled) & self._going[:, None]
        for copy, play in enumerate(self._plays):
            if acting := [*compress(agents, asked[copy])]:
                now = jax.tree.map(itemgetter(copy), own)
                play.choose(*self._observer.observe(now, acting), acting)
            play.write(ruled, copy)
        return step._replace(ruled=ruled)
