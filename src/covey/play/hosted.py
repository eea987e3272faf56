"""The back end for Python environments: a loop that calls the compiled policies at each step."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import cache
from itertools import repeat, takewhile
from operator import itemgetter
from threading import Event
from typing import Any

import jax
import numpy as np
from jax import Array

from covey.hosts.copies import next_seed
from covey.nn.kernels import library as kernels
from covey.play.stepper import (
    Backend,
    Drawing,
    Memory,
    Move,
    Policies,
    Randomness,
    RolloutState,
    act,
    noise_size,
    rules_of,
)
from covey.spaces.agents import AgentCodec
from covey.system import stopping
from covey.system.compiler import program, single_precision
from covey.system.keys import Integer, Purpose, seeds_for
from covey.types import Actions, EnvSpec, TimeStep, Tree
from covey.workers.pool import Pool


@cache
def _acting() -> Callable[..., Move]:
    return program(act, static_argnames=("explore", "spec"))


class PythonLoops(Backend):
    """A back end whose loops are Python's."""

    def program(self, function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        return function

    def act(self, policies: Policies, state: RolloutState, noise: Array, explore: bool) -> Move:
        move = _acting()(policies, state.carries, state.frame, noise, explore, self.spec)
        carries, *rest = move.memory
        actions, (alive, previous) = jax.tree.map(np.asarray, (move.actions, rest))
        return move._replace(actions=actions, memory=Memory(carries, alive, previous))

    def while_loop(self, going: Callable[..., Any], body: Callable[..., Any], start: Tree) -> Tree:
        while going(start):
            start = body(start)
        return start


class HostedBackend(PythonLoops):
    """`open_copies` is given a seed when the first episodes start, and returns a `Pool`.

    Copies may play `in_halves` only if all that the policies keep and give has the copies first.
    """

    def __init__(
        self,
        open_copies: Callable[[int], Any],
        spec: EnvSpec,
        copies: int,
        in_halves: bool = False,
        seeds_episodes: bool = True,
    ) -> None:
        self.spec, self.copies, self._open = spec, copies, open_copies
        self._in_halves, self._seeds_episodes = in_halves, seeds_episodes
        self._sums = np.zeros((len(spec.infos), copies))  # of the infos, in the episodes under way
        self._pool: Pool | None = None
        self._latest_metrics: list[dict[str, float]] = []
        self._episode_metrics = defaultdict[int, list[dict[str, float]]](list)  # by half

    def shapes(self, policies: Policies) -> tuple[Tree, TimeStep]:
        codec = AgentCodec(self.spec)
        step = codec.blank_step(1)._replace(
            ruled=codec.blank_actions(1) if rules_of(policies) else None
        )
        return (), jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((self.copies, *x.shape[1:]), x.dtype), step
        )

    def start_training(
        self, policies: Policies, seed: Integer, iteration: Integer
    ) -> tuple[Tree, TimeStep]:
        *seeds, pool_seed = seeds_for(int(seed), Purpose.START, int(iteration), self.copies + 1)
        return (), self._reset(policies, seeds, pool_seed)

    def start_evaluation(
        self, policies: Policies, seed: Integer, purpose: Purpose, first: Integer, count: Integer
    ) -> tuple[Tree, TimeStep, Randomness]:
        seeds = seeds_for(int(seed), purpose, 0, int(count), int(first))
        random = np.random.default_rng(seeds)

        def randomness(time: Integer) -> tuple[Any, None]:
            return random.random((self.copies, noise_size(policies)), np.float32), None

        return (), self._reset(policies, seeds, int(seed)), randomness

    def step(
        self, state: RolloutState, actions: Actions, key: None, restart: bool
    ) -> tuple[Tree, TimeStep, Any]:
        assert self._pool
        stopping.leave_if_asked(0)  # a slow simulator's rollout may outlast a scheduler's patience
        half = state.world
        step, first, metrics = self._pool.step(actions, restart, *half)
        for name, sums in zip(self.spec.infos, self._sums, strict=True):
            sums = sums[half[0]] if half else sums
            sums[:] = np.where(first, 0, sums + (step.infos or {})[name].mean(-1))
            # An evaluation may cut an episode short at any step.
            for copy in np.flatnonzero((step.last | (not restart)) & ~first):
                metrics[copy][name] = float(sums[copy])
        self._latest_metrics = metrics
        if restart:
            self._episode_metrics[half[0].start if half else 0].extend(filter(None, metrics))
        return half, step, ~first

    def metrics(self, step: TimeStep) -> dict[str, Any]:
        latest = self._latest_metrics
        names = {name for each in latest for name in each}
        return {name: np.array([each.get(name, np.nan) for each in latest]) for name in names}

    def scan(self, body: Callable[..., Any], start: Tree, noise: Array, key: Array) -> Tree:
        """With several workers, each half of them plays at its own pace, in a thread of its own.

        So one half steps while the other is acted for. A half's `world` says which it is.
        """
        halves = self._pool.halves if self._in_halves and self._pool else []
        if not halves:
            return stacked_rows(body, start, zip(np.asarray(noise), repeat(None)))
        start, draws = jax.tree.map(np.asarray, (start, noise))
        plays = [
            _rows(
                body,
                jax.tree.map(itemgetter(h), start)._replace(world=(h,)),
                zip(draws[:, h], repeat(None)),
            )
            for h in halves
        ]
        ends, rows = zip(*map(_stacked, _side_by_side(plays)), strict=True)
        ends = tuple(end._replace(world=()) for end in ends)
        return _joined(ends, 0), _joined(rows, 1)

    def draw(self, state: RolloutState, copies: np.ndarray) -> list[Drawing]:
        assert self._pool
        return [Drawing(picture, {}) for picture in self._pool.pictures(copies.tolist())]

    def metadata(self) -> dict[str, Any]:
        assert self._pool
        return self._pool.metadata()

    def episode_seeds(self, seed: int, purpose: Purpose, count: int) -> list[int]:
        seeds = seeds_for(seed, purpose, 0, count) if self._seeds_episodes else []
        return [next_seed(np.random.default_rng(x)) for x in seeds]

    def take_episode_metrics(self) -> list[dict[str, float]]:
        taken, self._episode_metrics = self._episode_metrics, defaultdict(list)
        return [metrics for half in sorted(taken) for metrics in taken[half]]

    def close(self) -> None:
        if self._pool:
            self._pool.close()

    def _reset(self, policies: Policies, seeds: list[int], pool_seed: int) -> TimeStep:
        self._pool, self._sums[:] = self._pool or self._open(pool_seed), 0
        step, _, self._latest_metrics = self._pool.reset(seeds, rules_of(policies))
        return step


