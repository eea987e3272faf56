"""Proximal policy optimisation."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp

from covey.errors import InputError
from covey.learners import losses
from covey.learners.actor import actor_parts, make_critic
from covey.learners.base import Learner, Metrics, TeamPolicy
from covey.learners.optimise import Optimiser
from covey.learners.ppo.policy import Draw, StochasticPolicy
from covey.learners.ppo.settings import IPPOSettings
from covey.learners.preprocessor import updated_state_stats
from covey.nn.critics import Critic, CriticInput
from covey.nn.distributions import Distribution
from covey.nn.layers import as_rows
from covey.nn.networks import ByGroup, Inputs, Network
from covey.nn.noise import uniform
from covey.nn.running_stats import RunningStats
from covey.types import ActionSpec, Array, Clock, Rollout, Tree


class PPOState(NamedTuple):
    policy: StochasticPolicy
    critic: Critic
    critic_carry: Tree
    optimiser: Tree
    state_stats: RunningStats
    value_stats: RunningStats


class Samples(NamedTuple):
    """Sequences to learn from, as [T, B, ...]."""

    inputs: Inputs
    critic_input: CriticInput
    masks: ByGroup
    draws: dict[str, Draw]
    advantage: Array
    target: Array  # on the critic's own scale
    acted: Array


class PPOLearner(Learner):
    settings: IPPOSettings

    @property
    def optimiser(self) -> Optimiser:
        return Optimiser(self.settings, self.settings.learning_rate)

    def check(self, copies: int, rollout_length: int) -> None:
        s = self.settings
        if s.has_memory and s.minibatches > copies:
            raise InputError(
                f"A recurrent network learns from whole sequences, so algo.minibatches "
                f"({s.minibatches}) can't exceed run.num_envs ({copies})."
            )
        if s.minibatches > copies * rollout_length:
            raise InputError(
                f"algo.minibatches ({s.minibatches}) exceeds the {copies * rollout_length} steps "
                "of a rollout. Raise run.num_envs or run.rollout_length."
            )

    def new_policy(self, key: Array) -> StochasticPolicy:
        return StochasticPolicy(
            *actor_parts(
                self.team, self.settings, lambda g: g.action.width + g.action.continuous, 0.01, key
            )
        )

    def init(self, policy: StochasticPolicy, example: Rollout, key: Array) -> PPOState:
        critic = make_critic(policy.preprocessor, False, key)
        return PPOState(
            policy,
            critic,
            critic.initial_carry(example.acted.shape[1]),
            self.optimiser.init((policy.network, critic)),
            RunningStats.start(self.team.spec.state_size),
            RunningStats.start(self.team.size),
        )

    def update(
        self,
        state: PPOState,
        rollout: Rollout,
        peers: Sequence[TeamPolicy],
        clock: Clock,
        key: Array,
    ) -> tuple[PPOState, Metrics]:
        samples, value_stats, critic_carry = self.prepare(state, rollout)
        carries = (rollout.carry.network, state.critic_carry)
        steps, copies = samples.acted.shape[:2]
        if not any(leaf.size for leaf in jax.tree.leaves(carries)):
            # Without memory, every step can be shuffled on its own.
            samples = jax.tree.map(lambda x: x.reshape(1, steps * copies, *x.shape[2:]), samples)
            carries = jax.tree.map(lambda x: x.repeat(steps, 0), carries)

        def learn(carried: tuple, chosen: Array) -> tuple[tuple, Metrics]:
            parameters, optimiser = carried
            gradients, metrics = jax.grad(self.loss, has_aux=True)(
                parameters,
                jax.tree.map(lambda x: x[chosen], carries),
                jax.tree.map(lambda x: x[:, chosen], samples),
            )
            return self.optimiser.step(parameters, gradients, optimiser, clock.progress), metrics

        start = ((state.policy.network, state.critic), state.optimiser)
        minibatches = self._minibatches(samples.acted.shape[1], copies, key)
        ((network, critic), optimiser), metrics = jax.lax.scan(learn, start, minibatches)

        # The normalisers change only now, so that the update saw what the agents saw.
        frames = jax.tree.map(lambda x: x[:-1], rollout.frames)
        policy = StochasticPolicy(self.team, state.policy.preprocessor.updated(frames), network)
        state_stats = updated_state_stats(state.state_stats, frames)
        state = PPOState(policy, critic, critic_carry, optimiser, state_stats, value_stats)
        return state, jax.tree.map(jnp.mean, metrics)

    def prepare(self, state: PPOState, rollout: Rollout) -> tuple[Samples, RunningStats, Tree]:
        """The samples, the stats of their returns, and the critic's carry for the next time."""
        s, team, preprocessor = self.settings, self.team, state.policy.preprocessor
        _, observed = preprocessor.observe(rollout.carry.history, rollout.frames)
        all_rows = preprocessor.critic_input(observed, rollout.frames, state.state_stats)
        inputs, critic_input, masks = jax.tree.map(
            lambda x: x[:-1],
            (preprocessor.inputs(observed, rollout.frames), all_rows, rollout.frames.step.masks),
        )
        critic_carry, values = state.critic(state.critic_carry, critic_input)
        _, last_value = state.critic(critic_carry, jax.tree.map(lambda x: x[-1:], all_rows))
        values = state.value_stats.restore(jnp.concatenate([values, last_value]))

        acted = team.take(rollout.acted)
        reward, bootstraps = team.take(rollout.reward), team.take(rollout.bootstraps)
        returns = losses.lambda_returns(
            reward, values[1:], bootstraps, acted, s.gamma, s.gae_lambda
        )
        stats = state.value_stats
        stats = stats.updated(returns, acted) if s.normalise_values else stats
        advantage = losses.standardised(returns - values[:-1], acted)
        draws = {
            group.name: _zero_unless(acted[..., slot], rollout.extras[group.name])
            for group, slot in team.slots()
        }
        samples = Samples(
            inputs, critic_input, masks, draws, advantage, stats.standardise(returns), acted
        )
        return samples, stats, critic_carry

    def loss(
        self, parameters: tuple[Network, Critic], carries: tuple, samples: Samples
    ) -> tuple[Array, Metrics]:
        s, (network, critic) = self.settings, parameters
        _, outputs = network(carries[0], samples.inputs)
        _, values = critic(carries[1], samples.critic_input)
        by_group = []
        for group, slot in self.team.slots():
            name, acted = group.name, samples.acted[..., slot]
            own = outputs[name], samples.masks.get(name), samples.draws[name]
            rows = as_rows((*own, samples.advantage[..., slot], acted), acted.ndim)
            by_group.append(self._policy_sums(group.action, *rows))
        count = jnp.maximum(samples.acted.sum(), 1)
        mean = jax.tree.map(lambda *sums: sum(sums) / count, *by_group)
        errors = losses.squared_loss(values - samples.target)
        mean["value_loss"] = losses.masked_mean(errors, samples.acted)
        regulariser = s.value_weight * mean["value_loss"] - s.entropy_bonus * mean["entropy"]
        return mean["policy_loss"] + regulariser, mean

    def _policy_sums(
        self,
        spec: ActionSpec,
        outputs: Array,
        mask: Array | None,
        draw: Draw,
        advantage: Array,
        acted: Array,
    ) -> Metrics:
        s = self.settings
        distribution = Distribution(spec, s.distribution, outputs, mask)
        log_ratio = jnp.where(
            acted, distribution.log_probability(draw.action) - draw.log_probability, 0
        )
        ratio = jnp.exp(log_ratio.clip(max=20))
        terms = {
            "policy_loss": -losses.clipped_surrogate(ratio, advantage, s.clip),
            "entropy": distribution.entropy(),
            "kl": ratio - 1 - log_ratio,
            "clipped": (abs(ratio - 1) > s.clip).astype(ratio.dtype),
        }
        return {name: jnp.where(acted, term, 0).sum() for name, term in terms.items()}

    def _minibatches(self, sequences: int, copies: int, key: Array) -> Array:
        """The sequences of every minibatch of every epoch. Any left over sit an epoch out.

        Sorting them all would take a sixth of the update. So the copies are shuffled, and turned
        by a random amount at each step: a minibatch takes an equal, random share of every step.
        """
        s, steps = self.settings, sequences // copies
        draws = uniform(key, s.epochs, copies + steps)
        shuffled, turns = draws[:, :copies].argsort(), (draws[:, copies:] * copies).astype(int)
        orders = (shuffled[:, :, None] + turns[:, None]) % copies + copies * jnp.arange(steps)
        size = sequences // s.minibatches
        return orders.reshape(s.epochs, -1)[:, : size * s.minibatches].reshape(-1, size)


def _zero_unless(valid: Array, tree: Tree) -> Tree:
    return jax.tree.map(
        lambda x: jnp.where(jnp.expand_dims(valid, range(valid.ndim, x.ndim)), x, 0), tree
    )
