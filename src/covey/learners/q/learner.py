"""Q-learning on replayed sequences, through a mixer or without one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from covey.errors import InputError
from covey.learners import losses
from covey.learners.actor import actor_parts, replaced
from covey.learners.base import Metrics, TeamPolicy
from covey.learners.off_policy import OffPolicyLearner, UpdateBatch
from covey.learners.optimise import Optimiser, follow, linear_schedule
from covey.learners.q.policy import GreedyPolicy, action_values
from covey.learners.q.settings import IQLSettings, QMIXSettings, VDNSettings
from covey.nn import heads
from covey.nn.mixers import MIXERS, Mixer
from covey.nn.networks import ByGroup, Inputs, Network
from covey.types import Array, Clock, Rollout, Team, Tree

LONGEST_WHOLE_EPISODE = 200
DEFAULT_WINDOW = 32


class Model(NamedTuple):
    network: Network
    mixer: Mixer | None


class Training(NamedTuple):
    mixer: Mixer | None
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
        if settings.mixer and not any(set(team.roles) <= set(side) for side in team.spec.sides):
            raise InputError(
                f"A mixer learns one reward for its team, but the roles {team.name} are on "
                "opposing sides. Give each side a team of its own, or use iql, mappo or maddpg."
            )
        self.pools_rewards = bool(settings.mixer)
        self.optimiser = Optimiser(settings, settings.learning_rate, settings.optimiser)
        self.whole_episodes = (
            not settings.window and 0 < team.spec.max_steps <= LONGEST_WHOLE_EPISODE
        )

    def new_policy(self, key: Array) -> GreedyPolicy:
        s = self.settings
        parts = actor_parts(self.team, s, lambda group: group.action.choices + s.dueling, 0.3, key)
        return GreedyPolicy(*parts, jnp.float32(s.epsilon_start), jnp.bool(s.warmup > 0))

    def start_training(self, policy: GreedyPolicy, key: Array) -> Training:
        s, mixer = self.settings, None
        if not isinstance(s, IQLSettings):
            mixer = MIXERS[s.mixer](
                self.team.size, policy.preprocessor.global_state_size, s.mixer_width, key
            )
        model = Model(policy.network, mixer)
        return Training(mixer, model, self.optimiser.init(model))

    def exploration(self, clock: Clock) -> Array:
        s = self.settings
        return linear_schedule(s.epsilon_start, s.epsilon_end, clock.progress / s.epsilon_fraction)

    def may_start(self, rollout: Rollout) -> Array:
        if self.whole_episodes:
            return rollout.frames.fresh[:-1].all(-1) & rollout.acted.any(-1)
        return self.team.take(rollout.acted).any(-1)

    def window(self, peers: Sequence[TeamPolicy]) -> tuple[int, int]:
        # A sequence isn't padded after a short episode: it runs on into the next ones.
        s = self.settings
        if self.whole_episodes:
            return 0, self.team.spec.max_steps
        return s.history - 1 + s.burn_in * s.has_memory, s.window or DEFAULT_WINDOW

    def learn(
        self, policy: GreedyPolicy, training: Training, given: UpdateBatch
    ) -> tuple[GreedyPolicy, Training, Metrics]:
        s, preprocessor, batch = self.settings, policy.preprocessor, given.batch
        _, observed = preprocessor.observe(preprocessor.initial_carry(s.batch_size), batch.frames)
        inputs = preprocessor.inputs(observed, batch.frames)
        global_state = preprocessor.critic_input(
            observed, batch.frames, given.state_stats
        ).global_state
        before, _ = self.window(given.peers)
        batch, global_state = jax.tree.map(lambda x: x[before:], (batch, global_state))

        model = Model(policy.network, training.mixer)
        gradients, metrics = jax.grad(self.loss, has_aux=True)(
            model, training.target, inputs, global_state, batch
        )
        model, optimiser = self.optimiser.step(model, gradients, training.optimiser, given.progress)
        due = (given.number + 1) % s.target_interval == 0
        target = follow(training.target, model, s.tau * due)
        training = Training(model.mixer, target, optimiser)
        return replaced(policy, network=model.network), training, metrics

    def loss(
        self, model: Model, target: Model, inputs: Inputs, global_state: Array, batch: Rollout
    ) -> tuple[Array, Metrics]:
        """`inputs` may start before `batch` does: those rows are the burn-in."""
        s, team = self.settings, self.team
        values = self._values(model.network, inputs, len(global_state))
        target_values = self._values(target.network, inputs, len(global_state))
        taken, best = [], []
        for group in team.groups:
            name, spec = group.name, group.action
            taken.append(heads.chosen(spec, values[name][:-1], batch.actions[name].discrete))
            judge = (values if s.double_q else target_values)[name]
            choice = heads.best_choices(spec, heads.bar(judge, batch.frames.step.masks.get(name)))
            best.append(heads.chosen(spec, target_values[name], choice)[1:])

        valid, bootstraps = team.take(batch.acted), team.take(batch.bootstraps)
        value = jnp.where(valid, jnp.concatenate(taken, -1), 0)
        next_value = jnp.where(bootstraps, jnp.concatenate(best, -1), 0)
        reward = jnp.where(valid, team.take(batch.reward), 0)
        if model.mixer and target.mixer:
            value = model.mixer(value, global_state[:-1])
            next_value = target.mixer(next_value, global_state[1:])
            reward, valid, bootstraps = reward.mean(-1), valid.any(-1), bootstraps.any(-1)

        returns = losses.lambda_returns(reward, next_value, bootstraps, valid, s.gamma, s.td_lambda)
        penalty = losses.huber_loss if s.loss == "huber" else losses.squared_loss
        loss = losses.masked_mean(penalty(value - returns), valid)
        return loss, {"loss": loss, "value": losses.masked_mean(value, valid)}

    def _values(self, network: Network, inputs: Inputs, rows: int) -> ByGroup:
        """Action values for the last rows. Those before them warm the memory, without gradient."""
        carry = network.initial_carry(inputs.fresh.shape[1])
        if len(inputs.fresh) > rows:
            burn_in = jax.tree.map(lambda x: x[:-rows], inputs)
            carry, _ = jax.lax.stop_gradient(network)(carry, burn_in)
        _, outputs = network(carry, jax.tree.map(lambda x: x[-rows:], inputs))
        return {g.name: action_values(g.action, outputs[g.name]) for g in self.team.groups}
