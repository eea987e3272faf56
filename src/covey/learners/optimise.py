"""Gradient steps, schedules and target networks."""

from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from covey.learners.settings import LearnerSettings
from covey.types import Tree

_RULES = {
    "adam": optax.scale_by_adam(),
    "adamw": optax.scale_by_adam(),
    "rmsprop": optax.scale_by_rms(decay=0.99, eps=1e-5, eps_in_sqrt=False),
}


def linear_schedule(start: float, end: float, progress: Array) -> Array:
    return start + (end - start) * jnp.minimum(progress, 1)


@dataclass(frozen=True)
class Optimiser:
    """Works on all parameters as one vector, since many small arrays are slow on a CPU."""

    settings: LearnerSettings
    rate: float
    rule: str = "adamw"
    stacked: bool = False  # the first axis holds separate networks, each clipped by its own norm

    def init(self, parameters: Tree) -> Tree:
        if self.stacked:
            return jax.vmap(replace(self, stacked=False).init)(parameters)
        return _RULES[self.rule].init(ravel_pytree(parameters)[0])

    def step(
        self, parameters: Tree, gradients: Tree, state: Tree, progress: Array
    ) -> tuple[Tree, Tree]:
        if self.stacked:
            each = jax.vmap(replace(self, stacked=False).step, (0, 0, 0, None))
            return each(parameters, gradients, state, progress)
        limit, decay = self.settings.max_grad_norm, self.settings.weight_decay
        gradient, unravel = ravel_pytree(gradients)
        if limit:
            gradient *= limit / jnp.maximum(jnp.linalg.norm(gradient), limit)
        decoupled = self.rule == "adamw"
        if decay and not decoupled:
            gradient += decay * ravel_pytree(parameters)[0]
        direction, state = _RULES[self.rule].update(gradient, state)
        rate = self.rate * linear_schedule(1, self.settings.final_rate_fraction, progress)
        kept = 1 - rate * decay if decay and decoupled else 1
        return jax.tree.map(lambda p, d: kept * p - rate * d, parameters, unravel(direction)), state


def follow(target: Tree, online: Tree, fraction: float | Array) -> Tree:
    """Move a target network towards the online one. A fraction of 1 copies it exactly."""
    return jax.tree.map(lambda old, new: (1 - fraction) * old + fraction * new, target, online)
