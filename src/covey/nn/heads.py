"""From a network's outputs to actions.

Randomness comes in as uniform noise, so that a whole rollout's can be drawn in one call.
"""

from collections.abc import Callable
from functools import reduce
from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import betaln, digamma

from covey.types import Action, ActionSpec, Array

BARRED = -1e9  # finite, so that an agent with no legal action gives no NaN
EDGE = 1e-6  # keeps logarithms of noise and of Beta samples finite
GAMMA_TRIES = 3
LONGEST_UNROLLED = 16


def _fold(combine: Callable[[Array, Array], Array], whole: Callable, x: Array) -> Array:
    """Reduce the last axis. XLA does short ones slowly on a CPU, so those are written out."""
    if not 0 < x.shape[-1] <= LONGEST_UNROLLED:
        return whole(x, -1, keepdims=True)
    return reduce(combine, jnp.split(x, x.shape[-1], -1))


def total(x: Array) -> Array:
    return _fold(jnp.add, jnp.sum, x)[..., 0]


def log_softmax(logits: Array) -> Array:
    shifted = logits - _fold(jnp.maximum, jnp.max, jax.lax.stop_gradient(logits))
    return shifted - jnp.log(_fold(jnp.add, jnp.sum, jnp.exp(shifted)))


def bar(logits: Array, mask: Array | None) -> Array:
    return logits if mask is None else jnp.where(mask, logits, BARRED)


def gumbel(noise: Array) -> Array:
    return -jnp.log(-jnp.log(noise.clip(EDGE, 1 - EDGE)))


def normal(noise: Array) -> Array:
    return 2**0.5 * jax.lax.erf_inv(2 * noise.clip(EDGE, 1 - EDGE) - 1)


def best_choices(spec: ActionSpec, scores: Array) -> Array:
    """The index of the highest score in each head."""
    best = [head.argmax(-1, keepdims=True) for head in spec.by_head(scores)]
    return jnp.concatenate([jnp.zeros((*scores.shape[:-1], 0), jnp.int32), *best], -1)


def one_hot(spec: ActionSpec, discrete: Array) -> Array:
    heads = [jax.nn.one_hot(discrete[..., i], size) for i, size in enumerate(spec.heads)]
    return jnp.concatenate([jnp.zeros((*discrete.shape[:-1], 0)), *heads], -1)


def chosen(spec: ActionSpec, scores: Array, discrete: Array) -> Array:
    """The sum over heads of the score of each head's choice."""
    return total(jnp.where(one_hot(spec, discrete) > 0, scores, 0))


def as_vector(spec: ActionSpec, action: Action, valid: Array) -> Array:
    """One-hot heads and then the continuous part, with zeros where no action was taken."""
    vector = jnp.concatenate([one_hot(spec, action.discrete), action.continuous], -1)
    return jnp.where(valid[..., None], vector, 0)


def log_probabilities(spec: ActionSpec, logits: Array) -> Array:
    return jnp.concatenate([logits[..., :0], *map(log_softmax, spec.by_head(logits))], -1)


def gumbel_softmax(spec: ActionSpec, logits: Array, noise: Array) -> Array:
    """A one-hot sample for each head, with the gradient of its softmax (straight-through)."""
    scores = logits + gumbel(noise)
    soft = jnp.exp(log_probabilities(spec, scores))
    return one_hot(spec, best_choices(spec, scores)) + (soft - jax.lax.stop_gradient(soft))


class Gaussian(eqx.Module):
    """Samples may leave [-1, 1]. They are scored as drawn, and clipped only to act."""

    mean: Array
    log_deviation: Array

    noise_size: ClassVar[int] = 1

    @classmethod
    def from_outputs(cls, first: Array, second: Array) -> "Gaussian":
        return cls(first, 2.5 * jnp.tanh(second / 2.5 + 0.6) - 2)  # from about e^-0.7, bounded

    def mode(self) -> Array:
        return self.mean

    def sample(self, noise: Array) -> Array:
        return self.mean + jnp.exp(self.log_deviation) * normal(noise)

    def log_density(self, x: Array) -> Array:
        z = (x - self.mean) * jnp.exp(-self.log_deviation)
        return -0.5 * (z**2 + jnp.log(2 * jnp.pi)) - self.log_deviation

    def entropy(self) -> Array:
        return self.log_deviation + 0.5 * jnp.log(2 * jnp.pi * jnp.e)


class Beta(eqx.Module):
    """Stretched to [-1, 1]. Both parameters stay above 1, so that it has one peak."""

    alpha: Array
    beta: Array

    noise_size: ClassVar[int] = 4 * GAMMA_TRIES

    @classmethod
    def from_outputs(cls, first: Array, second: Array) -> "Beta":
        return cls(1 + EDGE + jax.nn.softplus(first), 1 + EDGE + jax.nn.softplus(second))

    def mode(self) -> Array:
        return (self.alpha - self.beta) / (self.alpha + self.beta - 2)

    def sample(self, noise: Array) -> Array:
        a, b = map(_gamma, (self.alpha, self.beta), jnp.split(noise, 2, -1))
        return ((a - b) / (a + b)).clip(EDGE - 1, 1 - EDGE)

    def log_density(self, x: Array) -> Array:
        a, b = self.alpha, self.beta
        kernel = (a - 1) * jnp.log((1 + x) / 2) + (b - 1) * jnp.log((1 - x) / 2)
        return kernel - betaln(a, b) - jnp.log(2)

    def entropy(self) -> Array:
        a, b = self.alpha, self.beta
        spread = (a + b - 2) * digamma(a + b) - (a - 1) * digamma(a) - (b - 1) * digamma(b)
        return betaln(a, b) + spread + jnp.log(2)


def _gamma(shape: Array, noise: Array) -> Array:
    """Marsaglia and Tsang's sampler, for shapes of 1 or more, with a fixed number of tries.

    JAX's own loops over the elements one by one. Each try succeeds over 95% of the time, so about
    one sample in 10,000 at worst falls back on a value near the median.
    """
    d = sample = shape - 1 / 3
    draws = jnp.split(noise, 2 * GAMMA_TRIES, -1)
    for proposal, test in zip(draws[::2], draws[1::2], strict=True):
        x = normal(proposal)
        v = (1 + x * jax.lax.rsqrt(9 * d)) ** 3
        accepted = (v > 0) & (jnp.log(test) < x**2 / 2 + d * (1 - v + jnp.log(abs(v))))
        sample = jnp.where(accepted, d * v, sample)
    return sample


DISTRIBUTIONS: dict[str, type[Beta] | type[Gaussian]] = {"beta": Beta, "gaussian": Gaussian}
