"""Plays whole episodes with fixed policies, and scores them."""

from functools import cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from covey.config.file import RunSettings
from covey.envs.source import Source
from covey.play.backends import open_backend, runs_compiled
from covey.play.stepper import Backend, Policies, RolloutState, advance, begin
from covey.settings.base import MOST_STEPS
from covey.statistics import Estimate, mean
from covey.store.logs import metric_name
from covey.system.keys import Integer, Purpose
from covey.types import EnvSpec, Team, TimeStep

Figures = dict[str, Any]
MOST_COMPILED_COPIES = 1024
MOST_HOSTED_COPIES = 32


class Limit(NamedTuple):
    """Where an episode that hasn't ended is cut short."""

    steps: int
    set_by: str

    @classmethod
    def of(cls, source: Source, run: RunSettings) -> "Limit":
        own = source.spec.max_steps
        if own > run.eval_step_limit or (own and source.compiled):
            return cls(own, "max_steps" if source.compiled else "max_cycles")
        return cls(min(run.eval_step_limit, MOST_STEPS), "run.eval_step_limit")


class Played(NamedTuple):
    teams: tuple[Team, ...]
    returns: np.ndarray  # [episodes, agents]
    metrics: dict[str, np.ndarray]  # [episodes], NaN where an episode didn't report one
    cut: int
    limit: Limit
    distinct: int  # episodes that differ in anything that agents saw or earned
    independent: int  # how many samples the episodes are worth

    def scores(self) -> dict[str, np.ndarray]:
        """Each episode's figures, by "return/TEAM" and "metrics/NAME"."""
        scores = {f"return/{t.name}": t.take(self.returns).mean(-1, float) for t in self.teams}
        return scores | {f"metrics/{name}": x for name, x in self.reported().items()}

    def reported(self) -> dict[str, np.ndarray]:
        return {name: x for name, x in self.metrics.items() if np.isfinite(x).any()}

    def estimate(self, key: str, values: np.ndarray) -> Estimate:
        """The mean of one of its `scores`."""
        return mean(values[np.isfinite(values)], self.independent, metric_name(key))

    def figures(self) -> Figures:
        agents, means = self.teams[0].spec.agents, self.returns.mean(0, float).tolist()
        returns = dict(zip(agents, means, strict=True))
        figures = {
            "episodes": len(self.returns),
            "return": returns,
            "metrics": {k: float(x[np.isfinite(x)].mean()) for k, x in self.reported().items()},
            "team_return": {t.name: sum(returns[a] for a in t.agents) for t in self.teams},
            "episodes_cut": self.cut,
            "distinct_episodes": self.distinct,
            "shared_reward": [
                t.name for t in self.teams if not np.ptp(t.take(self.returns), 1).any()
            ],
        }
        return figures | ({"cut_by": {self.limit.set_by: self.limit.steps}} if self.cut else {})

    def by_agent(self) -> dict[str, np.ndarray]:
        return dict(zip(self.teams[0].spec.agents, self.returns.T, strict=True))


def count_episodes(checksums: np.ndarray, copies: int) -> tuple[int, int]:
    """How many are distinct, and how many independent. They were played `copies` at a time.

    A small game repeats episodes by chance, and each is still a fresh sample. But copies that
    seed themselves move in step: they show no variety at once, or repeat only one another.
    """
    distinct = len(np.unique(checksums))
    rounds = [len(np.unique(checksums[i : i + copies])) for i in range(0, len(checksums), copies)]
    in_step = max(rounds) == 1 or (len(rounds) > 1 and sum(rounds) == distinct)
    return distinct, distinct if in_step else len(checksums)


def evaluation_copies(source: Source, spec: EnvSpec, run: RunSettings, episodes: int) -> int:
    compiled = runs_compiled(source, spec)
    hosted = run.num_envs if source.recipe.batched else max(MOST_HOSTED_COPIES, run.workers)
    return min(episodes, MOST_COMPILED_COPIES if compiled else min(hosted, run.num_envs))


class Tally(NamedTuple):
    time: Any
    state: RolloutState
    going: Array
    returns: Array
    metrics: dict[str, Array]
    checksum: Array  # uint32 [copies, 2], of all that has happened


