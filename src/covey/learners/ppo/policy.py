"""A stochastic policy: categorical heads, and a Beta or Gaussian for the continuous part."""

from typing import NamedTuple

import jax.numpy as jnp

from covey.learners.actor import Actor, Moment
from covey.nn import heads
from covey.nn.distributions import DISTRIBUTIONS
from covey.types import Action, ActionSpec, Array


class Draw(NamedTuple):
    """An action as it was sampled, before clipping, and how likely it was."""

    action: Action
    log_probability: Array


class Distribution:
    def __init__(self, spec: ActionSpec, kind: str, outputs: Array, mask: Array | None) -> None:
        logits, *parameters = jnp.split(outputs, [spec.choices, spec.width], -1)
        self.spec = spec
        self.logits = heads.bar(logits, mask)
        self.log_probabilities = heads.log_probabilities(spec, self.logits)
        self.continuous = DISTRIBUTIONS[kind].from_outputs(*parameters)

    def mode(self) -> Action:
        return Action(heads.best_choices(self.spec, self.logits), self.continuous.mode())

    def sample(self, noise: Array) -> Action:
        for_heads, rest = jnp.split(noise, [self.spec.choices], -1)
        discrete = heads.best_choices(self.spec, self.logits + heads.gumbel(for_heads))
        return Action(discrete, self.continuous.sample(rest))

    def log_probability(self, action: Action) -> Array:
        discrete = heads.chosen(self.spec, self.log_probabilities, action.discrete)
        return discrete + heads.total(self.continuous.log_density(action.continuous))

    def entropy(self) -> Array:
        discrete = -heads.total(jnp.exp(self.log_probabilities) * self.log_probabilities)
        return discrete + heads.total(self.continuous.entropy())


class StochasticPolicy(Actor):
    def noise_per_agent(self, spec: ActionSpec) -> int:
        kind = DISTRIBUTIONS[self.settings.distribution]
        return spec.choices + spec.continuous * kind.noise_size

    def choose(self, moment: Moment, explore: bool) -> tuple[Action, Array, Draw]:
        odds = Distribution(moment.spec, self.settings.distribution, moment.outputs, moment.mask)
        drawn = odds.sample(moment.noise) if explore else odds.mode()
        action = drawn._replace(continuous=drawn.continuous.clip(-1, 1))
        return action, moment.drift, Draw(drawn, odds.log_probability(drawn))
