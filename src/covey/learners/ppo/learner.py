"""Proximal policy optimisation."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.errors import InputError
from covey.learners import epochs, losses
from covey.learners.base import Learner, Metrics
from covey.learners.batches import Context, Minibatch
from covey.learners.critic import make_critic
from covey.learners.decisions import Lives, Pending, at_next, find_decisions
from covey.learners.epochs import Sequences, check_sequences
from covey.learners.optimise import Optimiser, warmed_up
from covey.learners.policy import TeamPolicy
from covey.learners.ppo.held import Held, hold, nothing_held, with_held_first
from covey.learners.ppo.policy import Draw, StochasticPolicy, new_stochastic_policy, score
from covey.learners.ppo.samples import Rows, Samples, minibatch_indices, single_steps
from covey.learners.ppo.settings import IPPOSettings, MAPPOSettings, PPOSettings
from covey.learners.preprocessor import updated_state_stats
from covey.nn.critics import Critic
from covey.nn.networks import ByGroup, Network
from covey.nn.running_stats import RunningStats
from covey.types import Clock, Frame, Rollout, Tree

# `epochs.run_epochs`, which still needs a loss, parameters, their optimiser's state and batches.
RunEpochs = Callable[[Callable, Tree, Tree, list[Sequences]], tuple[Tree, Tree, Metrics]]


class PPOState(NamedTuple):
    policy: StochasticPolicy
    critic: Any  # None where the network gives the values
    critic_carry: Tree
    optimiser: Tree
    state_stats: RunningStats
    value_stats: RunningStats
    pending: Pending
    held: Held | None  # None where no decision can outlast a rollout
    extra: Tree = None  # a subclass's own


class PPOLearner(Learner):
    settings: PPOSettings

    # The steps that a subclass may replace. docs/your-idea.md shows them in their loop.

    def td_target(
        self, reward: Array, discount: Array, next_value: Array, batch: Minibatch
    ) -> Array:
        """The target for each decision's value: by default, its lambda-return."""
        return batch.lambda_returns(reward, discount, next_value, self.settings.gae_lambda)

    def advantage(self, returns: Array, value: Array, batch: Minibatch) -> Array:
        """Each decision's advantage, standardised for each agent."""
        # On the returns' own scale, tiny advantages stay above rounding.
        return losses.standardised((returns - value) / batch.deviation, batch.valid)

    def policy_loss(self, ratio: Array, advantage: Array, batch: Minibatch) -> Array:
        """The actor's loss for each decision: by default, minus the clipped objective."""
        return -losses.clipped_surrogate(ratio, advantage, self.settings.clip)

    def value_loss(self, value: Array, target: Array, batch: Minibatch) -> Array:
        """The loss of each value against its target."""
        return losses.squared_loss(value - target)

    @property
    def optimiser(self) -> Optimiser:
        s = self.settings
        return Optimiser(s, s.learning_rate, momentum=s.momentum)

    def check(self, copies: int, rollout_length: int) -> None:
        s = self.settings
        if s.has_memory:
            check_sequences("A recurrent network", s.minibatches, copies)
        if s.minibatches > copies * rollout_length:
            raise InputError(
                f"algo.minibatches ({s.minibatches}) exceeds the {copies * rollout_length} steps "
                "of a rollout. Raise run.num_envs or run.rollout_length."
            )

    def new_policy(self, key: Array) -> StochasticPolicy:
        return new_stochastic_policy(self.team, self.settings, key)

    def new_critic(self, policy: StochasticPolicy, key: Array) -> Critic | None:
        return make_critic(policy.preprocessor, False, key)

    def start_optimiser(self, network: Network, critic: Any) -> Tree:
        return self.optimiser.init((network, critic))

    def start(self, policy: StochasticPolicy, example: Rollout, key: Array) -> PPOState:
        critic, copies = self.new_critic(policy, key), example.acted.shape[1]
        state = PPOState(
            policy,
            critic,
            critic.initial_carry(copies) if critic else (),
            self.start_optimiser(policy.network, critic),
            RunningStats.start(self.team.spec.state_size),
            RunningStats.start(self.team.size),
            Pending.none(copies, self.team.size),
            None,
        )
        if self.team.spec.all_act:
            return state
        # Held rows are shaped as a rollout's are, so a blank one is read for its shapes.
        names = [group.name for group in self.team.groups]
        actions = {name: example.actions[name] for name in names}
        draws = {name: Draw(a, a.continuous.sum(-1)) for name, a in actions.items()}
        example = example._replace(carry=policy.initial_carry(copies), extras=draws)
        rows = jax.eval_shape(lambda: self._read_rollout(state, example)[0])
        carries = jax.tree.map(lambda x: x[None], (example.carry.network, state.critic_carry))
        return state._replace(held=nothing_held((carries, rows), copies, self.team.size))

    def learn_from(
        self,
        state: PPOState,
        rollout: Rollout,
        peers: Sequence[TeamPolicy],
        clock: Clock,
        key: Array,
    ) -> tuple[PPOState, Metrics]:
        s, copies = self.settings, rollout.acted.shape[1]
        context = Context(state, clock.progress, jax.random.fold_in(key, 2))
        state, batches = self.prepare(state, rollout, context)
        sizes = [each.samples.valid.shape[1] for each in batches]
        indices = [minibatch_indices(size, copies, s.epochs, s.minibatches, key) for size in sizes]
        run_epochs = partial(epochs.run_epochs, self.optimiser, context, indices)
        state, metrics = self.improve(state, batches, run_epochs, context, key)

        # The normalisers change only now, so that the update saw what the agents saw.
        frames = jax.tree.map(lambda x: x[:-1], rollout.frames)
        old, updates = context.state.policy, clock.steps / rollout.stepped.size * len(indices[0])
        network = warmed_up(state.policy.network, old.network, s.actor_warmup, updates)
        policy = replace(old, preprocessor=old.preprocessor.updated(frames), network=network)
        stats = updated_state_stats(state.state_stats, frames)
        return state._replace(policy=policy, state_stats=stats), metrics

    def improve(
        self,
        state: PPOState,
        batches: list[Sequences],
        run_epochs: RunEpochs,
        context: Context,
        key: Array,
    ) -> tuple[PPOState, Metrics]:
        """Train all the actors and the critic at once."""
        start = (state.policy.network, state.critic), state.optimiser
        (network, critic), optimiser, metrics = run_epochs(self.loss, *start, batches)
        policy = replace(state.policy, network=network)
        return state._replace(policy=policy, critic=critic, optimiser=optimiser), metrics

    def prepare(
        self, state: PPOState, rollout: Rollout, context: Context
    ) -> tuple[PPOState, list[Sequences]]:
        """Work out returns and advantages. It returns the next state, and the batches to learn.

        One batch is the rollout's. A second has any held rows whose decisions have now closed.
        """
        s, held = self.settings, state.held
        carries = rollout.carry.network, state.critic_carry
        rows, values, critic_carry = self._read_rollout(state, rollout)
        lives, by_turn = Lives.of(self.team, rollout.frames), self.team.spec.discounts_by_turn
        decisions, pending = find_decisions(lives, state.pending, s.gamma, by_turn)
        valid, reward, discount, span = decisions

        # Row 0 has the decisions of earlier rollouts. Count their spans from there.
        span = span.at[0].add(1 - state.pending.age)
        next_value = at_next(values, span)
        value = jnp.concatenate([jnp.zeros_like(values[:1]), rows.value])
        if held:
            carried_over = jnp.where(span[0] > 1, next_value[0], held.next_value)
            next_value = next_value.at[0].set(carried_over)
            value = value.at[0].set(jnp.where(held.holds, held.rows[1].value, 0).sum(0))
            by_row = self._carries_by_row(state, carries, rows)
            kept, still_open = hold(held, (by_row, rows), pending, next_value)
            valid = valid.at[0].set(valid[0] & held.holds.any(0)) & ~still_open
            state = state._replace(held=kept)

        seen = with_held_first(held, rows, self.team)
        batch = context.batch(state.policy.network, *seen, valid, valid)._replace(
            values=value, rewards=reward, discounts=discount, next_values=next_value, spans=span
        )
        returns = self.call_hook("td_target", value.shape, reward, discount, next_value, batch)
        returns, stats = jnp.where(valid, returns, 0), state.value_stats
        stats = stats.updated(returns, valid) if s.normalise_values else stats
        batch = batch._replace(returns=returns, deviation=stats.deviation)
        advantage = self.call_hook("advantage", value.shape, returns, value, batch)
        advantage = jnp.where(valid, advantage, 0)
        scores = advantage, stats.standardise(returns), stats.standardise(value), valid
        samples = Samples(rows, *(x[1:] for x in scores))
        if _has_memory(carries):
            batches = [Sequences(carries, samples)]
        else:  # every step can be shuffled on its own
            batches = [single_steps(self._carries_by_row(state, carries, rows), samples)]
        if held:
            own = (jnp.where(held.holds, x[0], jnp.zeros_like(x[0])) for x in scores)
            batches.append(single_steps(held.rows[0], Samples(held.rows[1], *own)))
        state = state._replace(critic_carry=critic_carry, value_stats=stats, pending=pending)
        return state, batches

    def loss(
        self, parameters: tuple[Network, Any], context: Context, *minibatches: Sequences
    ) -> tuple[Array, Metrics]:
        (network, critic), batches = parameters, []
        for carries, samples in minibatches:
            _, outputs, values = self.outputs_and_values(network, critic, carries, samples.rows)
            batches.append(self.batch_for_hooks(context, network, samples, outputs, values))
        actor_loss, metrics = self.actor_loss(context, batches)
        critic_loss, more = self.critic_loss(batches)
        return actor_loss + critic_loss, metrics | more

    def outputs_and_values(
        self, network: Network, critic: Any, carries: tuple, rows: Rows
    ) -> tuple[tuple, ByGroup, Array]:
        """The carries after the rows, the network's outputs, and the values."""
        carry, outputs = network(carries[0], rows.inputs)
        critic_carry, values = critic(carries[1], rows.critic_input)
        return (carry, critic_carry), outputs, values

    def rollout_values(self, state: PPOState, carry: Tree, rows: Rows) -> tuple[Tree, Array]:
        """Return the critic's carry before the last row, and its values in every row."""
        before = jax.tree.map(lambda x: x[:-1], rows.critic_input)
        last = jax.tree.map(lambda x: x[-1:], rows.critic_input)
        carry, values = state.critic(state.critic_carry, before)
        return carry, jnp.concatenate([values, state.critic(carry, last)[1]])

    def batch_for_hooks(
        self,
        context: Context,
        network: Network,
        samples: Samples,
        outputs: ByGroup | None,
        values: Array | None = None,
    ) -> Minibatch:
        """The batch has log-probabilities and entropies for the groups that have `outputs`."""
        rows, valid = samples.rows, samples.valid
        actions = {name: draw.action for name, draw in rows.draws.items()}
        batch = context.batch(
            *(network, rows.inputs.features, actions, rows.masks, valid, valid, outputs, values),
            returns=samples.target,
            advantages=samples.advantage,
            old_values=samples.old_value,
        )
        if not outputs:
            return batch
        groups = [group for group in self.team.groups if group.name in outputs]
        new, old, entropy = score(
            groups, self.settings.distribution, outputs, rows.masks, rows.draws
        )
        return batch._replace(log_probabilities=new, old_log_probabilities=old, entropy=entropy)

    def actor_loss(self, context: Context, batches: list[Minibatch]) -> tuple[Array, Metrics]:
        def terms(batch: Any) -> Metrics:
            log_ratio, ratio = ratios(batch)
            loss = self.call_hook("policy_loss", ratio.shape, ratio, batch.advantages, batch)
            return {
                "policy_loss": loss,
                "entropy": batch.entropy,
                "kl": ratio - 1 - log_ratio,
                "clipped": (abs(ratio - 1) > self.settings.clip).astype(ratio.dtype),
            }

        mean, extra = _means(terms, batches), self.extra_losses(context, batches[0])
        loss = mean["policy_loss"] - self.settings.entropy_bonus * mean["entropy"]
        return sum(extra.values(), loss), mean | extra

    def critic_loss(self, batches: list[Minibatch]) -> tuple[Array, Metrics]:
        def terms(batch: Any) -> Metrics:
            arguments = batch.values, batch.returns, batch
            return {"value_loss": self.call_hook("value_loss", batch.valid.shape, *arguments)}

        mean = _means(terms, batches)
        return self.settings.value_weight * mean["value_loss"], mean

    def _read_rollout(self, state: PPOState, rollout: Rollout) -> tuple[Rows, Array, Tree]:
        """Return the T rows, the values of all T + 1, and the critic's next carry."""
        preprocessor, frames = state.policy.preprocessor, rollout.frames
        _, observed = preprocessor.observe(rollout.carry.history, frames)
        acted = self.team.take(rollout.acted)
        draws = {
            group.name: _zero_unless(acted[..., slot], rollout.extras[group.name])
            for group, slot in self.team.slots()
        }
        rows = self.rollout_rows(state, observed, frames, draws)
        critic_carry, values = self.rollout_values(state, rollout.carry.network, rows)
        values = state.value_stats.restore(values)
        if self.settings.normalise_values:  # until a return has been seen, values have no scale
            values = jnp.where(state.value_stats.count > 0, values, 0)
        rows = jax.tree.map(lambda x: x[:-1], rows._replace(value=values))
        return rows._replace(draws=draws), values, critic_carry

    def rollout_rows(self, state: PPOState, observed: ByGroup, frames: Frame, draws: dict) -> Rows:
        """What the network and the critic read in T + 1 rows. The `draws` are of the first T."""
        preprocessor = state.policy.preprocessor
        critic_input = preprocessor.critic_input(observed, frames, state.state_stats)
        return Rows(preprocessor.inputs(observed, frames), critic_input, frames.step.masks)

    def _carries_by_row(self, state: PPOState, carries: tuple, rows: Rows) -> tuple:
        """The network's and the critic's memory before each row."""
        if not _has_memory(carries):
            return jax.tree.map(lambda x: x[None].repeat(len(rows.value), 0), carries)

        def advance(before: tuple, row: Rows) -> tuple[tuple, tuple]:
            row = jax.tree.map(lambda x: x[None], row)
            after, _, _ = self.outputs_and_values(state.policy.network, state.critic, before, row)
            return after, before

        return jax.lax.scan(advance, carries, rows)[1]


