"""Self-play: each side meets the others' latest policies, and in some copies their past.

The first copies are split into blocks, one for each side. In its block, a side plays snapshots
of all the others. A side learns only in the copies where its latest policy acts.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.config.plan import Plan
from covey.errors import InputError
from covey.learners.mirror import MirrorPolicy, exchanged
from covey.learners.policy import TeamPolicy
from covey.learners.pool import Pool, PoolPolicy, Record
from covey.play.collect import Experience, Returns
from covey.play.stepper import Policies
from covey.types import Rollout


class League(NamedTuple):
    """The part of a run's state that self-play adds, where it has a pool."""

    pools: dict[int, Pool]  # by the number of each team that has a policy of its own
    usual: dict[int, Record]  # by side: its returns against snapshots


class SelfPlay:
    """Who acts in which copy, and which copies each policy learns from. Sides go by team number."""

    def __init__(self, plan: Plan) -> None:
        self.run, self.teams = run, teams = plan.run, plan.teams
        self.sides = [i for i, player in enumerate(teams.players) if player.learns]
        count, copies = len(self.sides), np.arange(run.num_envs)
        if len(copies) < count:
            raise InputError(f"Self-play needs a copy for each side. Set run.num_envs={count}.")
        size = min(max(round(run.pool_share * len(copies) / count), 1), len(copies) // count)
        blocked = copies[: count * size if run.pool_share else 0]
        self.blocks = dict(zip(self.sides, np.split(blocked, count), strict=True))
        self.pooled = {i: np.setdiff1d(blocked, block) for i, block in self.blocks.items()}
        self.learnt = {i: np.setdiff1d(copies, rows) for i, rows in self.pooled.items()}
        self.has_pool = len(blocked) > 0
        self.sides_of: dict[int, list[int]] = {}  # by each policy's own team, those that it plays
        for side in self.sides:
            self.sides_of.setdefault(teams.originals[side], []).append(side)
        for i, sides in self.sides_of.items():
            teams.learners[i].check(sum(len(self.learnt[s]) for s in sides), run.rollout_length)

    def new_league(self, policies: Policies) -> League | None:
        pools = {i: Pool.of(policies[i], self.run.pool_size) for i in self.sides_of}
        usual = {side: Record(jnp.zeros(()), jnp.zeros(())) for side in self.sides}
        return League(pools, usual) if self.has_pool else None

    def acting(self, policies: Policies, league: League) -> tuple[TeamPolicy, ...]:
        found = list(policies)
        for i, pool in league.pools.items():
            for side in self.sides_of[i]:
                team, copies = found[side].team, tuple(self.pooled[side].tolist())
                past = pool.snapshots if side == i else MirrorPolicy(team, pool.snapshots)
                found[side] = PoolPolicy(team, found[side], pool._replace(snapshots=past), copies)
        return tuple(found)

    def by_policy(self, rollouts: dict[int, Rollout], experience: Experience) -> dict[int, Rollout]:
        """Gives each policy one rollout, with all its sides' copies as its own team sees them."""
        found = {i: rollout for i, rollout in rollouts.items() if i not in self.sides}
        for i, sides in self.sides_of.items():
            views = [self._view(experience, side, i) for side in sides]
            timed = (each._replace(carry=()) for each in views)
            found[i] = jax.tree.map(lambda *xs: jnp.concatenate(xs, 1), *timed)._replace(
                carry=jax.tree.map(lambda *xs: jnp.concatenate(xs), *(x.carry for x in views))
            )
        return found

    def updated(
        self,
        league: League,
        policies: Policies,
        experience: Experience,
        returns: Returns,
        horizons: Array,
    ) -> League:
        """Scores the rollout's episodes, and adds any snapshots due after so many horizons.

        A snapshot counts as winning an episode if the learner's return in it is below the learner's
        average against the pool. That needs no zero sum, and is fair to a weaker side.
        """
        pools, usual = dict(league.pools), dict(league.usual)
        for side, block in self.blocks.items():
            team, ended = self.teams.learners[side].team, returns.ended[:, block]
            earned = team.take(returns.so_far[:, block]).mean(-1)
            usual[side] = usual[side].plus(jnp.where(ended, earned, 0).sum(), ended.sum())
            won = (1 + jnp.sign(usual[side].total / jnp.maximum(usual[side].games, 1) - earned)) / 2
            for rival in (each for each in self.sides if each != side):
                i = self.teams.originals[rival]
                pools[i] = pools[i].scored(experience.playing[rival][:, block] - 1, won, ended)
        due = horizons * self.run.pool_size
        pools = {i: pool.with_snapshot(policies[i], pool.added <= due) for i, pool in pools.items()}
        return League(pools, usual)

    def _view(self, experience: Experience, side: int, original: int) -> Rollout:
        """Returns the copies where a side's latest policy acted, put in the original's place."""
        carry, extras = experience.carries[side], experience.extras[side]
        playing, copies = list(experience.playing), self.learnt[side]
        if self.has_pool and carry:  # the example that learners start from has no carry
            carry = carry.latest
        playing[side] = playing[original]
        del playing[original]
        teams = (self.teams.learners[i].team for i in (side, original))
        timed = exchanged(experience.frames, *teams), extras, tuple(playing)
        frames, extras, played = jax.tree.map(lambda x: x[:, copies], timed)
        return Rollout(frames, jax.tree.map(lambda x: x[copies], carry), extras, played)
