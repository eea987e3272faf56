"""Self-play: each side meets the others' latest policies, and in some copies their past.

The first copies are dealt out in blocks, one for each side. In its block, a side plays snapshots
of all the others. A side learns only in the copies where its latest policy acts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.compiler import Integer
from covey.config.plan import Plan
from covey.errors import InputError
from covey.learners.base import TeamPolicy
from covey.learners.mirror import MirrorPolicy, exchanged
from covey.learners.pool import Pool, PoolPolicy, Record
from covey.play.collect import Experience
from covey.play.stepper import Policies
from covey.training.trainer import State, SumTable, Trainer, running_returns
from covey.types import Rollout, Tree


class League(NamedTuple):
    """It follows the learners' states, and so is in every checkpoint."""

    pools: dict[int, Pool]  # by the number of each team that has a policy of its own
    usual: dict[int, Record]  # by side: its returns against snapshots


class SelfPlayTrainer(Trainer):
    in_halves = False  # a copy's number says who plays in it

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        run, teams = plan.run, plan.teams
        self.sides = [i for i, player in enumerate(teams.players) if player.learns]
        count, copies = len(self.sides), np.arange(run.num_envs)
        if len(copies) < count:
            raise InputError(f"Self-play needs a copy for each side. Set run.num_envs={count}.")
        size = min(max(round(run.pool_share * len(copies) / count), 1), len(copies) // count)
        dealt = copies[: count * size if run.pool_share else 0]
        self.blocks = dict(zip(self.sides, np.split(dealt, count), strict=True))
        self.pooled = {i: np.setdiff1d(dealt, block) for i, block in self.blocks.items()}
        self.learnt = {i: np.setdiff1d(copies, rows) for i, rows in self.pooled.items()}
        self.has_pool = len(dealt) > 0
        for i in {teams.originals[i] for i in self.sides}:
            own = sum(len(self.learnt[side]) for side in self._sides_of(i))
            self.learners[i].check(own, run.rollout_length)

    def acting(self, state: State) -> tuple[TeamPolicy, ...]:
        return self._among_pools(self.policies(state), state.learners[-1])

    def rollouts(self, experience: Experience) -> dict[int, Rollout]:
        """A policy's has the copies of all its sides in a row, each as the first side sees them."""
        found = {}
        for i in sorted({self.plan.teams.originals[side] for side in self.sides}):
            seats = [self._seat(experience.rollout(side), side, i) for side in self._sides_of(i)]
            timed = (each._replace(carry=()) for each in seats)
            found[i] = jax.tree.map(lambda *xs: jnp.concatenate(xs, 1), *timed)._replace(
                carry=jax.tree.map(lambda *xs: jnp.concatenate(xs), *(s.carry for s in seats))
            )
        return found

    def learn(
        self,
        states: tuple,
        returns: Array,
        experience: Experience,
        seed: Integer,
        iteration: Integer,
        times: Array,
    ) -> tuple[tuple, Array, SumTable]:
        *own, league = states
        learnt, *rest = super().learn(tuple(own), returns, experience, seed, iteration, times)
        if self.has_pool:
            league = self._scored(league, experience, returns)
            done = (times[0] + Rollout(experience.frames).steps) / times[1]
            due = done * self.plan.run.pool_size
            pools = {
                i: pool.with_snapshot(self.learners[i].policy(learnt[i]), pool.added <= due)
                for i, pool in league.pools.items()
            }
            league = league._replace(pools=pools)
        return (*learnt, league), *rest  # type: ignore[return-value]

    def _init_learners(self, policies: Policies, seed: Integer) -> tuple:
        sides = self.sides if self.has_pool else []
        originals = {self.plan.teams.originals[side] for side in sides}
        league = League(
            {i: Pool.of(policies[i], self.plan.run.pool_size) for i in originals},
            {side: Record(jnp.zeros(()), jnp.zeros(())) for side in sides},
        )
        return *super()._init_learners(policies, seed), league

    def _sides_of(self, original: int) -> list[int]:
        return [side for side in self.sides if self.plan.teams.originals[side] == original]

    def _among_pools(self, policies: Sequence[TeamPolicy], league: League) -> tuple:
        found = list(policies)
        for side in self.sides if self.has_pool else ():
            team, original = policies[side].team, self.plan.teams.originals[side]
            past, added, wins = league.pools[original]
            past = past if side == original else MirrorPolicy(team, past)
            copies = tuple(self.pooled[side].tolist())
            found[side] = PoolPolicy(team, policies[side], past, wins, added, copies)
        return tuple(found)

    def _seat(self, rollout: Rollout, side: int, original: int) -> Rollout:
        frames, carry, extras, played = rollout
        if self.has_pool and carry:  # the example that learners start from has neither
            carry, extras = carry.latest, extras.latest
        frames = exchanged(frames, self.learners[side].team, self.learners[original].team)
        copies = self.learnt[side]
        frames, extras, played = jax.tree.map(lambda x: x[:, copies], (frames, extras, played))
        return Rollout(frames, jax.tree.map(lambda x: x[copies], carry), extras, played)

    def _scored(self, league: League, experience: Experience, returns: Array) -> League:
        """A snapshot wins an episode if it holds the learner under its usual return.

        That needs no zero sum, and is fair to a side that is always behind.
        """
        _, running, ended = running_returns(Rollout(experience.frames), returns)
        pools, usual = dict(league.pools), dict(league.usual)
        for side, block in self.blocks.items():
            paid, over = self.learners[side].team.take(running[:, block]).mean(-1), ended[:, block]
            usual[side] = usual[side].plus(jnp.where(over, paid, 0).sum(), over.sum())
            won = (1 + jnp.sign(usual[side].total / jnp.maximum(usual[side].games, 1) - paid)) / 2
            for rival in (each for each in self.sides if each != side):
                drawn: Tree = experience.extras[rival].drawn
                slots = drawn[:, np.searchsorted(self.pooled[rival], block)]
                i = self.plan.teams.originals[rival]
                pools[i] = pools[i].scored(slots, won, over)
        return League(pools, usual)


def trainer_for(plan: Plan) -> Trainer:
    return SelfPlayTrainer(plan) if plan.run.self_play else Trainer(plan)
