"""An epsilon-greedy policy over action values."""

import jax.numpy as jnp
from jax import Array

from covey.learners.exploring import Exploring, OffPolicyActor
from covey.nn import heads
from covey.types import ActionSpec


def action_values(spec: ActionSpec, outputs: Array) -> Array:
    """A value for each choice. An action's value is the sum over its heads."""
    if outputs.shape[-1] == spec.choices:
        return outputs
    advantages = [head - head.mean(-1, keepdims=True) for head in spec.by_head(outputs)]
    return jnp.concatenate(advantages, -1) + outputs[..., -1:] / len(spec.heads)


class GreedyPolicy(OffPolicyActor):
    def noise_per_agent(self, spec: ActionSpec) -> int:
        return spec.choices + 1

    def scores(self, spec: ActionSpec, outputs: Array) -> Array:
        return action_values(spec, outputs)

    def values(self, spec: ActionSpec, outputs: Array) -> Array:
        return action_values(spec, outputs)

    def explore(self, outputs: Array, batch: Exploring) -> Array:
        best = _best(batch.spec, outputs, batch.mask)
        return jnp.where(batch.uniform < self.exploration, 1, best)

    def exploring_probabilities(
        self, spec: ActionSpec, outputs: Array, mask: Array | None
    ) -> Array:
        epsilon = jnp.where(self.warming_up, 1, self.exploration)
        at_random = heads.probabilities(spec, jnp.zeros_like(outputs), mask)
        return (1 - epsilon) * _best(spec, action_values(spec, outputs), mask) + epsilon * at_random


def _best(spec: ActionSpec, values: Array, mask: Array | None) -> Array:
    return heads.one_hot(spec, heads.best_choices(spec, heads.mask_logits(values, mask)))
