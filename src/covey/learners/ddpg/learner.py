"""Deep deterministic policy gradients, for several agents (Lowe et al. 2017)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from covey.learners import losses, targets
from covey.learners.actor import Actor, actor_parts
from covey.learners.base import Metrics
from covey.learners.batches import Minibatch
from covey.learners.critic import make_critic
from covey.learners.ddpg.inference import Inference, Models
from covey.learners.ddpg.policy import DeterministicPolicy, differentiable_action
from covey.learners.ddpg.settings import DDPGSettings, MADDPGSettings, MATD3Settings
from covey.learners.off_policy import OffPolicyLearner, OffPolicyState, UpdateBatch
from covey.learners.optimise import Optimiser, linear_schedule, warmed_up
from covey.learners.policy import TeamPolicy
from covey.learners.replay import Window
from covey.learners.settings import CentralSettings
from covey.nn import heads
from covey.nn.critics import Critic, CriticInput
from covey.nn.layers import as_rows
from covey.nn.networks import ByGroup, Inputs, Network
from covey.nn.noise import normal, uniform
from covey.system.compiler import branch
from covey.types import Clock, Frame, Tree

Critics = tuple[Critic, ...]


class DDPGTraining(NamedTuple):
    critics: Critics
    target_network: Network
    target_critics: Critics
    actor_optimiser: Tree
    critic_optimiser: Tree
    models: Models | None
    temperature: Any = None  # SAC's


class StepInputs(NamedTuple):
    """What the actors and the critics read in one row of a batch, as [1, B, ...]."""

    inputs: Inputs
    critic_input: CriticInput
    masks: ByGroup


class DDPGLearner(OffPolicyLearner):
    @property
    def actor_optimiser(self) -> Optimiser:
        return Optimiser(self.settings, self.settings.actor_rate)

    @property
    def critic_optimiser(self) -> Optimiser:
        s = self.settings
        one_each = isinstance(s, CentralSettings) and not s.shared_critic
        # Where there are images the critics share an encoder, and so are clipped together.
        return Optimiser(s, s.critic_rate, stacked=one_each and not self.team.spec.images)

    def new_policy(self, key: Array) -> Actor:
        s = self.settings
        parts = actor_parts(self.team, s, lambda group: group.action.width, 0.1, key)
        return DeterministicPolicy(*parts, jnp.float32(s.noise_start), jnp.bool(s.warmup > 0))

    def start_training(self, policy: Actor, key: Array) -> DDPGTraining:
        keys = jax.random.split(key, 1 + self.settings.twin_critics)
        critics = tuple(make_critic(policy.preprocessor, True, key) for key in keys)
        optimisers = self.actor_optimiser.init(policy.network), self.critic_optimiser.init(critics)
        models = None
        if isinstance(self.settings, MADDPGSettings) and self.settings.infer_policies:
            models = Inference(self.settings, policy.preprocessor).start(jax.random.fold_in(key, 2))
        return DDPGTraining(critics, policy.network, critics, *optimisers, models)

    def target_policy(self, state: OffPolicyState) -> Actor:
        return replace(
            state.policy,
            network=state.training.target_network,
            exploration=jnp.float32(self.settings.target_noise),
            warming_up=jnp.bool(False),
        )

    def exploration(self, clock: Clock) -> Array | None:
        return linear_schedule(self.settings.noise_start, self.settings.noise_end, clock.progress)

    def window(self, peers: Sequence[TeamPolicy], rows: int) -> Window:
        before = max([self.settings.history - 1, *(peer.lookback - 1 for peer in peers)])
        return Window(self.rows_for(before), 1, lead=self.rows_for(self.settings.n_step - 1))

    def learn(
        self, policy: Actor, training: DDPGTraining, given: UpdateBatch
    ) -> tuple[Network, DDPGTraining, Metrics]:
        s, progress = self.settings, given.context.progress
        target_key, actor_key, belief_key = jax.random.split(given.context.key, 3)
        now, then = self.rows(policy, given)
        beliefs = None
        accuracy: Metrics = {}
        if training.models:
            inference = Inference(s, policy.preprocessor)
            models, accuracy = inference.fit(training.models, given.newest(), progress)
            training = training._replace(models=models)
            beliefs = inference.predict(models, given.batch.bootstrap_frames, belief_key)
        hook_batch = self.batch_for_hooks(policy.network, now, given)
        made, reward, discount, _ = given.batch.decisions
        reward, discount = targets.as_one_step(reward, discount, made)
        next_value = self.bootstrap_value(training, then, beliefs, given, target_key)
        target = self.checked_td_target(reward[None], discount[None], next_value, hook_batch)

        gradients, metrics = jax.grad(self.critic_loss, has_aux=True)(
            training.critics, now.critic_input, target, given.batch.weights, hook_batch
        )
        critics, critic_optimiser = self.critic_optimiser.step(
            training.critics, gradients, training.critic_optimiser, progress
        )
        training = training._replace(critics=critics, critic_optimiser=critic_optimiser)

        @jax.jit  # so that finding the metrics' names costs no second trace
        def improve() -> tuple[Network, DDPGTraining, Metrics]:
            return self.improve_actors(policy.network, training, now, given, actor_key)

        def wait() -> tuple[Network, DDPGTraining, Metrics]:
            return policy.network, training, jax.tree.map(jnp.zeros_like, improve.eval_shape()[2])

        due = given.number % s.actor_delay == 0
        network, improved, more = improve() if s.actor_delay == 1 else branch(due, improve, wait)
        # The updates that skip the actors log zeros, which would lower the means.
        metrics |= {name: value * s.actor_delay for name, value in more.items()}
        return network, improved, metrics | accuracy

    def improve_actors(
        self,
        network: Network,
        training: DDPGTraining,
        now: StepInputs,
        given: UpdateBatch,
        key: Array,
    ) -> tuple[Network, DDPGTraining, Metrics]:
        """Take one gradient step of the actors, and then move the targets."""
        acted, tau = self.team.take(given.batch.acted), self.settings.tau

        def loss(network: Network) -> tuple[Array, Metrics]:
            _, outputs = network(network.initial_carry(acted.shape[1]), now.inputs)
            own, metrics = self.actor_loss(outputs, training, now, acted, key)
            hook_batch = self.batch_for_hooks(network, now, given)._replace(outputs=outputs)
            extra = self.extra_losses(given.context, hook_batch)
            size: Array | float = 1
            if self.settings.conservative:  # values have no natural unit, so it follows their size
                size = losses.masked_mean(abs(training.critics[0].values(now.critic_input)), acted)
            penalty, more = self._conservative_term(hook_batch, size)
            return sum(extra.values(), own + penalty), metrics | more | extra | {"actor_loss": own}

        gradients, metrics = jax.grad(loss, has_aux=True)(network)
        stepped, optimiser = self.actor_optimiser.step(
            network, gradients, training.actor_optimiser, given.context.progress
        )
        network = warmed_up(stepped, network, self.settings.actor_warmup, given.number)
        improved = training._replace(
            target_network=optax.incremental_update(network, training.target_network, tau),
            target_critics=optax.incremental_update(training.critics, training.target_critics, tau),
            actor_optimiser=optimiser,
        )
        return network, improved, metrics

    def rows(self, policy: Actor, given: UpdateBatch) -> tuple[StepInputs, StepInputs]:
        """The row in which the agents acted, with their actions, and the one to bootstrap from."""
        preprocessor, batch = policy.preprocessor, given.batch

        def last_row(frames: Frame) -> StepInputs:
            observed, frames = preprocessor.observe_last(frames)
            critic_input = preprocessor.critic_input(observed, frames, given.state_stats)
            return StepInputs(
                preprocessor.inputs(observed, frames), critic_input, frames.step.masks
            )

        now = last_row(jax.tree.map(lambda x: x[:-1], batch.frames))
        then = last_row(batch.bootstrap_frames)
        taken = heads.as_vectors(self.team.spec.slots(), batch.actions, batch.acted)
        return now._replace(critic_input=now.critic_input._replace(actions=taken)), then

    def batch_for_hooks(self, network: Network, now: StepInputs, given: UpdateBatch) -> Minibatch:
        batch = given.batch
        flags = self.team.take(batch.acted), batch.decisions.made[:1]
        return given.context.batch(network, now.inputs.features, batch.actions, now.masks, *flags)

    def bootstrap_value(
        self,
        training: DDPGTraining,
        then: StepInputs,
        beliefs: ByGroup | None,
        given: UpdateBatch,
        key: Array,
    ) -> Array:
        """Value the next row. The others act as `beliefs` say, or else as their target policies."""
        batch, critics = given.batch, training.target_critics
        own_key, smoothing_key, *peer_keys = jax.random.split(key, 2 + len(given.peers))
        network = training.target_network
        _, outputs = network(network.initial_carry(batch.acted.shape[1]), then.inputs)
        actions = self.propose(outputs, then, own_key)
        if self.settings.target_noise:
            actions = self._smoothed(actions, smoothing_key)
        if beliefs:
            values = [x.q_with_own_action(then.critic_input, actions, beliefs) for x in critics]
            return targets.clipped_double_q(values)
        played = jax.tree.map(lambda x: x[0], batch.played)
        for peer, playing, peer_key in zip(given.peers, played, peer_keys, strict=True):
            chosen = peer.as_played(playing).act_after(batch.bootstrap_frames, peer_key)
            for g in peer.team.groups:
                actions[g.name] = heads.as_vector(g.action, chosen[g.name], jnp.bool(True))
        for g, slot in self.team.spec.slots():
            present = batch.bootstrap_frames.step.present[-1:, :, slot, None]
            actions[g.name] = jnp.where(present, actions[g.name], 0)
        then = then._replace(critic_input=then.critic_input._replace(actions=actions))
        return self.next_values(outputs, training, then, own_key)

    def next_values(
        self, outputs: ByGroup, training: DDPGTraining, then: StepInputs, key: Array
    ) -> Array:
        """Value the row's actions. The team's own were drawn from `outputs` with `key`."""
        values = [critic.values(then.critic_input) for critic in training.target_critics]
        return targets.clipped_double_q(values)

    def critic_loss(
        self,
        critics: Critics,
        inputs: CriticInput,
        target: Array,
        weights: Array,
        hook_batch: Minibatch,
    ) -> tuple[Array, Metrics]:
        values = [critic.values(inputs) for critic in critics]
        loss, metrics = self.td_regression(values, target, weights, hook_batch)
        return loss, metrics | {"critic_loss": loss}

    def actor_loss(
        self, outputs: ByGroup, training: DDPGTraining, now: StepInputs, acted: Array, key: Array
    ) -> tuple[Array, Metrics]:
        """Each agent maximises its value when it acts anew and the others act as they did."""
        size = jnp.concatenate([jnp.square(outputs[g.name]).mean(-1) for g in self.team.groups], -1)
        actions = self.propose(outputs, now, key, hard=self.settings.straight_through)
        value = training.critics[0].q_with_own_action(now.critic_input, actions)
        return losses.masked_mean(self.settings.logit_penalty * size - value, acted), {}

    def propose(self, outputs: ByGroup, row: StepInputs, key: Array, hard: bool = True) -> ByGroup:
        """Draw the team's actions as critics read them, so that gradients reach `outputs`."""
        actions = {}
        for i, g in enumerate(self.team.groups):
            own, mask = as_rows((outputs[g.name], row.masks.get(g.name)), 3)
            noise = uniform(jax.random.fold_in(key, i), len(own), g.action.choices)
            action = differentiable_action(g.action, own, mask, noise, hard)
            actions[g.name] = action.reshape(outputs[g.name].shape)
        return actions

    def _smoothed(self, actions: ByGroup, key: Array) -> ByGroup:
        smoothed = {}
        for i, g in enumerate(self.team.groups):
            discrete, continuous = jnp.split(actions[g.name], [g.action.choices], -1)
            noise = normal(uniform(jax.random.fold_in(key, i), *continuous.shape))
            noisy = targets.smoothed_target_action(continuous, noise, self.settings.target_noise)
            smoothed[g.name] = jnp.concatenate([discrete, noisy], -1)
        return smoothed


class DDPG(DDPGLearner):
    """Off-policy actors with local critics."""

    Settings: ClassVar[Any] = DDPGSettings


class MADDPG(DDPGLearner):
    """Off-policy actors with central critics."""

    Settings: ClassVar[Any] = MADDPGSettings


class MATD3(MADDPG):
    """MADDPG with twin critics, smoothed targets and delayed actors."""

    Settings = MATD3Settings
