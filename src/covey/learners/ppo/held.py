"""Rows of earlier rollouts in which a decision is still open. PPO has no replay to keep them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.learners.decisions import Pending
from covey.learners.ppo.samples import Rows
from covey.types import Team, Tree

# Each row costs as much as one of a rollout. An agent needs one at most, and shares it with those
# that left on the same step. Past this many, the oldest decisions are learnt from as they stand.
MOST_ROWS = 64


class Held(NamedTuple):
    rows: Tree  # [slots, copies, ...]: the carries before each row, and the `Rows`
    holds: Array  # bool [slots, copies, agents]: which row has each agent's open decision
    next_value: Array  # [copies, agents]: what it bootstraps from, once that has been seen


def nothing_held(row: Tree, copies: int, agents: int) -> Held:
    """`row` has the shapes of one row, as [1, copies, ...]."""
    slots = min(agents, MOST_ROWS)
    rows = jax.tree.map(lambda x: jnp.zeros((slots, *x.shape[1:]), x.dtype), row)
    return Held(rows, jnp.zeros((slots, copies, agents), bool), jnp.zeros((copies, agents)))


def hold(held: Held, rows: Tree, pending: Pending, next_value: Array) -> tuple[Held, Array]:
    """Take in T more rows, and keep the newest rows in which a decision is still open.

    It also returns which decisions those are, as [1 + T, copies, agents]. `next_value` has that
    shape too.
    """
    steps, (slots, copies, _) = len(next_value) - 1, held.holds.shape
    age = jnp.minimum(pending.age, steps + 1)
    is_open = pending.open & (age == jnp.arange(steps + 1, 0, -1)[:, None, None])
    holds = jnp.concatenate([held.holds & is_open[0], is_open[1:]])
    newest = jnp.argsort(holds.any(-1), 0, stable=True)[-slots:], jnp.arange(copies)
    rows = jax.tree.map(lambda old, new: jnp.concatenate([old, new])[newest], held.rows, rows)
    kept = Held(rows, holds[newest], jnp.where(is_open, next_value, 0).sum(0))
    return kept, is_open & kept.holds.any(0)


def with_held_first(held: Held | None, rows: Rows, team: Team) -> tuple[Tree, Tree, Tree]:
    """Return the features, actions and masks of 1 + T rows. The first has the held decisions."""

    def of(rows: Rows, name: str) -> Tree:
        return rows.inputs.features[name], rows.draws[name].action, rows.masks.get(name)

    features, actions, masks = {}, {}, {}
    for group, slot in team.slots():
        name, own = group.name, of(rows, group.name)
        if held:
            row = held.holds[..., slot].argmax(0)[None, ..., None]
            kept = of(held.rows[1], name)
            first = jax.tree.map(lambda x, row=row: jnp.take_along_axis(x, row, 0), kept)
        else:
            first = jax.tree.map(lambda x: jnp.zeros_like(x[:1]), own)
        joined = jax.tree.map(lambda *xs: jnp.concatenate(xs), first, own)
        features[name], actions[name], masks[name] = joined
    return features, actions, {name: x for name, x in masks.items() if x is not None}
