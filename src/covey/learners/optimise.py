"""Gradient steps and schedules."""

from dataclasses import dataclass, replace
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from covey.learners.settings import LearnerSettings
from covey.nn.layers import Linear
from covey.types import Tree

FEW_OUTPUTS = 16  # Muon is for hidden layers, and a layer with no more than these keeps Adam's step
ADAMS_STEP = 0.2  # its usual root mean square, which Muon's is given too (Liu et al. 2025)


def linear_schedule(start: float, end: float, progress: Array) -> Array:
    """`progress` is the share of the schedule that is done. Past 1 it stays at `end`."""
    return jnp.asarray(optax.linear_schedule(start, end, 1)(progress))


@dataclass(frozen=True)
class Optimiser:
    """Works on all parameters as one vector, since many small arrays are slow on a CPU."""

    settings: LearnerSettings
    rate: float
    stacked: bool = False  # the first axis holds separate networks, each clipped by its own norm
    momentum: float = 0.9

    @property
    def _scaling(self) -> optax.GradientTransformation:
        if self.settings.optimiser == "rmsprop":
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
        if s.max_grad_norm:
            gradient, _ = optax.clip_by_global_norm(s.max_grad_norm).update(gradient, ())
        decay = s.weight_decay
        if decay and s.optimiser in ("adam", "rmsprop"):
            gradient, decay = gradient + decay * ravel_pytree(parameters)[0], 0
        direction, state = self._scaling.update(gradient, state)
        direction = unravel(direction)
        if s.optimiser == "muon":
            nesterov = self.momentum * state.mu + (1 - self.momentum) * gradient
            direction = _orthogonalised(direction, unravel(nesterov))
        rate = self.rate * linear_schedule(1, s.final_rate_fraction, progress)
        stepped = jax.tree.map(lambda p, d: p - rate * (d + decay * p), parameters, direction)
        return stepped, state


def _orthogonalised(adams: Tree, momentum: Tree) -> Tree:
    """Adam's direction, with Muon's (Jordan et al. 2024) for the weights of the wide layers."""
    # Three rounds of Newton-Schulz are enough at these widths, where five are usual.
    muon = optax.contrib.scale_by_muon(beta=0, nesterov=False, ns_steps=3)

    @partial(jnp.vectorize, signature="(i,o)->(i,o)")  # each agent may have a copy
    def step(x: Array) -> Array:
        return muon.update(x, muon.init(x))[0] * ADAMS_STEP * max(x.shape) ** 0.5

    def replace_weight(adams: Tree, momentum: Tree) -> Tree:
        if isinstance(adams, Linear) and adams.weight.size and adams.bias.shape[-1] > FEW_OUTPUTS:
            return eqx.tree_at(lambda layer: layer.weight, adams, step(momentum.weight))
        return adams

    return jax.tree.map(replace_weight, adams, momentum, is_leaf=lambda x: isinstance(x, Linear))
