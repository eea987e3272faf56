"""Rows of earlier rollouts in which a decision is still open. PPO has no replay to keep them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.learners.decisions import Pending
from covey.types import Tree

# Each row costs as much as one of a rollout. An agent needs one at most, and shares it with those
# that left on the same step. Past this many, the oldest decisions are learnt from as they stand.
MOST_ROWS = 64


class Held(NamedTuple):
    rows: Tree  # [slots, copies, ...]
    holds: Array  # bool [slots, copies, agents]: which row has each agent's open decision
    next_value: Array  # [copies, agents]: what it bootstraps from, once that has been seen


def nothing_held(row: Tree, copies: int, agents: int) -> Held:
    """`row` has the shapes of one row, as [1, copies, ...]."""
    slots = min(agents, MOST_ROWS)
    rows = jax.tree.map(lambda x: jnp.zeros((slots, *x.shape[1:]), x.dtype), row)
    return Held(rows, jnp.zeros((slots, copies, agents), bool), jnp.zeros((copies, agents)))


def hold(held: Held, rows: Tree, pending: Pending, next_value: Array) -> tuple[Held, Array]:
    """What to hold after T more rows, and which decisions [1 + T, copies, agents] that is.

    `next_value` is of those same decisions.
    """
    steps, (slots, copies, _) = len(next_value) - 1, held.holds.shape
    age = jnp.minimum(pending.age, steps + 1)
    is_open = pending.open & (age == jnp.arange(steps + 1, 0, -1)[:, None, None])
    holds = jnp.concatenate([held.holds & is_open[0], is_open[1:]])
    newest = jnp.argsort(holds.any(-1), 0, stable=True)[-slots:], jnp.arange(copies)
    rows = jax.tree.map(lambda old, new: jnp.concatenate([old, new])[newest], held.rows, rows)
    kept = Held(rows, holds[newest], jnp.where(is_open, next_value, 0).sum(0))
    return kept, is_open & kept.holds.any(0)
