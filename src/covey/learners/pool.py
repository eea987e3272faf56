"""Snapshots from which one is drawn for each episode: partners, and self-play's past opponents."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.learners.policy import Assessments, TeamPolicy, Wrapper
from covey.types import Actions, Frame, Tree

REMEMBERED_GAMES = 200


class Record(NamedTuple):
    """A sum of results, and their number. Older games count less, since the learner changes."""

    total: Array
    games: Array

    def plus(self, total: Array, games: Array) -> Self:
        kept = (1 - 1 / REMEMBERED_GAMES) ** games
        return type(self)(kept * self.total + total, kept * self.games + games)


class Pool(NamedTuple):
    """The past opponents of prioritised fictitious self-play, and how often each has won."""

    snapshots: TeamPolicy  # each array has one more axis, of slots
    added: Array  # how many ever were; a new one takes the oldest one's slot
    wins: Record  # [slots]

    @classmethod
    def of(cls, policy: TeamPolicy, size: int) -> Self:
        snapshots = jax.tree.map(lambda x: jnp.repeat(x[None], size, 0), policy)
        return cls(snapshots, jnp.int32(1), Record(jnp.zeros(size), jnp.zeros(size)))

    @property
    def chances(self) -> Array:
        """Each slot's chance of being drawn, by the square of its win rate.

        One that hasn't played counts as even.
        """
        rate = (self.wins.total + 1) / (self.wins.games + 2)
        weights = jnp.where(jnp.arange(len(rate)) < self.added, rate**2, 0)
        return weights / weights.sum()

    def scored(self, slots: Array, won: Array, ended: Array) -> Self:
        """Add the results of the episodes that `ended`. All three arguments have one shape."""
        none = jnp.zeros_like(self.wins.total)
        sums = (none.at[slots].add(jnp.where(ended, x, 0)) for x in (won, 1.0))
        return self._replace(wins=self.wins.plus(*sums))

    def with_snapshot(self, policy: TeamPolicy, due: Array) -> Self:
        slot = self.added % len(self.wins.total)

        def put(slots: Array, new: Array | float) -> Array:
            return slots.at[slot].set(jnp.where(due, new, slots[slot]))

        wins = Record(*(put(x, 0.0) for x in self.wins))
        return type(self)(jax.tree.map(put, self.snapshots, policy), self.added + due, wins)


class Drawn(NamedTuple):
    carry: Tree  # [copies, 1, ...]
    slot: Array  # [copies]: who plays each one's episode


class Population(Wrapper):
    """Each episode is played by one of the members, which is drawn at its start.

    Each copy takes out one member's weights, so their number costs no time.
    """

    members: TeamPolicy  # each array has one more axis, of slots
    chances: Array
    played: Array | None = None  # who must play, as `playing` gives it; 0 leaves it to chance

    @classmethod
    def of(cls, members: Sequence[TeamPolicy]) -> Self:
        stacked = jax.tree.map(lambda *xs: jnp.stack(xs), *members)
        return cls(stacked.team, stacked, jnp.full(len(members), 1 / len(members), jnp.float32))

    @property
    def inner(self) -> TeamPolicy:
        return self.members

    @property
    def noise_size(self) -> int:
        return 1 + self.members.noise_size

    def member(self, slot: Array | int) -> TeamPolicy:
        return jax.tree.map(lambda x: jnp.take(x, slot, 0, mode="clip"), self.members)

    def initial_carry(self, copies: int) -> Drawn:
        carry = jax.tree.map(lambda x: x[:, None], self.member(0).initial_carry(copies))
        return Drawn(carry, jnp.zeros(copies, jnp.int32))

    def playing(self, carry: Drawn) -> Array:
        return 1 + carry.slot

    def as_played(self, playing: Array) -> "Population":
        return replace(self, played=playing)

    def act(
        self, carry: Drawn, frame: Frame, noise: Array, explore: bool
    ) -> tuple[Drawn, Actions, Tree]:
        slot, (own, actions, _) = self._call_members("act", carry, frame, noise, explore)
        return Drawn(own, slot), jax.tree.map(lambda x: x[:, 0], actions), ()

    def assess(self, carry: Drawn, frame: Frame, noise: Array, explore: bool) -> Assessments:
        _, found = self._call_members("assess", carry, frame, noise, explore)
        return jax.tree.map(lambda x: x[:, 0], found)

    def _call_members(
        self, method: str, carry: Drawn, frame: Frame, noise: Array, explore: bool
    ) -> tuple[Array, Tree]:
        """Find the slot that plays each copy, and call that member's method on that copy alone."""

        def call(slot: Array, *own: Tree) -> Tree:
            return getattr(self.member(slot), method)(*own, explore)

        edges = self.chances.cumsum()
        new = (noise[:, :1] * edges[-1] > edges).sum(-1, dtype=jnp.int32)
        slot = jnp.where(frame.first, new, carry.slot)
        if self.played is not None:
            slot = jnp.where(self.played > 0, self.played - 1, slot)
        own = jax.tree.map(lambda x: x[:, None], (frame, noise[:, 1:]))
        return slot, jax.vmap(call)(slot, carry.carry, *own)


class PoolCarry(NamedTuple):
    latest: Tree
    past: Tree  # [the pool's copies, 1, ...]
    drawn: Array  # [the pool's copies]: the slot that plays each one's episode


class PoolPolicy(Wrapper):
    """In some copies, each episode is played by a snapshot. The latest policy plays the rest."""

    latest: TeamPolicy
    pool: Pool
    copies: tuple[int, ...] = eqx.field(static=True)
    played: Array | None = None  # for `act_after`, as `playing` gives it

    @property
    def inner(self) -> TeamPolicy:
        return self.latest

    @property
    def noise_size(self) -> int:
        return 1 + self.latest.noise_size

    @property
    def past(self) -> Population:
        return Population(self.team, self.pool.snapshots, self.pool.chances, self.played)

    def initial_carry(self, copies: int) -> PoolCarry:
        past = self.past.initial_carry(len(self.copies))
        return PoolCarry(self.latest.initial_carry(copies), *past)

    def playing(self, carry: PoolCarry) -> Array:
        """For each copy, 1 + the slot that plays it, or 0 for the latest policy."""
        nobody = jnp.zeros(len(jax.tree.leaves(carry.latest)[0]), jnp.int32)
        return nobody.at[np.array(self.copies)].set(1 + carry.drawn)

    def as_played(self, playing: Array) -> "PoolPolicy":
        return replace(self, played=playing)

    def act_after(self, frames: Frame, key: Array) -> Actions:
        """In each replayed episode, the policy that played it acts."""
        assert self.played is not None
        past, latest = self.past.act_after(frames, key), self.latest.act_after(frames, key)
        is_past = self.played[:, None, None] > 0
        return jax.tree.map(lambda old, new: jnp.where(is_past, old, new), past, latest)

    def act(
        self, carry: PoolCarry, frame: Frame, noise: Array, explore: bool
    ) -> tuple[PoolCarry, Actions, Tree]:
        latest, actions, extras = self.latest.act(carry.latest, frame, noise[:, 1:], explore)
        rows = np.array(self.copies)
        own = jax.tree.map(lambda x: x[rows], (frame, noise))
        past, chosen, _ = self.past.act(Drawn(carry.past, carry.drawn), own[0], own[1], explore)
        actions = jax.tree.map(lambda x, some: x.at[rows].set(some), actions, chosen)
        return PoolCarry(latest, *past), actions, extras
