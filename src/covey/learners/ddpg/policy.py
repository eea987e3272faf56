"""A deterministic policy, which explores by adding noise."""

import jax.numpy as jnp
from jax import Array

from covey.learners.exploring import Exploring, OffPolicyActor, side_by_side
from covey.nn import heads
from covey.types import ActionSpec


class DeterministicPolicy(OffPolicyActor):
    @property
    def noise_kept(self) -> float:
        return 1 - self.settings.ou_theta if self.settings.noise == "ou" else 0

    def explore(self, outputs: Array, batch: Exploring) -> Array:
        chances = self.exploring_probabilities(batch.spec, outputs, batch.mask)
        noisy = jnp.tanh(outputs[..., batch.spec.choices :]) + self.exploration * batch.normal
        return side_by_side(chances, noisy)

    def exploring_probabilities(
        self, spec: ActionSpec, outputs: Array, mask: Array | None
    ) -> Array:
        own = super().exploring_probabilities(spec, outputs, mask)
        even = heads.probabilities(spec, jnp.zeros_like(outputs), mask)
        return own + self.settings.epsilon * (even - own)


def differentiable_action(
    spec: ActionSpec, outputs: Array, mask: Array | None, noise: Array, hard: bool
) -> Array:
    """An action as critics read it, through which gradients reach the outputs."""
    logits, unsquashed = jnp.split(outputs, [spec.choices], -1)
    discrete = heads.gumbel_softmax(spec, heads.mask_logits(logits, mask), noise, hard)
    return jnp.concatenate([discrete, jnp.tanh(unsquashed)], -1)