class IPPO(PPOLearner):
    """On-policy actors with local critics."""

    Settings = IPPOSettings


class MAPPO(PPOLearner):
    """On-policy actors with a central critic."""

    Settings = MAPPOSettings


def ratios(batch: Any) -> tuple[Array, Array]:
    """Return the log-ratio and the ratio of each action's probability now to that when drawn."""
    log_ratio = jnp.where(batch.valid, batch.log_probabilities - batch.old_log_probabilities, 0)
    return log_ratio, jnp.exp(log_ratio.clip(max=20))


def _means(terms: Callable[[Minibatch], Metrics], batches: list[Minibatch]) -> Metrics:
    """Each term's mean over the valid decisions of all the batches."""
    sums = [{k: jnp.where(b.valid, x, 0).sum() for k, x in terms(b).items()} for b in batches]
    count = jnp.maximum(sum(batch.valid.sum() for batch in batches), 1)
    return jax.tree.map(lambda *each: sum(each) / count, *sums)


def _has_memory(carries: tuple) -> bool:
    return any(leaf.size for leaf in jax.tree.leaves(carries))


def _zero_unless(valid: Array, tree: Tree) -> Tree:
    return jax.tree.map(
        lambda x: jnp.where(jnp.expand_dims(valid, range(valid.ndim, x.ndim)), x, 0), tree
    )
