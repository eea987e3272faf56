"""From a rollout to each agent's decisions, which is all that the learners learn from.

A decision is an action, all that its agent is paid until its next action or the episode's end, and
the observation that its value bootstraps from. So no reward is dropped, whether the agent waits,
leaves or has ended, and however the rollouts are cut.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from covey.types import Frame, Team


class Lives(NamedTuple):
    """For each of T + 1 rows: where episodes start and end, who is there, and their rewards."""

    first: Bool[Array, "*rows copies 1"]
    last: Bool[Array, "*rows copies 1"]
    acting: Bool[Array, "*rows copies agents"]
    present: Bool[Array, "*rows copies agents"]
    has_future: Bool[Array, "*rows copies agents"]
    reward: Float[Array, "*rows copies agents"]

    @classmethod
    def of(cls, team: Team, frames: Frame, pooled: bool = False) -> Self:
        """If `pooled`, the team is one agent, which acts when any of them does."""
        step = frames.step
        flags = [team.take(flag) for flag in (step.acting, step.present, step.has_future)]
        reward = team.take(step.reward)
        if pooled:
            flags = [flag.any(-1, keepdims=True) for flag in flags]
            reward = reward.mean(-1, keepdims=True)
        acting, present, has_future = flags
        first, last = frames.first[..., None], step.last[..., None]
        return cls(first, last, acting, present, has_future, reward)


class Pending(NamedTuple):
    """Each agent's latest decision, while more may be paid for it. Zeros mean that it has none."""

    open: Bool[Array, "*rows copies agents"]
    age: Int[Array, "*rows copies agents"]  # rows since it was made
    reward: Float[Array, "*rows copies agents"]  # if none is open, what was paid before the first
    settled: Bool[Array, "*rows copies agents"]  # whether its span is known
    span: Int[Array, "*rows copies agents"]  # rows from it to what it bootstraps from; 0 if nothing

    @classmethod
    def none(cls, copies: int, agents: int) -> Self:
        return cls(*(jnp.zeros((copies, agents), kind) for kind in (bool, int, float, bool, int)))


class Decisions(NamedTuple):
    """A decision is kept in the row where it was made, beside its observation and its action."""

    made: Bool[Array, "*rows copies agents"]  # and what it bootstraps from is known
    reward: Float[Array, "*rows copies agents"]  # discounted to this row
    discount: Float[Array, "*rows copies agents"]  # of the value that it bootstraps from, or 0
    span: Int[Array, "*rows copies agents"]  # rows from here to that value's observation


def find_decisions(
    lives: Lives, earlier: Pending, gamma: float, by_turn: bool
) -> tuple[Decisions, Pending]:
    """The decisions of T + 1 rows, and those of them that are still open at the last.

    They come in 1 + T rows. The first holds those that were open before the rollout began.
    The discount applies once a round, or if `by_turn` once for each of an agent's turns.
    """

    def discount_over(rows: Array) -> Array:
        return jnp.where(rows == 0, 1, jnp.where(by_turn | (rows == 1), gamma, gamma**rows))

    def advance(before: Pending, transition: tuple[Array, Lives]) -> tuple[Pending, tuple]:
        acted, then = transition
        stepped = ~then.first
        earned = jnp.where(stepped, then.reward, 0)
        is_open = before.open | (acted & stepped)
        age, settled = before.age + is_open, before.settled
        reward = before.reward + (earned if by_turn else discount_over(before.age) * earned)
        span = jnp.where(is_open & ~settled & stepped & then.present, age, before.span)
        over = then.first | then.last
        settled |= is_open & (then.present | ~then.has_future | over)
        now, closes = Pending(is_open, age, reward, settled, span), (is_open & then.acting) | over
        return _cleared(now, closes), (now, is_open & closes)

    steps = len(lives.first) - 1
    later_rows = jax.tree.map(lambda x: x[1:], lives)
    earlier = _cleared(earlier, lives.first[0])  # a resumed run may have begun new episodes
    pending, (seen, closed) = jax.lax.scan(advance, earlier, (lives.acting[:-1], later_rows))

    # Each decision goes back to its own row, from the row where it closed or else from the last.
    final = closed.at[-1].set(seen.settled[-1])
    made_in = jnp.maximum(jnp.arange(1, steps + 1)[:, None, None] - seen.age, -1) + 1
    row, copy, agent = jnp.indices(final.shape, sparse=True)
    place = jnp.where(final, made_in, steps + 1 + row), copy, agent  # no two are the same
    discount = jnp.where(seen.span > 0, discount_over(seen.span), 0)
    found = Decisions(final, seen.reward, discount, jnp.maximum(seen.span, 1))
    blank = (steps + 1, *final.shape[1:])
    return jax.tree.map(
        lambda x: jnp.zeros(blank, x.dtype).at[place].set(x, mode="drop", unique_indices=True),
        found,
    ), pending


def at_next(values: Array, span: Int[Array, "rows copies agents"]) -> Array:
    """Pick the value that each decision bootstraps from. `values` start one row after `span`."""
    rows = jnp.arange(len(span))[:, None, None] + span - 1
    return jnp.take_along_axis(values, rows.clip(0, len(values) - 1), 0)


def _cleared(pending: Pending, where: Array) -> Pending:
    return jax.tree.map(lambda x: jnp.where(where, jnp.zeros_like(x), x), pending)
