"""Q-learning on replayed sequences, through a mixer or without one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from covey.errors import InputError
from covey.learners import losses, targets
from covey.learners.actor import actor_parts, replaced
from covey.learners.base import Metrics, TeamPolicy
from covey.learners.decisions import at_next
from covey.learners.off_policy import OffPolicyLearner, UpdateBatch
from covey.learners.optimise import Optimiser, linear_schedule
from covey.learners.q.policy import GreedyPolicy, action_values
from covey.learners.q.settings import IQLSettings, QMIXSettings, VDNSettings
from covey.learners.replay import Batch, Window
from covey.nn import heads
from covey.nn.encoders import Encoder
from covey.nn.mixers import MIXERS, Mixer
from covey.nn.networks import ByGroup, Inputs, Network
from covey.types import Clock, Team, Tree

LONGEST_WHOLE_EPISODE = 200
DEFAULT_WINDOW = 32


class Model(NamedTuple):
    network: Network
    mixer: Mixer | None
    encoder: Encoder | None = None  # of the images that the mixer reads

    def mixed(self, values: Array, global_state: Array, inputs: Inputs, rows: slice) -> Array:
        """The team's value in some of the last rows of `inputs`, which `global_state` has."""
        assert self.mixer
        state = global_state[rows]
        if self.encoder and inputs.images:
            pixels = jax.tree.map(lambda x: x[-len(global_state) :][rows], inputs.images.pixels)
            state = self.encoder.extend(state, pixels)
        return self.mixer(values, state)[..., None]


class Training(NamedTuple):
    mixer: Mixer | None
    encoder: Encoder | None
    target: Model
    optimiser: Tree


