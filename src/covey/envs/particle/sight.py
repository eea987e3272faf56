"""Which bodies each agent sees, where it sees only the nearest."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


class Nearest(NamedTuple):
    """A row of slots for each viewer, nearest first. An empty slot reads as zeros."""

    viewers: Array  # [viewers, 2]: where they are
    places: Array  # [bodies, 2]
    bodies: Array  # [viewers, slots]: the number of the body in each slot
    filled: Array

    @property
    def offsets(self) -> Array:
        """From each viewer to the body in each of its slots."""
        return self.of(self.places) - self.filled[..., None] * self.viewers[:, None]

    def of(self, by_body: Array | np.ndarray) -> Array:
        """Each slot's row of `by_body` [bodies, size]."""
        if not len(by_body):
            return jnp.zeros((*self.bodies.shape, by_body.shape[1]))
        return jnp.where(self.filled[..., None], jnp.asarray(by_body)[self.bodies], 0)


def nearest(
    viewers: Array, places: Array, slots: int, visible: Array | np.ndarray | bool = True
) -> Nearest:
    """`visible` [viewers, bodies] says which bodies each viewer may see."""
    x, y = (places[:, axis] - viewers[:, axis, None] for axis in (0, 1))
    closeness = jnp.where(visible, -(x**2 + y**2), -jnp.inf)
    closeness, bodies = jax.lax.top_k(closeness, min(slots, len(places)))
    spare = (0, 0), (0, slots - bodies.shape[1])
    return Nearest(viewers, places, jnp.pad(bodies, spare), jnp.pad(closeness > -jnp.inf, spare))
