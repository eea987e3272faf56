"""A stochastic policy: categorical heads, and a Beta or Gaussian for the continuous part."""

from typing import NamedTuple

from covey.learners.actor import Actor, Moment
from covey.nn.distributions import DISTRIBUTIONS, Distribution
from covey.types import Action, ActionSpec, Array


class Draw(NamedTuple):
    """An action as it was sampled, before clipping, and how likely it was."""

    action: Action
    log_probability: Array


class StochasticPolicy(Actor):
    def noise_per_agent(self, spec: ActionSpec) -> int:
        kind = DISTRIBUTIONS[self.settings.distribution]
        return spec.choices + spec.continuous * kind.noise_size

    def choose(self, moment: Moment, explore: bool) -> tuple[Action, Array, Draw]:
        odds = Distribution(moment.spec, self.settings.distribution, moment.outputs, moment.mask)
        drawn = odds.sample(moment.noise) if explore else odds.mode()
        action = drawn._replace(continuous=drawn.continuous.clip(-1, 1))
        return action, moment.drift, Draw(drawn, odds.log_probability(drawn))
