"""Reads entities that have positions: the nearest first, relative to the agent, with distances."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from covey.system.compiler import computed
from covey.types import Entities

Rows = Float[Array, "observations count features"]


class Located(NamedTuple):
    """One set's entities. A row starts with its entity's position, less the agent's."""

    rows: Rows
    square: Float[Array, "observations count"]  # of the distance; infinite for one that is absent
    axes: int

    @property
    def present(self) -> Array:
        return self.square < jnp.inf

    def nearest(self, count: int) -> "Located":
        """Keep so many, nearest first. Of two that are as near, the earlier comes first."""
        # With a spare one, XLA never has to sort them all, which is three times as slow.
        closeness = jnp.pad(-self.square, ((0, 0), (0, 1)), constant_values=-jnp.inf)
        closeness, order = jax.lax.top_k(closeness, count)
        rows = jnp.take_along_axis(self.rows, order[..., None], 1, mode="clip")
        return Located(computed(rows), -closeness, self.axes)

    def with_distances(self, others: Iterable["Located"]) -> Rows:
        """Each row, its distance from the agent, and that to the nearest of each other set.

        So one row can say "this landmark is nearer to me than to any of my team-mates".
        """
        squares = [self.square]
        for other in others:
            # Transposed, since XLA vectorises only a long last axis.
            ours, theirs = (computed(each.rows[..., : self.axes].T) for each in (self, other))
            gaps = sum((a - b[:, None]) ** 2 for a, b in zip(ours, theirs, strict=True))
            least = jnp.where(other.present.T[:, None], gaps, jnp.inf).min(0)
            squares.append(computed(jnp.where(least < jnp.inf, least, 0)).T)
        rows = jnp.concatenate([self.rows, *(jnp.sqrt(x)[..., None] for x in squares)], -1)
        return computed(jnp.where(self.present[..., None], rows, 0))


def locate(rows: Rows, declared: Entities, observations: Array) -> Located:
    """Find the entities' positions and distances. Each row starts with the `declared` part."""
    axes, blank = declared.position_size, np.zeros(rows.shape[-1], np.float32)
    blank[: len(declared.blank)] = declared.blank
    present = (rows != blank).any(-1)
    if declared.origin is not None:
        own = observations[:, None, declared.origin : declared.origin + axes]
        rows = jnp.concatenate([rows[..., :axes] - own, rows[..., axes:]], -1)
    square = sum(rows[..., i] ** 2 for i in range(axes))
    return Located(rows, jnp.where(present, square, jnp.inf), axes)
