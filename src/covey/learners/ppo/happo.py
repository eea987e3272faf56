"""Heterogeneous-agent PPO (Kuba et al. 2022): MAPPO whose actors learn one after another."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from covey.learners.base import Metrics
from covey.learners.batches import Context, Minibatch
from covey.learners.epochs import Sequences
from covey.learners.ppo.learner import MAPPO, PPOState, RunEpochs, ratios
from covey.learners.ppo.samples import Rows, Samples
from covey.learners.ppo.settings import HAPPOSettings
from covey.nn.critics import Critic
from covey.nn.encoders import EncodedNetwork
from covey.nn.networks import ByGroup, Inputs, Network
from covey.types import Group, Tree


class Sequential(NamedTuple):
    """What each agent's update passes on to the next."""

    network: Network
    optimisers: dict[str, Tree]  # by group, with an agent axis
    advantages: list[Array]  # of each batch, times the ratios of those already updated


class HAPPO(MAPPO):
    """MAPPO whose actors have separate weights, and learn one after another."""

    Settings = HAPPOSettings

    def start_optimiser(self, network: Network, critic: Critic) -> Tree:
        def for_each(group: Group) -> Tree:
            one = self.optimiser.init(Agent(group, 0, 0).weights(network))
            return jax.tree.map(lambda x: x[None].repeat(group.size, 0), one)

        actors = {group.name: for_each(group) for group in self.team.groups}
        return actors, self.optimiser.init(critic)

    def improve(
        self,
        state: PPOState,
        batches: list[Sequences],
        run_epochs: RunEpochs,
        context: Context,
        key: Array,
    ) -> tuple[PPOState, Metrics]:
        def update_in(group: Group, first: int, so_far: Sequential, column: Array) -> tuple:
            agent = Agent(group, column - first, column)
            return self.update_agent(agent, so_far, batches, run_epochs, context)

        def next_agent(so_far: Sequential, column: Array) -> tuple[Sequential, Metrics]:
            # Groups differ in their shapes, so each has a branch of its own.
            branches = [partial(update_in, group, slot.start) for group, slot in self.team.slots()]
            group_number = sum(column >= slot.stop for _, slot in self.team.slots())
            return jax.lax.switch(group_number, branches, so_far, column)

        def critic_loss(critic: Critic, context: Context, *minibatches: Sequences) -> tuple:
            values = [critic(carries[1], x.rows.critic_input)[1] for carries, x in minibatches]
            pairs = zip(minibatches, values, strict=True)
            return self.critic_loss(
                [self.batch_for_hooks(context, network, x.samples, None, own) for x, own in pairs]
            )

        order = jax.random.permutation(jax.random.fold_in(key, 1), self.team.size)
        advantages = [each.samples.advantage for each in batches]
        start = Sequential(state.policy.network, state.optimiser[0], advantages)
        (network, optimisers, _), metrics = jax.lax.scan(next_agent, start, order)
        critic, optimiser, more = run_epochs(critic_loss, state.critic, state.optimiser[1], batches)
        policy = replace(state.policy, network=network)
        state = state._replace(policy=policy, critic=critic, optimiser=(optimisers, optimiser))
        return state, jax.tree.map(jnp.mean, metrics) | more

    def update_agent(
        self,
        agent: "Agent",
        so_far: Sequential,
        batches: list[Sequences],
        run_epochs: RunEpochs,
        context: Context,
    ) -> tuple[Sequential, Metrics]:
        """Run one agent's epochs. Its new ratios then weigh every later agent's advantages."""
        name = agent.group.name

        def batch_of(weights: Tree, context: Context, batch: Sequences) -> Minibatch:
            return self.batch_for_hooks(context, *agent.view(so_far.network, weights, batch))

        def loss(weights: Tree, context: Context, *minibatches: Sequences) -> tuple[Array, Metrics]:
            return self.actor_loss(context, [batch_of(weights, context, x) for x in minibatches])

        batches = [
            each._replace(samples=each.samples._replace(advantage=advantage))
            for each, advantage in zip(batches, so_far.advantages, strict=True)
        ]
        start = agent.weights(so_far.network), agent.row_of(so_far.optimisers[name])
        weights, optimiser, metrics = run_epochs(loss, *start, batches)
        optimisers = so_far.optimisers | {name: agent.put(so_far.optimisers[name], optimiser)}
        advantages = [
            x.samples.advantage * ratios(batch_of(weights, context, x))[1] for x in batches
        ]
        network = agent.with_weights(so_far.network, weights)
        return Sequential(network, optimisers, advantages), metrics


@dataclass(frozen=True)
class Agent:
    """One agent's part of a team's arrays. Its weights include any encoder, which all share."""

    group: Group
    row: Array | int  # in its group
    column: Array | int  # in its team

    def row_of(self, stacked: Tree) -> Tree:
        return jax.tree.map(lambda x: x[self.row], stacked)

    def put(self, stacked: Tree, own: Tree) -> Tree:
        return jax.tree.map(lambda old, new: old.at[self.row].set(new), stacked, own)

    def weights(self, network: Network) -> Tree:
        torso, *encoder = self._parts(network)
        return self.row_of(torso) if self.group.size > 1 else torso, *encoder

    def with_weights(self, network: Network, weights: Tree) -> Network:
        torso, *encoder = weights
        torso = self.put(self._parts(network)[0], torso) if self.group.size > 1 else torso
        return eqx.tree_at(self._parts, network, (torso, *encoder))

    def view(
        self, network: Network, weights: Tree, batch: Sequences
    ) -> tuple[Network, Samples, ByGroup]:
        """Return the network with these weights, and this agent's own samples and outputs."""
        name, (rows, *scores) = self.group.name, batch.samples
        network, inputs = self.with_weights(network, weights), rows.inputs
        if isinstance(network, EncodedNetwork):
            inputs = network.encoded(inputs)
        by_group = inputs.features, rows.masks, rows.draws
        by_row = [{name: each[name]} if name in each else {} for each in by_group]
        by_column = (inputs.fresh, inputs.present, inputs.position, inputs.waiting), scores
        features, masks, draws = jax.tree.map(lambda x: x[:, :, self.row, None], by_row)
        flags, scores = jax.tree.map(lambda x: x[:, :, self.column, None], by_column)
        own = Inputs(features, *flags)
        carry = batch.carries[0][name][:, self.row, None]
        _, outputs = weights[0](carry, features[name], own.fresh, own.waiting)
        return network, Samples(Rows(own, None, masks, draws), *scores), {name: outputs}

    def _parts(self, network: Any) -> tuple:
        """The parts that this agent trains are its group's torso, and any encoder."""
        if isinstance(network, EncodedNetwork):
            return *self._parts(network.network), network.encoder
        return (network.torsos[self.group.name].torso,)
