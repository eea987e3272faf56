"""An epsilon-greedy policy over action values."""

import jax.numpy as jnp
from jax import Array

from covey.learners.actor import ActionInputs, Actor
from covey.nn import heads
from covey.types import Action, ActionSpec


def action_values(spec: ActionSpec, outputs: Array) -> Array:
    """A value for each choice. An action's value is the sum over its heads."""
    if outputs.shape[-1] == spec.choices:
        return outputs
    advantages = [head - head.mean(-1, keepdims=True) for head in spec.by_head(outputs)]
    return jnp.concatenate(advantages, -1) + outputs[..., -1:] / len(spec.heads)


class GreedyPolicy(Actor):
    exploration: Array  # epsilon
    warming_up: Array

    def noise_per_agent(self, spec: ActionSpec) -> int:
        return spec.choices + 1

    def exploring_probabilities(
        self, spec: ActionSpec, outputs: Array, mask: Array | None
    ) -> Array:
        best = heads.best_choices(spec, heads.mask_logits(action_values(spec, outputs), mask))
        epsilon = jnp.where(self.warming_up, 1, self.exploration)
        at_random = super().exploring_probabilities(spec, jnp.zeros_like(outputs), mask)
        return (1 - epsilon) * heads.one_hot(spec, best) + epsilon * at_random

    def choose(self, inputs: ActionInputs, explore: bool) -> tuple[Action, Array, tuple]:
        scores = action_values(inputs.spec, inputs.outputs)
        if explore:
            at_random = self.warming_up | (inputs.noise[..., -1:] < self.exploration)
            scores = jnp.where(at_random, inputs.noise[..., :-1], scores)
        discrete = heads.best_choices(inputs.spec, heads.mask_logits(scores, inputs.mask))
        return Action(discrete, scores[..., :0]), inputs.drift, ()
