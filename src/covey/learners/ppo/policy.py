"""A stochastic policy: categorical heads, and a Beta or Gaussian for the continuous part."""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from covey.learners.actor import ActionInputs, Actor, actor_parts
from covey.learners.settings import LearnerSettings
from covey.nn.distributions import DISTRIBUTIONS, Distribution, parameter_count
from covey.nn.layers import as_rows
from covey.nn.networks import ByGroup
from covey.types import Action, ActionSpec, Group, Team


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


def new_stochastic_policy(team: Team, settings: LearnerSettings, key: Array) -> StochasticPolicy:
    def output_size(group: Group) -> int:  # a joint network's last output is the agent's value
        return parameter_count(group.action) + settings.acts_centrally

    return StochasticPolicy(*actor_parts(team, settings, output_size, 0.01, key))


def score(
    groups: Sequence[Group], kind: str, outputs: ByGroup, masks: ByGroup, draws: dict[str, Draw]
) -> list[Array]:
    """Each action's log-probability now and when it was drawn, and the entropy, as [T, B, N]."""
    each = []
    for group in groups:
        draw = draws[group.name]
        own, mask, action = as_rows((outputs[group.name], masks.get(group.name), draw.action), 3)
        now, old = Distribution(group.action, kind, own, mask), draw.log_probability
        new, entropy = (x.reshape(old.shape) for x in (now.log_probability(action), now.entropy()))
        each.append((new, old, entropy))
    return [jnp.concatenate(parts, -1) for parts in zip(*each, strict=True)]
