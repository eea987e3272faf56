"""The losses, as short functions of arrays."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

Values = Float[Array, "*batch"]
Flags = Bool[Array, "*batch"]
Scalar = Float[Array, ""]


def masked_mean(values: Values, valid: Flags) -> Scalar:
    """The mean of `values` where `valid` is true, or 0 if it is nowhere true."""
    return jnp.where(valid, values, 0).sum() / jnp.maximum(valid.sum(), 1)


def weighted_mean(values: Values, weights: Values) -> Scalar:
    return (jnp.where(weights > 0, values, 0) * weights).sum() / jnp.maximum(weights.sum(), 1)


def standardised(values: Values, valid: Flags) -> Values:
    """Each agent's values, on the last axis, brought to mean 0 and variance 1."""
    axes = tuple(range(values.ndim - 1))
    count = jnp.maximum(valid.sum(axes), 1)
    centred = jnp.where(valid, values - jnp.where(valid, values, 0).sum(axes) / count, 0)
    return centred * jax.lax.rsqrt(jnp.square(centred).sum(axes) / count + 1e-8)


def clipped_surrogate(ratio: Values, advantage: Values, clip: float | Array) -> Values:
    """PPO's objective (Schulman et al. 2017), to be maximised."""
    return jnp.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage)


def squared_loss(error: Values) -> Values:
    """The square of each error."""
    return jnp.square(error)


def huber_loss(error: Values) -> Values:
    """Equal to the squared loss up to an error of 1, and linear beyond."""
    return jnp.where(abs(error) < 1, jnp.square(error), 2 * abs(error) - 1)
