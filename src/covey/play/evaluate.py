"""Plays whole episodes with fixed policies, and scores them."""

from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from covey.config.file import RunSettings
from covey.envs.source import Source
from covey.play.backends import open_backend, runs_compiled
from covey.play.stepper import Backend, Policies, RolloutState, advance, begin, noise_size
from covey.settings.base import MOST_STEPS
from covey.system.keys import Integer, Purpose
from covey.types import EnvSpec, Team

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

    def figures(self) -> Figures:
        agents, means = self.teams[0].spec.agents, self.returns.mean(0, float).tolist()
        returns = dict(zip(agents, means, strict=True))
        reported = {name: x[np.isfinite(x)] for name, x in self.metrics.items()}
        figures = {
            "episodes": len(self.returns),
            "return": returns,
            "metrics": {name: float(x.mean(dtype=float)) for name, x in reported.items() if x.size},
            "team_return": {t.name: sum(returns[a] for a in t.agents) for t in self.teams},
            "episodes_cut": self.cut,
        }
        return figures | ({"cut_by": {self.limit.set_by: self.limit.steps}} if self.cut else {})

    def episode_returns(self) -> dict[str, list[float]]:
        return dict(zip(self.teams[0].spec.agents, self.returns.T.tolist(), strict=True))


def evaluation_copies(source: Source, spec: EnvSpec, run: RunSettings, episodes: int) -> int:
    compiled = runs_compiled(source, spec)
    return min(
        episodes, MOST_COMPILED_COPIES if compiled else min(MOST_HOSTED_COPIES, run.num_envs)
    )


class Tally(NamedTuple):
    time: Any
    state: RolloutState
    going: Array
    returns: Array
    metrics: dict[str, Array]


class Evaluator:
    """`spec` is the policies' own. How an episode starts depends on the seed and its number."""

    def __init__(
        self,
        source: Source,
        spec: EnvSpec,
        run: RunSettings,
        episodes: int,
        backend: Backend | None = None,
    ) -> None:
        self.episodes, self.limit = episodes, Limit.of(source, run)
        copies = evaluation_copies(source, spec, run, episodes)
        self.backend = backend or open_backend(source, spec, copies, run.worker_settings)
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
        going, returns, reported = zip(*rounds, strict=True)
        blank = np.full(self.backend.copies, np.nan)
        metrics = {
            name: np.concatenate([each.get(name, blank) for each in reported], dtype=float)
            for name in sorted({name for each in reported for name in each})
        }
        going, returns, metrics = jax.tree.map(
            lambda x: x[: self.episodes], (np.concatenate(going), np.concatenate(returns), metrics)
        )
        teams = tuple(Team(self.backend.spec, policy.team.roles) for policy in policies)
        return Played(teams, returns, metrics, int(going.sum()), self.limit)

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
    ) -> tuple[Array, Array, dict[str, Array]]:
        """For each copy: whether its episode was cut short, its returns, and its metrics."""
        if np.ndim(seed):
            each = partial(self._play, first=first, count=count, purpose=purpose, sample=sample)
            return jax.vmap(each)(policies, seed)
        backend, size = self.backend, noise_size(policies)
        world, step, randomness = backend.start_evaluation(seed, purpose, first, count, size)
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
            return Tally(so_far.time + 1, state, going & ~step.last, returns, metrics)

        def unfinished(so_far: Tally) -> Array:
            return so_far.going.any() & (so_far.time < self.limit.steps)

        state, nothing = begin(backend, policies, world, step), xp.zeros(step.reward.shape)
        return backend.while_loop(
            unfinished, move, Tally(0, state, ~step.last, nothing, backend.metrics(step))
        )[2:]
