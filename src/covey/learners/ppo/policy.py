"""A stochastic policy: categorical heads, and a Beta or Gaussian for the continuous part."""

from typing import NamedTuple

from jax import Array

from covey.learners.actor import ActionInputs, Actor
from covey.nn.distributions import DISTRIBUTIONS, Distribution
from covey.types import Action, ActionSpec


class Draw(NamedTuple):
    """An action as it was sampled, before clipping, and how likely it was."""

    action: Action
    log_probability: Array


class StochasticPolicy(Actor):
    def noise_per_agent(self, spec: ActionSpec) -> int:
        kind = DISTRIBUTIONS[self.settings.distribution]
        return spec.choices + spec.continuous * kind.noise_size

    def choose(self, inputs: ActionInputs, explore: bool) -> tuple[Action, Array, Draw]:
        distribution = Distribution(
            inputs.spec, self.settings.distribution, inputs.outputs, inputs.mask
        )
        drawn = distribution.sample(inputs.noise) if explore else distribution.mode()
        action = drawn._replace(continuous=drawn.continuous.clip(-1, 1))
        return action, inputs.drift, Draw(drawn, distribution.log_probability(drawn))
