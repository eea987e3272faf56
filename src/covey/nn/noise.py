"""Random numbers in bulk, and the distributions that are made from uniform ones."""

from collections.abc import Callable
from math import prod

import jax
import jax.numpy as jnp
from jax import Array

from covey.system.compiler import computed

EDGE = 1e-6  # keeps logarithms of noise and of Beta samples finite


def uniform(key: Array, *shape: int) -> Array:
    return jax.random.uniform(_philox(key), (prod(shape),)).reshape(shape)


def below(key: Array, count: int, limit: Array) -> Array:
    """Whole numbers from 0 up to `limit`. Their bias is under limit / 2**32."""
    bits = jax.random.bits(_philox(key), (count,), jnp.uint32)
    return (bits % jnp.maximum(limit, 1).astype(jnp.uint32)).astype(jnp.int32)


def gumbel(noise: Array) -> Array:
    return _mapped(lambda u: -jnp.log(-jnp.log(u)), noise)


def normal(noise: Array) -> Array:
    return _mapped(lambda u: 2**0.5 * jax.lax.erf_inv(2 * u - 1), noise)


def _mapped(function: Callable[[Array], Array], noise: Array) -> Array:
    # XLA doesn't vectorise a short last axis.
    return computed(function(computed(noise.ravel()).clip(EDGE, 1 - EDGE))).reshape(noise.shape)


def _philox(key: Array) -> Array:
    # On a CPU it draws several times as fast as JAX's default generator. Keys are still split
    # with the default, since a chain of Philox splits is very slow to compile.
    return jax.random.wrap_key_data(jax.random.key_data(key), impl="philox4x32")
