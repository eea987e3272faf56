"""Prioritised fictitious self-play: a bounded pool of past snapshots, and how they play."""

from dataclasses import replace
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.learners.policy import TeamPolicy, Wrapper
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

    def snapshot(self, slot: Array) -> TeamPolicy:
        return jax.tree.map(lambda x: x[slot], self.snapshots)

    def scored(self, slots: Array, won: Array, ended: Array) -> Self:
        """With the results of the episodes that `ended`. All three have one shape."""
        none = jnp.zeros_like(self.wins.total)
        sums = (none.at[slots].add(jnp.where(ended, x, 0)) for x in (won, 1.0))
        return self._replace(wins=self.wins.plus(*sums))

    def with_snapshot(self, policy: TeamPolicy, due: Array) -> Self:
        slot = self.added % len(self.wins.total)

        def put(slots: Array, new: Array | float) -> Array:
            return slots.at[slot].set(jnp.where(due, new, slots[slot]))

        wins = Record(*(put(x, 0.0) for x in self.wins))
        return type(self)(jax.tree.map(put, self.snapshots, policy), self.added + due, wins)


class PoolCarry(NamedTuple):
    latest: Tree
    past: Tree  # [the pool's copies, 1, ...]
    drawn: Array  # [the pool's copies]: the slot that plays each one's episode


class PoolPolicy(Wrapper):
    """In some copies, each episode is played by a snapshot. The latest policy plays the rest.

    Each of those copies takes out one snapshot's weights, so the pool's size costs no time.
    """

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

    def initial_carry(self, copies: int) -> PoolCarry:
        count = len(self.copies)
        past = jax.tree.map(lambda x: x[:, None], self.latest.initial_carry(count))
        return PoolCarry(self.latest.initial_carry(copies), past, jnp.zeros(count, jnp.int32))

    def playing(self, carry: PoolCarry) -> Array:
        """For each copy, 1 + the slot that plays it, or 0 for the latest policy."""
        nobody = jnp.zeros(len(jax.tree.leaves(carry.latest)[0]), jnp.int32)
        return nobody.at[np.array(self.copies)].set(1 + carry.drawn)

    def as_played(self, playing: Array) -> "PoolPolicy":
        return replace(self, played=playing)

    def act_after(self, frames: Frame, key: Array) -> Actions:
        """In each replayed episode, the policy that played it acts."""

        def replay(slot: Array, own: Frame, key: Array) -> Actions:
            return self.pool.snapshot(slot).act_after(jax.tree.map(lambda x: x[:, None], own), key)

        assert self.played is not None
        slots = self.played - 1
        past = jax.vmap(replay, (0, 1, 0))(slots, frames, jax.random.split(key, len(slots)))
        latest, is_past = self.latest.act_after(frames, key), slots[:, None, None] >= 0
        return jax.tree.map(lambda old, new: jnp.where(is_past, old[:, 0], new), past, latest)

    def act(
        self, carry: PoolCarry, frame: Frame, noise: Array, explore: bool
    ) -> tuple[PoolCarry, Actions, Tree]:
        latest, actions, extras = self.latest.act(carry.latest, frame, noise[:, 1:], explore)
        rows, edges = np.array(self.copies), self.pool.chances.cumsum()
        new = (noise[rows, :1] * edges[-1] > edges).sum(-1, dtype=jnp.int32)
        drawn = jnp.where(frame.first[rows], new, carry.drawn)

        def play(slot: Array, carry: Tree, frame: Frame, noise: Array) -> tuple[Tree, Actions]:
            return self.pool.snapshot(slot).act(carry, frame, noise, explore)[:2]

        own = jax.tree.map(lambda x: x[rows, None], (frame, noise[:, 1:]))
        past, chosen = jax.vmap(play)(drawn, carry.past, *own)
        actions = jax.tree.map(lambda x, some: x.at[rows].set(some[:, 0]), actions, chosen)
        return PoolCarry(latest, past, drawn), actions, extras
