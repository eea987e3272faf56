"""A deterministic policy, which explores by adding noise."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from covey.learners.actor import ActionInputs, Actor
from covey.nn import heads
from covey.nn.noise import gumbel, normal
from covey.types import Action, ActionSpec


class ReplayActor(Actor):
    """What DDPG's and SAC's policies share. They play at random while they warm up."""

    exploration: Any  # the standard deviation of DDPG's noise; None in SAC
    warming_up: Array

    def noise_per_agent(self, spec: ActionSpec) -> int:
        return spec.width

    def exploring_probabilities(
        self, spec: ActionSpec, outputs: Array, mask: Array | None
    ) -> Array:
        return super().exploring_probabilities(spec, jnp.where(self.warming_up, 0, outputs), mask)


class DeterministicPolicy(ReplayActor):
    def exploring_probabilities(
        self, spec: ActionSpec, outputs: Array, mask: Array | None
    ) -> Array:
        own = super().exploring_probabilities(spec, outputs, mask)
        even = super().exploring_probabilities(spec, jnp.zeros_like(outputs), mask)
        return own + self.settings.epsilon * (even - own)

    def choose(self, inputs: ActionInputs, explore: bool) -> tuple[Action, Array, tuple]:
        spec, drift = inputs.spec, inputs.drift
        logits, unsquashed = jnp.split(inputs.outputs, [spec.choices], -1)
        continuous = jnp.tanh(unsquashed)
        if explore:
            for_heads, uniform = jnp.split(inputs.noise, [spec.choices], -1)
            chances = self.exploring_probabilities(spec, logits, inputs.mask)
            logits = jnp.log(chances) + gumbel(for_heads)
            # Gaussian noise is the case that keeps nothing. Either settles at a variance of 1.
            kept = 1 - self.settings.ou_theta if self.settings.noise == "ou" else 0
            drift = kept * drift + (1 - kept**2) ** 0.5 * normal(uniform)
            noisy = (continuous + self.exploration * drift).clip(-1, 1)
            continuous = jnp.where(self.warming_up, 2 * uniform - 1, noisy)
        discrete = heads.best_choices(spec, heads.mask_logits(logits, inputs.mask))
        return Action(discrete, continuous), drift, ()


def differentiable_action(
    spec: ActionSpec, outputs: Array, mask: Array | None, noise: Array, hard: bool
) -> Array:
    """An action as critics read it, through which gradients reach the outputs."""
    logits, unsquashed = jnp.split(outputs, [spec.choices], -1)
    discrete = heads.gumbel_softmax(spec, heads.mask_logits(logits, mask), noise, hard)
    return jnp.concatenate([discrete, jnp.tanh(unsquashed)], -1)
