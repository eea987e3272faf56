"""Prioritised replay (Schaul et al. 2016). There is a priority for each of a ring's `starts`."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

from covey.learners.replay import Places, Ring
from covey.nn.noise import uniform

FLOOR = 1e-3  # added to each, so that a window without error may be drawn again


def with_newest(priorities: Array, ring: Ring) -> Array:
    """The block that was just written gets the highest priority, so that it is soon drawn."""
    block, highest = (ring.written - 1) % len(ring.counts), priorities.max()
    filled = jnp.arange(priorities.shape[1]) < ring.counts[block]
    return priorities.at[block].set(filled * jnp.where(highest > 0, highest, 1))


def updated(priorities: Array, places: Places, found: Array, exponent: float) -> Array:
    """A place that was drawn twice gets the higher of its two. An empty one stays at 0."""
    new = jnp.where(priorities[places] > 0, (abs(found) + FLOOR) ** exponent, 0)
    return priorities.at[places].set(0).at[places].max(new)


class Sampler(NamedTuple):
    """Draws places in proportion to their priorities as they stood when it was made.

    Summing by block first keeps float32 exact enough for a ring of millions.
    """

    priorities: Array
    within: Array  # the running sums along each block
    blocks: Array  # the running sum of the blocks' totals
    counts: Array

    @classmethod
    def of(cls, priorities: Array, ring: Ring) -> Self:
        within = priorities.cumsum(1)
        return cls(priorities, within, within[:, -1].cumsum(), ring.counts)

    def draw(self, key: Array, size: int, correction: Array) -> tuple[Places, Array]:
        """Places, and importance weights with a mean of 1. A `correction` of 1 undoes all bias."""
        for_block, for_number = 1 - uniform(key, 2, size)
        block = _first_reaching(self.blocks[None], jnp.zeros(size, int), for_block)
        places = Places(block, _first_reaching(self.within, block, for_number))
        places = places._replace(number=jnp.minimum(places.number, self.counts[block] - 1).clip(0))
        drawn = self.priorities[places]
        weights = jnp.where(drawn > 0, drawn**-correction, 0)
        return places, weights / jnp.maximum(weights.mean(), 1e-30)


def _first_reaching(sums: Array, rows: Array, shares: Array) -> Array:
    """In each of some rows of running sums, the first place that reaches a share of the total.

    It bisects the table in place. `searchsorted` would need a copy of each row.
    """
    goal, last, below = shares * sums[rows, -1], sums.shape[1] - 1, jnp.zeros_like(rows)
    for power in reversed(range(last.bit_length())):
        further = jnp.minimum(below + 2**power, last)
        below = jnp.where(sums[rows, further - 1] < goal, further, below)
    return below