class Evaluator:
    """`spec` is the policies' own. How an episode starts depends on the seed and its number."""

    def __init__(
        self,
        source: Source,
        spec: EnvSpec,
        run: RunSettings,
        episodes: int,
        backend: Backend | None = None,
        traced: bool = True,
        copies: int = 0,
    ) -> None:
        self.episodes, self.limit = episodes, Limit.of(source, run)
        copies = copies or evaluation_copies(source, spec, run, episodes)
        self.backend = backend or open_backend(source, spec, copies, run, traced=traced)
        self._program = self.backend.program(self._play, static_argnames=("purpose", "sample"))

    def play(self, policies: Policies, seed: int, purpose: Purpose, sample: bool) -> Played:
        return self._played(policies, self._rounds(policies, np.uint32(seed), purpose, sample))

    def play_each(
        self, policies: Policies, seeds: Array, purpose: Purpose, sample: bool
    ) -> list[Played]:
        """The same for stacked policies, all at once, in a compiled environment."""
        rounds = self._rounds(policies, seeds, purpose, sample)
        own = (jax.tree.map(itemgetter(i), rounds) for i in range(len(seeds)))
        return [self._played(policies, each) for each in own]

    def _rounds(self, policies: Policies, seed: Integer, purpose: Purpose, sample: bool) -> list:
        """What `_play` gives, for as many rounds as the episodes take."""
        copies, play = self.backend.copies, partial(self._program, purpose=purpose, sample=sample)
        return [
            jax.tree.map(np.array, play(policies, seed, first, min(copies, self.episodes - first)))
            for first in range(0, self.episodes, copies)
        ]

    def _played(self, policies: Policies, rounds: list) -> Played:
        going, returns, reported, checksums = zip(*rounds, strict=True)
        blank = np.full(self.backend.copies, np.nan)
        metrics = {
            name: np.concatenate([each.get(name, blank) for each in reported], dtype=float)
            for name in sorted({name for each in reported for name in each})
        }
        going, returns, checksums, metrics = jax.tree.map(
            lambda x: x[: self.episodes],
            (*map(np.concatenate, (going, returns, checksums)), metrics),
        )
        counts = count_episodes(
            np.ascontiguousarray(checksums).view(np.uint64)[:, 0], self.backend.copies
        )
        teams = tuple(Team(self.backend.spec, policy.team.roles) for policy in policies)
        return Played(teams, returns, metrics, int(going.sum()), self.limit, *counts)

    def close(self) -> None:
        self.backend.close()

    def _play(
        self,
        policies: Policies,
        seed: Integer,
        first: Integer,
        count: Integer,
        purpose: Purpose,
        sample: bool,
    ) -> tuple[Array, Array, dict[str, Array], Array]:
        """For each copy: whether its episode was cut short, its returns, metrics and checksum."""
        if np.ndim(seed):
            each = partial(self._play, first=first, count=count, purpose=purpose, sample=sample)
            return jax.vmap(each)(policies, seed)
        backend = self.backend
        world, step, randomness = backend.start_evaluation(policies, seed, purpose, first, count)
        xp = step.reward.__array_namespace__()

        def move(so_far: Tally) -> Tally:
            noise, key = randomness(so_far.time)
            state, _ = advance(
                backend, policies, so_far.state, noise, key, explore=sample, restart=False
            )
            # A lost worker's episodes end at their last good step.
            step, going = state.frame.step, so_far.going & ~state.frame.first
            returns = so_far.returns + xp.where(going[:, None], step.reward, 0)
            metrics = so_far.metrics | {
                name: xp.where(going, new, so_far.metrics.get(name, np.nan))
                for name, new in backend.metrics(step).items()
            }
            checksum = xp.where(going[:, None], _checksum(so_far.checksum, step), so_far.checksum)
            return Tally(so_far.time + 1, state, going & ~step.last, returns, metrics, checksum)

        def unfinished(so_far: Tally) -> Array:
            return so_far.going.any() & (so_far.time < self.limit.steps)

        state, nothing = begin(backend, policies, world, step), xp.zeros(step.reward.shape)
        checksum = _checksum(xp.zeros((backend.copies, 2), np.uint32), step)
        start = Tally(0, state, ~step.last, nothing, backend.metrics(step), checksum)
        return backend.while_loop(unfinished, move, start)[2:]


def _checksum(before: Any, step: TimeStep) -> Any:
    """Each copy's, with one more time step. Sums of 32 bits wrap round."""
    xp = step.reward.__array_namespace__()
    seen = jax.tree.leaves((step.features, step.images, step.reward))
    flat = xp.concatenate([x.reshape(len(x), -1).astype(np.float32) for x in seen], -1)
    bits = flat.view(np.uint32)
    bits = bits ^ bits >> 16  # a round number's low bits are all 0
    weights = _weights(bits.shape[-1])
    return before * weights[:, 0] + (bits[:, None] * weights).sum(-1, np.uint32)


@cache
def _weights(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**32, size=(2, size), dtype=np.uint32) | 1
