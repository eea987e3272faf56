"""The equations, as short functions of arrays. Time comes first."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Values = Float[Array, "*batch"]
Flags = Bool[Array, "*batch"]
Scalar = Float[Array, ""]


def masked_mean(values: Values, valid: Flags) -> Scalar:
    return jnp.where(valid, values, 0).sum() / jnp.maximum(valid.sum(), 1)


def one_step_target(reward: Values, next_value: Values, bootstraps: Flags, gamma: float) -> Values:
    return reward + gamma * jnp.where(bootstraps, next_value, 0)


def lambda_returns(
    reward: Values, next_value: Values, bootstraps: Flags, valid: Flags, gamma: float, decay: float
) -> Values:
    """TD(lambda) targets; less the values, they are generalised advantage estimates.

    A return reaches into the next transition only if that one is valid, so it stops at an
    episode's end, and at the end of the arrays.
    """

    def earlier(later: tuple[Array, Array], row: tuple) -> tuple[tuple[Array, Array], Array]:
        later_return, later_valid = later
        reward, next_value, bootstraps, valid = row
        future = jnp.where(later_valid, decay * later_return + (1 - decay) * next_value, next_value)
        target = jnp.where(valid, one_step_target(reward, future, bootstraps, gamma), 0)
        return (target, valid), target

    end = (jnp.zeros_like(reward[0]), jnp.zeros_like(valid[0]))
    return jax.lax.scan(earlier, end, (reward, next_value, bootstraps, valid), reverse=True)[1]


def standardised(values: Values, valid: Flags) -> Values:
    """Each agent's values, on the last axis, brought to mean 0 and variance 1."""
    axes = tuple(range(values.ndim - 1))
    count = jnp.maximum(valid.sum(axes), 1)
    centred = jnp.where(valid, values - jnp.where(valid, values, 0).sum(axes) / count, 0)
    return centred * jax.lax.rsqrt(jnp.square(centred).sum(axes) / count + 1e-8)


def clipped_surrogate(ratio: Values, advantage: Values, clip: float) -> Values:
    """PPO's objective (Schulman et al. 2017), to be maximised."""
    return jnp.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage)


def squared_loss(error: Values) -> Values:
    return jnp.square(error)


def huber_loss(error: Values) -> Values:
    """Equal to the squared loss up to an error of 1, and linear beyond."""
    return jnp.where(abs(error) < 1, jnp.square(error), 2 * abs(error) - 1)
