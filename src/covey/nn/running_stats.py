"""Running means and variances."""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

LIMIT = 10.0  # standard deviations; a feature that was constant so far would otherwise explode


class RunningStats(NamedTuple):
    mean: Array
    variance: Array
    count: Array  # type: ignore[assignment]  # it hides tuple.count

    @classmethod
    def start(cls, size: int) -> Self:
        return cls(jnp.zeros(size), jnp.ones(size), jnp.zeros(size))

    def updated(self, x: Array, counted: Array) -> "RunningStats":
        """Take in x [..., size], leaving out the entries that aren't `counted`."""
        axes = tuple(range(x.ndim - 1))
        added = counted.sum(axes)
        gap = jnp.where(counted, x - self.mean, 0)
        count = self.count + added
        shift = gap.sum(axes) / jnp.maximum(count, 1)
        # Squares are taken about the new mean, which loses no digits when values are far from 0.
        squares = jnp.square(jnp.where(counted, gap - shift, 0)).sum(axes)
        variance = (self.count * (self.variance + shift**2) + squares) / jnp.maximum(count, 1)
        return RunningStats(self.mean + shift, jnp.where(count > 0, variance, 1), count)

    @property
    def deviation(self) -> Array:
        # The floor shrinks with numbers under 0.01, so that their unit doesn't matter.
        smallness = jnp.minimum(1e4 * (jnp.square(self.mean) + self.variance), 1)
        return jnp.sqrt(self.variance + 1e-8 * smallness + 1e-36)

    def standardise(self, x: Array) -> Array:
        return (x - self.mean) * (1 / self.deviation)

    def standardise_input(self, x: Array) -> Array:
        return self.standardise(x).clip(-LIMIT, LIMIT)

    def restore(self, x: Array) -> Array:
        return x * self.deviation + self.mean