def stacked_rows(body: Callable[..., Any], start: Tree, rows: Iterable[tuple]) -> tuple[Tree, Tree]:
    return _stacked(_rows(body, start, rows))


def _rows(
    body: Callable[..., Any], state: Tree, rows: Iterable[tuple]
) -> Iterator[tuple[Tree, Tree]]:
    for own in rows:
        state, row = body(state, own)
        yield state, row


def _stacked(steps: Iterable[tuple[Tree, Tree]]) -> tuple[Tree, Tree]:
    states, rows = zip(*steps, strict=True)
    return states[-1], jax.tree.map(lambda *xs: np.stack(xs), *rows)


def _joined(halves: Iterable[Tree], axis: int) -> Tree:
    return jax.tree.map(lambda *xs: np.concatenate(xs, axis), *halves)


def _side_by_side(plays: list[Iterator]) -> list[list]:
    """Run each to its end. If one fails, or this thread is interrupted, the others stop."""
    instructions, called_off = kernels.in_use(), Event()

    def finish(play: Iterator) -> list:
        with kernels.using(instructions), single_precision():
            return list(takewhile(lambda _: not called_off.is_set(), play))

    threads = ThreadPoolExecutor(len(plays))
    try:
        results = [threads.submit(finish, play) for play in plays]
        for each in as_completed(results):
            each.result()
        return [each.result() for each in results]
    finally:
        called_off.set()
        threads.shutdown(wait=False)