class QLearner(OffPolicyLearner):
    settings: IQLSettings | VDNSettings | QMIXSettings

    def __init__(self, settings: Any, team: Team) -> None:
        super().__init__(settings, team)
        for group in team.groups:
            if group.action.continuous:
                raise InputError(
                    f"IQL, VDN and QMIX need discrete actions, and those of {group.name} are "
                    "continuous. Use mappo, ippo, maddpg, matd3 or ddpg."
                )
        if settings.mixer and team.spec.turn_based:
            raise InputError(
                "A mixer joins the values of agents that act at once, and in a turn-based game "
                "only one acts at a time. Use iql, ippo or mappo."
            )
        if settings.mixer and not any(set(team.roles) <= set(side) for side in team.spec.sides):
            raise InputError(
                f"A mixer learns one reward for its team, but the roles {team.name} are on "
                "opposing sides. Give each side a team of its own, or use iql, mappo or maddpg."
            )
        self.pools_rewards = bool(settings.mixer)
        self.optimiser = Optimiser(settings, settings.learning_rate, settings.optimiser)

    def new_policy(self, key: Array) -> GreedyPolicy:
        s = self.settings
        parts = actor_parts(self.team, s, lambda group: group.action.choices + s.dueling, 0.3, key)
        return GreedyPolicy(*parts, jnp.float32(s.epsilon_start), jnp.bool(s.warmup > 0))

    def start_training(self, policy: GreedyPolicy, key: Array) -> Training:
        s, preprocessor, mixer, encoder = self.settings, policy.preprocessor, None, None
        if not isinstance(s, IQLSettings):
            mixer = MIXERS[s.mixer](
                self.team.size, preprocessor.global_state_size, s.mixer_width, key
            )
        if isinstance(s, QMIXSettings) and not preprocessor.state_size:
            encoder = preprocessor.encoder(everyones=True, key=key)
        model = Model(policy.network, mixer, encoder)
        return Training(mixer, encoder, model, self.optimiser.init(model))

    def exploration(self, clock: Clock) -> Array:
        s = self.settings
        return linear_schedule(s.epsilon_start, s.epsilon_end, clock.progress / s.epsilon_fraction)

    def window(self, peers: Sequence[TeamPolicy], rows: int) -> Window:
        s, longest = self.settings, self.team.spec.max_steps
        # In a shorter ring, an episode's start would be overwritten before its end was drawn.
        if not s.window and 0 < longest <= LONGEST_WHOLE_EPISODE and rows >= 2 * (longest + 1):
            # A sequence isn't padded after a short episode: it runs on into the next ones.
            return Window(0, longest, whole_episode=True)
        before = s.history - 1 + (s.burn_in if s.has_memory else 0)
        return Window(self.rows_for(before), s.window or DEFAULT_WINDOW)

    def learn(
        self, policy: GreedyPolicy, training: Training, given: UpdateBatch
    ) -> tuple[GreedyPolicy, Training, Metrics]:
        s, preprocessor, batch = self.settings, policy.preprocessor, given.batch
        _, observed = preprocessor.observe(preprocessor.initial_carry(s.batch_size), batch.frames)
        inputs = preprocessor.inputs(observed, batch.frames)
        state = preprocessor.critic_input(observed, batch.frames, given.state_stats).global_state
        rows = len(batch.acted) + 1
        frames, global_state = jax.tree.map(lambda x: x[-rows:], (batch.frames, state))
        batch = batch._replace(frames=frames)

        model = Model(policy.network, training.mixer, training.encoder)
        gradients, metrics = jax.grad(self.loss, has_aux=True)(
            model, training.target, inputs, global_state, batch
        )
        model, optimiser = self.optimiser.step(model, gradients, training.optimiser, given.progress)
        due = (given.number + 1) % s.target_interval == 0
        target = optax.incremental_update(model, training.target, s.tau * due)
        training = Training(model.mixer, model.encoder, target, optimiser)
        return replaced(policy, network=model.network), training, metrics

    def loss(
        self, model: Model, target: Model, inputs: Inputs, global_state: Array, batch: Batch
    ) -> tuple[Array, Metrics]:
        """`inputs` may start before `batch` does: those rows are the burn-in."""
        s, team, step = self.settings, self.team, batch.frames.step
        values = self._values(model.network, inputs, len(global_state))
        target_values = self._values(target.network, inputs, len(global_state))
        selector = values if s.double_q else target_values
        taken, best = [], []
        for group in team.groups:
            name, spec, mask = group.name, group.action, step.masks.get(group.name)
            taken.append(heads.chosen(spec, values[name][:-1], batch.actions[name].discrete))
            best.append(targets.double_q_value(spec, selector[name], target_values[name], mask)[1:])

        value = jnp.where(team.take(batch.acted), jnp.concatenate(taken, -1), 0)
        later = jnp.where(team.take(step.present[1:]), jnp.concatenate(best, -1), 0)
        if model.mixer:
            value = model.mixed(value, global_state, inputs, slice(None, -1))
            later = target.mixed(later, global_state, inputs, slice(1, None))

        made, reward, discount, span = batch.decisions
        next_value = at_next(later, span)
        returns = targets.lambda_returns(reward, discount, next_value, span, made, s.td_lambda)
        penalty = losses.huber_loss if s.loss == "huber" else losses.squared_loss
        loss = losses.weighted_mean(penalty(value - returns), batch.weights)
        return loss, {"loss": loss, "value": losses.weighted_mean(value, batch.weights)}

    def _values(self, network: Network, inputs: Inputs, rows: int) -> ByGroup:
        """Action values for the last rows. Those before them warm the memory, without gradient."""
        carry = network.initial_carry(inputs.fresh.shape[1])
        if len(inputs.fresh) > rows:
            burn_in = jax.tree.map(lambda x: x[:-rows], inputs)
            carry, _ = jax.lax.stop_gradient(network)(carry, burn_in)
        _, outputs = network(carry, jax.tree.map(lambda x: x[-rows:], inputs))
        return {g.name: action_values(g.action, outputs[g.name]) for g in self.team.groups}
