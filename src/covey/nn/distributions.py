"""Distributions over actions. Like the heads, they sample from uniform noise."""

from typing import ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from covey.nn import heads
from covey.nn.noise import EDGE, gumbel, normal
from covey.types import Action, ActionSpec

GAMMA_TRIES = 3


class Gaussian(eqx.Module):
    """A normal distribution. Samples are scored as drawn, and clipped to [-1, 1] only to act."""

    mean: Array
    log_deviation: Array

    noise_size: ClassVar[int] = 1

    @classmethod
    def from_outputs(cls, first: Array, second: Array) -> "Gaussian":
        return cls(first, 2.5 * jnp.tanh(second / 2.5 + 0.6) - 2)  # from about e^-0.7, bounded

    def mode(self) -> Array:
        return self.mean

    def sample(self, noise: Array) -> Array:
        return self.at(normal(noise))

    def at(self, deviations: Array) -> Array:
        return self.mean + jnp.exp(self.log_deviation) * deviations

    def log_density(self, x: Array) -> Array:
        z = (x - self.mean) * jnp.exp(-self.log_deviation)
        return -0.5 * (z**2 + jnp.log(2 * jnp.pi)) - self.log_deviation

    def entropy(self) -> Array:
        return self.log_deviation + 0.5 * jnp.log(2 * jnp.pi * jnp.e)


class Squashed(Gaussian):
    """Its mean goes through tanh, as the actions of DDPG and SAC do. A clone can start them all."""

    @classmethod
    def from_outputs(cls, first: Array, second: Array) -> Gaussian:
        return super().from_outputs(jnp.tanh(first), second)


class Beta(eqx.Module):
    """A beta distribution on [-1, 1]. Both parameters stay above 1, so that it has one peak."""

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
        return kernel - _log_beta(a, b) - jnp.log(2)

    def entropy(self) -> Array:
        a, b = self.alpha, self.beta
        spread = (a + b - 2) * _digamma(a + b) - (a - 1) * _digamma(a) - (b - 1) * _digamma(b)
        return _log_beta(a, b) + spread + jnp.log(2)


# XLA's general forms of the next three take most of a PPO update. For arguments of 1 or more,
# Stirling's series, taken two steps up, is as exact as float32.


def _log_beta(a: Array, b: Array) -> Array:
    return _log_gamma(a) + _log_gamma(b) - _log_gamma(a + b)


def _log_gamma(x: Array) -> Array:
    y = x + 2
    r = 1 / y
    series = r * (1 / 12 - r**2 * (1 / 360 - r**2 / 1260))
    return (y - 0.5) * jnp.log(y) - y + 0.5 * jnp.log(2 * jnp.pi) + series - jnp.log(x * (x + 1))


def _digamma(x: Array) -> Array:
    r = 1 / (x + 2)
    series = r / 2 + r**2 * (1 / 12 - r**2 * (1 / 120 - r**2 / 252))
    return jnp.log(x + 2) - series - (2 * x + 1) / (x * (x + 1))


def _gamma(shape: Array, noise: Array) -> Array:
    """Marsaglia and Tsang's sampler, for shapes of 1 or more, with a fixed number of tries.

    JAX's sampler loops over the elements one by one. Each try succeeds over 95% of the time, so
    about one sample in 10,000 at worst falls back on a value near the median.
    """
    d = sample = shape - 1 / 3
    draws = jnp.split(noise, 2 * GAMMA_TRIES, -1)
    for proposal, test in zip(draws[::2], draws[1::2], strict=True):
        x = normal(proposal)
        v = (1 + x * jax.lax.rsqrt(9 * d)) ** 3
        accepted = (v > 0) & (jnp.log(test) < x**2 / 2 + d * (1 - v + jnp.log(abs(v))))
        sample = jnp.where(accepted, d * v, sample)
    return sample


def tanh_log_slope(x: Array) -> Array:
    """log(1 - tanh(x)²), which squashing a sample adds to its entropy. It is finite for large x."""
    return 2 * (jnp.log(2) - x - jax.nn.softplus(-2 * x))


DISTRIBUTIONS: dict[str, type[Beta] | type[Gaussian]] = {
    "beta": Beta,
    "gaussian": Gaussian,
    "squashed": Squashed,
}


def parameter_count(spec: ActionSpec) -> int:
    """A `Distribution` takes a logit for each choice, and two outputs per continuous number."""
    return spec.width + spec.continuous


class Distribution:
    """A distribution over whole actions: categorical heads, and a continuous part of one `kind`."""

    def __init__(self, spec: ActionSpec, kind: str, outputs: Array, mask: Array | None) -> None:
        edges = spec.choices, spec.width, parameter_count(spec)  # a value may follow
        logits, *parameters, _ = jnp.split(outputs, edges, -1)
        self.spec = spec
        self.logits = heads.mask_logits(logits, mask)
        self.log_probabilities = heads.log_probabilities(spec, self.logits)
        family = DISTRIBUTIONS[kind] if spec.continuous else Gaussian  # the quicker to trace
        self.continuous = family.from_outputs(*parameters)

    def mode(self) -> Action:
        return Action(heads.best_choices(self.spec, self.logits), self.continuous.mode())

    def sample(self, noise: Array) -> Action:
        for_heads, rest = jnp.split(noise, [self.spec.choices], -1)
        discrete = heads.best_choices(self.spec, self.logits + gumbel(for_heads))
        return Action(discrete, self.continuous.sample(rest))

    def log_probability(self, action: Action) -> Array:
        discrete = heads.chosen(self.spec, self.log_probabilities, action.discrete)
        return discrete + heads.total(self.continuous.log_density(action.continuous))

    def entropy(self) -> Array:
        return heads.entropy(self.log_probabilities) + heads.total(self.continuous.entropy())
