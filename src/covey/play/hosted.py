"""The back end for Python environments: a loop that calls the compiled policies at each step."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from covey.compiler import Integer, Purpose, compiled, seeds_for
from covey.hosts.copies import Copies
from covey.hosts.pool import Pool
from covey.play.stepper import Backend, Memory, Move, Policies, Randomness, RolloutState, act
from covey.spaces.agents import AgentCodec
from covey.types import Actions, EnvSpec, TimeStep, Tree

_act = compiled(act, static_argnames=("explore", "spec"))


class HostedBackend(Backend):
    """`open_copies` is given a seed, when the first episodes start."""

    resumes_episodes = False

    def __init__(
        self, open_copies: Callable[[int], Pool | Copies], spec: EnvSpec, copies: int
    ) -> None:
        self.spec, self.copies, self._open = spec, copies, open_copies
        self._pool: Pool | Copies | None = None
        self._latest_metrics: list[dict[str, float]] = []
        self._episode_metrics: list[dict[str, float]] = []

    def program(self, function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        return function

    def shapes(self) -> tuple[Tree, TimeStep]:
        step = AgentCodec(self.spec).blank_step(1)
        return (), jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((self.copies, *x.shape[1:]), x.dtype), step
        )

    def start_training(self, seed: Integer, iteration: Integer) -> tuple[Tree, TimeStep]:
        *seeds, pool_seed = seeds_for(int(seed), Purpose.START, int(iteration), self.copies + 1)
        return (), self._reset(seeds, pool_seed)

    def start_evaluation(
        self, seed: Integer, purpose: Purpose, first: Integer, count: Integer, noise_size: int
    ) -> tuple[Tree, TimeStep, Randomness]:
        seeds = seeds_for(int(seed), purpose, 0, int(first + count))[int(first) :]
        random = np.random.default_rng(seeds)

        def randomness(time: Integer) -> tuple[Any, None]:
            return random.random((self.copies, noise_size), np.float32), None

        return (), self._reset(seeds, int(seed)), randomness

    def act(self, policies: Policies, state: RolloutState, noise: Array, explore: bool) -> Move:
        move = _act(policies, state.carries, state.frame, noise, explore, self.spec)
        carries, *rest = move.memory
        actions, (alive, previous) = jax.tree.map(np.asarray, (move.actions, rest))
        return move._replace(actions=actions, memory=Memory(carries, alive, previous))

    def step(
        self, state: RolloutState, actions: Actions, key: None, restart: bool
    ) -> tuple[Tree, TimeStep, Any]:
        assert self._pool
        step, first, self._latest_metrics = self._pool.step(actions, restart)
        if restart:
            self._episode_metrics.extend(filter(None, self._latest_metrics))
        return (), step, ~first

    def metrics(self, step: TimeStep) -> dict[str, Any]:
        latest = self._latest_metrics
        names = {name for each in latest for name in each}
        return {name: np.array([each.get(name, np.nan) for each in latest]) for name in names}

    def scan(self, body: Callable[..., Any], start: Tree, noise: Array, key: Array) -> Tree:
        rows = []
        for own in np.asarray(noise):
            start, row = body(start, (own, None))
            rows.append(row)
        return start, jax.tree.map(lambda *xs: np.stack(xs), *rows)

    def while_loop(self, going: Callable[..., Any], body: Callable[..., Any], start: Tree) -> Tree:
        while going(start):
            start = body(start)
        return start

    def take_episode_metrics(self) -> list[dict[str, float]]:
        taken, self._episode_metrics = self._episode_metrics, []
        return taken

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _reset(self, seeds: list[int], pool_seed: int) -> TimeStep:
        self._pool = self._pool or self._open(pool_seed)
        step, _, self._latest_metrics = self._pool.reset(seeds)
        return step
