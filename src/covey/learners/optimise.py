"""Gradient steps and schedules."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from covey.learners.settings import LearnerSettings
from covey.types import Tree


def linear_schedule(start: float, end: float, progress: Array) -> Array:
    """`progress` is the share of the schedule that is done. Past 1 it stays at `end`."""
    return jnp.asarray(optax.linear_schedule(start, end, 1)(progress))


def warmed_up(new: Tree, old: Tree, warmup: int, updates: Array) -> Tree:
    """Step from `old` towards `new`. The step is shortened until `warmup` updates are made."""
    if not warmup:
        return new
    return optax.incremental_update(new, old, jnp.minimum(updates / warmup, 1) ** 2)


@dataclass(frozen=True)
class Optimiser:
    """Works on all parameters as one vector, since many small arrays are slow on a CPU."""

    settings: LearnerSettings
    rate: float
    rule: str = "adamw"
    stacked: bool = False  # the first axis holds separate networks, each clipped by its own norm
    momentum: float = 0.9

    @property
    def _scaling(self) -> optax.GradientTransformation:
        if self.rule == "rmsprop":
            return optax.scale_by_rms(decay=0.99, eps=1e-5, eps_in_sqrt=False)
        return optax.scale_by_adam(b1=self.momentum)

    def init(self, parameters: Tree) -> Tree:
        if self.stacked:
            return jax.vmap(replace(self, stacked=False).init)(parameters)
        return self._scaling.init(ravel_pytree(parameters)[0])

    def step(
        self, parameters: Tree, gradients: Tree, state: Tree, progress: Array
    ) -> tuple[Tree, Tree]:
        if self.stacked:
            each = jax.vmap(replace(self, stacked=False).step, (0, 0, 0, None))
            return each(parameters, gradients, state, progress)
        s, (gradient, unravel) = self.settings, ravel_pytree(gradients)
        decay = s.weight_decay * ravel_pytree(parameters)[0] if s.weight_decay else 0
        if s.max_grad_norm:
            gradient, _ = optax.clip_by_global_norm(s.max_grad_norm).update(gradient, ())
        if self.rule == "adamw":
            direction, state = self._scaling.update(gradient, state)
            direction += decay
        else:
            direction, state = self._scaling.update(gradient + decay, state)
        rate = self.rate * linear_schedule(1, s.final_rate_fraction, progress)
        return jax.tree.map(lambda p, d: p - rate * d, parameters, unravel(direction)), state
