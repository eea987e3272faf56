"""Behaviour cloning: learns to take the recorded actions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import Field

from covey.learners import losses
from covey.learners.actor import ActorCarry
from covey.learners.base import Learner, Metrics
from covey.learners.batches import Context
from covey.learners.epochs import Sequences, check_sequences, run_epochs, shuffled_copies
from covey.learners.imitation import CLONING_LOSS, distance
from covey.learners.optimise import Optimiser
from covey.learners.policy import TeamPolicy
from covey.learners.ppo.joint import check_joint
from covey.learners.ppo.policy import StochasticPolicy, new_stochastic_policy
from covey.learners.settings import LearnerSettings
from covey.nn import heads
from covey.nn.distributions import Distribution
from covey.nn.networks import Network
from covey.settings.base import Count, PositiveFraction, Rate, Weight
from covey.types import Clock, Group, Rollout, Team, Tree

LEAST_DEVIATION = 0.1  # of half an action's range, so that training on from a clone can explore


class BCSettings(LearnerSettings):
    distribution: ClassVar[str] = "squashed"
    final_rate_fraction: PositiveFraction = 0.01
    learning_rate: Rate = 3e-3
    """Adam's rate."""
    minibatches: Annotated[Count, Field(le=100_000)] = 4
    """Updates for each rollout. Each takes the whole sequences of some copies."""
    logit_penalty: Weight = 0.001
    """The weight of the choices' mean squared logits, which keeps the clone able to learn on."""

    @property
    def acts_centrally(self) -> bool:  # type: ignore[override]
        return self.has_trait("network", "joint")


class BCState(NamedTuple):
    policy: StochasticPolicy
    optimiser: Tree
    carry: ActorCarry  # where each copy stands in its episode
    extra: Tree = None


class BC(Learner):
    """Clones the actions of recorded episodes."""

    Settings: ClassVar[Any] = BCSettings
    learns_from_data = True

    def __init__(self, settings: Any, team: Team) -> None:
        super().__init__(settings, team)
        self.optimiser = Optimiser(settings, settings.learning_rate)
        if settings.acts_centrally:
            check_joint(team)

    def check(self, copies: int, rollout_length: int) -> None:
        check_sequences("bc", self.settings.minibatches, copies)

    def new_policy(self, key: Array) -> StochasticPolicy:
        return new_stochastic_policy(self.team, self.settings, key)

    def start(self, policy: StochasticPolicy, example: Rollout, key: Array) -> BCState:
        carry = policy.initial_carry(example.acted.shape[1])
        return BCState(policy, self.optimiser.init(policy.network), carry)

    def without_past(self, state: BCState, rollout: Rollout) -> BCState:
        return state._replace(carry=state.policy.initial_carry(rollout.acted.shape[1]))

    def learn_from(
        self,
        state: BCState,
        rollout: Rollout,
        peers: Sequence[TeamPolicy],
        clock: Clock,
        key: Array,
    ) -> tuple[BCState, Metrics]:
        s, carry, copies = self.settings, state.carry, rollout.acted.shape[1]
        frames = jax.tree.map(lambda x: x[:-1], rollout.frames)
        preprocessor = state.policy.preprocessor.updated(frames)
        history, observed = preprocessor.observe(carry.history, frames)
        acted = self.team.take(rollout.acted)
        inputs = preprocessor.inputs(observed, frames)
        if s.acts_centrally:
            taken = heads.as_vectors(self.team.slots(), rollout.actions, acted)
            inputs = inputs._replace(actions=taken)

        network, optimiser, metrics = run_epochs(
            self.optimiser,
            Context(state, clock.progress, key),
            [shuffled_copies(copies, 1, s.minibatches, key)],
            self.loss,
            state.policy.network,
            state.optimiser,
            [Sequences(carry.network, (inputs, rollout.actions, frames.step.masks, acted))],
        )
        memory = network(carry.network, inputs)[0] if s.has_memory else carry.network
        policy = replace(state.policy, preprocessor=preprocessor, network=network)
        carry = carry._replace(history=history, network=memory)
        return BCState(policy, optimiser, carry, state.extra), metrics

    def loss(
        self, network: Network, context: Context, recorded: Sequences
    ) -> tuple[Array, Metrics]:
        inputs, actions, masks, acted = recorded.samples
        _, outputs = network(recorded.carries, inputs)
        batch = context.batch(network, inputs.features, actions, masks, acted, acted, outputs)
        spreads, squared_logits = [], []
        for group in self.team.groups:
            own, choices = outputs[group.name], group.action.choices
            spreads.append(_spread_loss(group, own, actions[group.name].continuous))
            squared_logits.append(jnp.square(own[..., :choices]).sum(-1) / max(choices, 1))
        spread = losses.masked_mean(jnp.concatenate(spreads, -1), acted)
        penalty = losses.masked_mean(jnp.concatenate(squared_logits, -1), acted)
        cloning, extra = distance(self.team, batch), self.extra_losses(context, batch)
        loss = cloning + spread + self.settings.logit_penalty * penalty
        return sum(extra.values(), loss), {CLONING_LOSS: cloning} | extra


def _spread_loss(group: Group, outputs: Array, recorded: Array) -> Array:
    """This fits the variance to the errors. A likelihood would neglect the worst-fit actions."""
    own = Distribution(group.action, "squashed", outputs, None).continuous
    error = jax.lax.stop_gradient(own.mode()) - recorded
    variance = jnp.exp(2 * own.log_deviation)  # type: ignore[union-attr]
    return heads.total(losses.squared_loss(variance - error**2 - LEAST_DEVIATION**2))
