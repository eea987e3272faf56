"""Soft actor-critic (Haarnoja et al. 2018): DDPG with stochastic actors that are paid entropy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from covey.learners import losses, targets
from covey.learners.actor import Actor, actor_parts
from covey.learners.base import Metrics
from covey.learners.ddpg.learner import DDPG, MADDPG, Critics, DDPGLearner, DDPGTraining, StepInputs
from covey.learners.ddpg.settings import ISACSettings, MASACSettings
from covey.learners.exploring import Exploring, OffPolicyActor, side_by_side
from covey.learners.off_policy import UpdateBatch
from covey.nn import heads
from covey.nn.distributions import Distribution, parameter_count, tanh_log_slope
from covey.nn.networks import ByGroup, Network, join
from covey.nn.noise import uniform
from covey.types import ActionSpec, Clock, Group, Tree


class SoftPolicy(OffPolicyActor):
    """Categorical heads, and a Gaussian that tanh squashes."""

    def explore(self, outputs: Array, batch: Exploring) -> Array:
        own = Distribution(batch.spec, "gaussian", outputs, batch.mask)
        drawn = own.continuous.at(batch.normal)  # type: ignore[union-attr]
        return side_by_side(jnp.exp(own.log_probabilities), jnp.tanh(drawn))


class Temperature(NamedTuple):
    logarithm: Array  # [the team's agents]
    optimiser: Tree


class Sample(NamedTuple):
    """Fresh actions of one group."""

    action: Array  # as critics read it; gradients pass through the continuous part
    probabilities: Array  # of each discrete choice
    entropy: Array  # exact for the choices, and estimated from the sample for the rest


class SoftLearner(DDPGLearner):
    def new_policy(self, key: Array) -> SoftPolicy:
        s = self.settings
        parts = actor_parts(self.team, s, lambda g: parameter_count(g.action), 0.1, key)
        return SoftPolicy(*parts, None, jnp.bool(s.warmup > 0))

    def start_training(self, policy: Actor, key: Array) -> DDPGTraining:
        start = jnp.full(self.team.size, jnp.log(self.settings.temperature), jnp.float32)
        temperature = Temperature(start, optax.scale_by_adam().init(start))
        return super().start_training(policy, key)._replace(temperature=temperature)

    def exploration(self, clock: Clock) -> None:
        return None

    def propose(self, outputs: ByGroup, row: StepInputs, key: Array, hard: bool = True) -> ByGroup:
        return {name: each.action for name, each in self.sample(outputs, row, key).items()}

    def next_values(
        self, outputs: ByGroup, training: DDPGTraining, then: StepInputs, key: Array
    ) -> Array:
        samples = self.sample(outputs, then, key)
        return self.soft_value(training.target_critics, training.temperature, samples, then)

    def actor_loss(
        self, outputs: ByGroup, training: DDPGTraining, now: StepInputs, acted: Array, key: Array
    ) -> tuple[Array, Metrics]:
        samples = self.sample(outputs, now, key)
        value = self.soft_value(training.critics, training.temperature, samples, now)
        entropy = self._entropy(samples)
        gaps = {
            g.name: samples[g.name].entropy - self.target_entropy(g, now.masks.get(g.name))
            for g in self.team.groups
        }
        excess = jax.vmap(losses.masked_mean, -1)(join(self.team, gaps, -1), acted)
        metrics = {"entropy": losses.masked_mean(entropy, acted), "excess": excess}
        return -losses.masked_mean(value, acted), metrics

    def improve_actors(
        self,
        network: Network,
        training: DDPGTraining,
        now: StepInputs,
        given: UpdateBatch,
        key: Array,
    ) -> tuple[Network, DDPGTraining, Metrics]:
        """Each temperature falls while its agent's entropy is above the target."""
        network, training, metrics = super().improve_actors(network, training, now, given, key)
        logarithm, optimiser = training.temperature
        step, optimiser = optax.scale_by_adam().update(metrics.pop("excess"), optimiser)
        temperature = Temperature(logarithm - self.settings.temperature_rate * step, optimiser)
        # Next actions come from the actors as they are, and not from slow copies.
        training = training._replace(temperature=temperature, target_network=network)
        return network, training, metrics | {"temperature": jnp.exp(logarithm).mean()}

    def target_entropy(self, group: Group, mask: Array | None) -> Array:
        """Only legal choices count: a target out of reach would raise the temperature for ever."""
        s, spec = self.settings, group.action
        legal = jnp.ones(spec.choices, bool) if mask is None else mask
        most = sum(jnp.log(head.sum(-1).clip(1)) for head in spec.by_head(legal))
        return jnp.asarray(s.discrete_entropy * most + s.continuous_entropy * spec.continuous)

    def sample(self, outputs: ByGroup, row: StepInputs, key: Array) -> dict[str, Sample]:
        samples = {}
        for i, group in enumerate(self.team.groups):
            spec, own = group.action, outputs[group.name]
            distribution = Distribution(spec, "gaussian", own, row.masks.get(group.name))
            noise = uniform(jax.random.fold_in(key, i), *own.shape[:-1], spec.width)
            discrete, drawn = distribution.sample(noise)
            samples[group.name] = Sample(
                jnp.concatenate([heads.one_hot(spec, discrete), jnp.tanh(drawn)], -1),
                jnp.exp(distribution.log_probabilities),
                distribution.entropy() + heads.total(tanh_log_slope(drawn)),
            )
        return samples

    def soft_value(
        self,
        critics: Critics,
        temperature: Temperature,
        samples: dict[str, Sample],
        row: StepInputs,
    ) -> Array:
        """Each agent's expected value and entropy bonus, while the others act as in the row.

        The sample's value is corrected by an exact sum over each head's choices.
        """
        team, frozen = self.team, jax.lax.stop_gradient(samples)

        def lowest(actions: ByGroup) -> Array:
            values = [each.q_with_own_action(row.critic_input, actions) for each in critics]
            return targets.clipped_double_q(values)

        def with_choice(choice: Array) -> Array:
            return lowest(
                {g.name: _with_choice(g.action, frozen[g.name].action, choice) for g in team.groups}
            )

        value = lowest({name: each.action for name, each in samples.items()})
        if choices := max(group.action.choices for group in team.groups):
            gains = jax.lax.map(with_choice, jnp.arange(choices)) - jax.lax.stop_gradient(value)
            gains = jnp.moveaxis(gains, 0, -1)
            corrections = {
                g.name: samples[g.name].probabilities * gains[..., slot, : g.action.choices]
                for g, slot in team.slots()
            }
            value += join(team, jax.tree.map(heads.total, corrections), -1)
        return value + jnp.exp(temperature.logarithm) * self._entropy(samples)

    def _entropy(self, samples: dict[str, Sample]) -> Array:
        return join(self.team, {name: each.entropy for name, each in samples.items()}, -1)


class ISAC(SoftLearner, DDPG):
    """Soft actor-critic with local critics."""

    Settings = ISACSettings


class MASAC(SoftLearner, MADDPG):
    """Soft actor-critic with central critics."""

    Settings = MASACSettings


def _with_choice(spec: ActionSpec, action: Array, choice: Array) -> Array:
    """The action with `choice` made in the head that has it. Choices are counted across heads."""
    parts = zip(spec.by_head(action), spec.by_head(jnp.arange(spec.choices) == choice), strict=True)
    changed = [jnp.where(chosen.any(), chosen, head) for head, chosen in parts]
    return jnp.concatenate([*changed, action[..., spec.choices :]], -1)
