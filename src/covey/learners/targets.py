"""What values are trained towards, as short functions of arrays. Time comes first."""

from collections.abc import Sequence
from functools import reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Values = Float[Array, "*batch"]
NOISE_CLIP = 2.5  # standard deviations


def td_target(reward: Values, discount: Values, next_value: Values) -> Values:
    return reward + discount * jnp.where(discount > 0, next_value, 0)


def lambda_returns(
    reward: Values,
    discount: Values,
    next_value: Values,
    span: Int[Array, "*batch"],
    valid: Bool[Array, "*batch"],
    decay: float | Array,
) -> Values:
    """Compute TD(lambda) targets. Less the values, they are generalised advantage estimates.

    A return reaches into the decision `span` rows on only if that one is valid, so it stops at an
    episode's end, and at the end of the arrays.
    """

    def earlier(later: tuple[Array, Array], row: tuple) -> tuple[tuple[Array, Array], Array]:
        later_return, distance = later  # of the nearest valid decision; 0 if there is none
        reward, discount, next_value, span, valid = row
        blend = decay * later_return + (1 - decay) * next_value
        future = jnp.where((distance == span) & (distance > 0), blend, next_value)
        target = jnp.where(valid, td_target(reward, discount, future), 0)
        distance = jnp.where(valid, 1, distance + (distance > 0))
        return (jnp.where(valid, target, later_return), distance), target

    end = jnp.zeros_like(reward[0]), jnp.zeros_like(span[0])
    return jax.lax.scan(earlier, end, (reward, discount, next_value, span, valid), reverse=True)[1]


def as_one_step(
    reward: Float[Array, "rows *batch"],
    discount: Float[Array, "rows *batch"],
    valid: Bool[Array, "rows *batch"],
) -> tuple[Values, Values]:
    """Fold the valid rows of an n-step target into one reward and one discount."""
    total, left = jnp.zeros_like(reward[0]), jnp.ones_like(discount[0])
    for row in range(len(valid)):
        total += jnp.where(valid[row], left * reward[row], 0)
        left *= jnp.where(valid[row], discount[row], 1)
    return jnp.where(valid[0], total, 0), jnp.where(valid[0], left, 0)


def clipped_double_q(values: Sequence[Values]) -> Values:
    """The lowest of the critics' values, to bootstrap from (Fujimoto et al. 2018)."""
    return reduce(jnp.minimum, values)


def smoothed_target_action(action: Values, noise: Values, deviation: float) -> Values:
    """Target policy smoothing, from the same paper. `noise` is standard normal."""
    return (action + deviation * noise.clip(-NOISE_CLIP, NOISE_CLIP)).clip(-1, 1)
