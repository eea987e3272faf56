"""Self-play: each side meets the others' latest policies, and in some copies their past.

The first copies are dealt out in blocks, one for each side. In its block, a side plays snapshots
of all the others. A side learns only in the copies where its latest policy acts.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.config.plan import Plan
from covey.errors import InputError
from covey.learners.base import TeamPolicy
from covey.learners.mirror import MirrorPolicy, exchanged
from covey.learners.pool import Pool, PoolPolicy, Record
from covey.play.collect import Experience
from covey.play.stepper import Policies
from covey.system.compiler import Integer
from covey.training.trainer import Episodes, State, Trainer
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
        self.seats: dict[int, list[int]] = {}  # by each policy's own team, the sides that it plays
        for side in self.sides:
            self.seats.setdefault(teams.originals[side], []).append(side)
        for i, sides in self.seats.items():
            self.learners[i].check(sum(len(self.learnt[s]) for s in sides), run.rollout_length)

    def acting(self, state: State) -> tuple[TeamPolicy, ...]:
        found = list(self.policies(state))
        for i, pool in state.learners[-1].pools.items():
            for side in self.seats[i]:
                team, copies = found[side].team, tuple(self.pooled[side].tolist())
                past = pool.snapshots if side == i else MirrorPolicy(team, pool.snapshots)
                found[side] = PoolPolicy(team, found[side], pool._replace(snapshots=past), copies)
        return tuple(found)

    def rollouts(self, experience: Experience) -> dict[int, Rollout]:
        """A policy's has the copies of all its sides in a row, each as the first side sees them."""
        found = super().rollouts(experience)
        for i, sides in self.seats.items():
            seats = [self._seat(found.pop(side), side, i) for side in sides]
            timed = (each._replace(carry=()) for each in seats)
            found[i] = jax.tree.map(lambda *xs: jnp.concatenate(xs, 1), *timed)._replace(
                carry=jax.tree.map(lambda *xs: jnp.concatenate(xs), *(s.carry for s in seats))
            )
        return found

    def after_updates(
        self, states: list, experience: Experience, episodes: Episodes, horizons: Array
    ) -> tuple:
        if not self.has_pool:
            return tuple(states)
        *own, league = states
        pools, usual = self._scored(league, experience, episodes)
        due = horizons * self.plan.run.pool_size
        pools = {
            i: pool.with_snapshot(self.learners[i].policy(own[i]), pool.added <= due)
            for i, pool in pools.items()
        }
        return *own, League(pools, usual)

    def _init_learners(self, policies: Policies, seed: Integer) -> tuple:
        league = League({}, {})
        if self.has_pool:
            league = League(
                {i: Pool.of(policies[i], self.plan.run.pool_size) for i in self.seats},
                {side: Record(jnp.zeros(()), jnp.zeros(())) for side in self.sides},
            )
        return *super()._init_learners(policies, seed), league

    def _seat(self, rollout: Rollout, side: int, original: int) -> Rollout:
        frames, carry, extras, played = rollout
        if self.has_pool and carry:  # the example that learners start from has neither
            carry, extras = carry.latest, extras.latest
        frames = exchanged(frames, self.learners[side].team, self.learners[original].team)
        copies = self.learnt[side]
        frames, extras, played = jax.tree.map(lambda x: x[:, copies], (frames, extras, played))
        return Rollout(frames, jax.tree.map(lambda x: x[copies], carry), extras, played)

    def _scored(self, league: League, experience: Experience, episodes: Episodes) -> League:
        """A snapshot wins an episode if it holds the learner under its usual return.

        That needs no zero sum, and is fair to a side that is always behind.
        """
        running, ended = episodes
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
