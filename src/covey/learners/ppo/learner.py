"""Proximal policy optimisation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.errors import InputError
from covey.learners import losses, targets
from covey.learners.actor import actor_parts, replaced
from covey.learners.base import ExtraLoss, Learner, Metrics, Minibatch, no_extra_loss
from covey.learners.critic import make_critic
from covey.learners.decisions import Lives, Pending, at_next, find_decisions
from covey.learners.optimise import Optimiser
from covey.learners.policy import TeamPolicy
from covey.learners.ppo.held import Held, hold, nothing_held
from covey.learners.ppo.policy import Draw, StochasticPolicy
from covey.learners.ppo.samples import Rows, Samples, Sequences, minibatch_indices, single_steps
from covey.learners.ppo.settings import IPPOSettings, MAPPOSettings
from covey.learners.preprocessor import updated_state_stats
from covey.nn.critics import Critic
from covey.nn.distributions import Distribution
from covey.nn.layers import as_rows
from covey.nn.networks import Network
from covey.nn.running_stats import RunningStats
from covey.types import ActionSpec, Clock, Rollout, Tree

# From a loss, parameters, their optimiser's state and sequences: the next two, and the metrics.
RunEpochs = Callable[[Callable, Tree, Tree, list[Sequences]], tuple[Tree, Tree, Metrics]]


class PPOState(NamedTuple):
    policy: StochasticPolicy
    critic: Critic
    critic_carry: Tree
    optimiser: Tree
    state_stats: RunningStats
    value_stats: RunningStats
    pending: Pending
    held: Held | None  # None where no decision can outlast a rollout
    extra: Tree = None  # a subclass's own


class PPOLearner(Learner):
    settings: IPPOSettings

    @property
    def optimiser(self) -> Optimiser:
        s = self.settings
        return Optimiser(s, s.learning_rate, momentum=s.momentum)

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

    def start_optimiser(self, network: Network, critic: Critic) -> Tree:
        return self.optimiser.init((network, critic))

    def start(self, policy: StochasticPolicy, example: Rollout, key: Array) -> PPOState:
        critic, copies = make_critic(policy.preprocessor, False, key), example.acted.shape[1]
        state = PPOState(
            policy,
            critic,
            critic.initial_carry(copies),
            self.start_optimiser(policy.network, critic),
            RunningStats.start(self.team.spec.state_size),
            RunningStats.start(self.team.size),
            Pending.none(copies, self.team.size),
            None,
        )
        if self.team.spec.all_act:
            return state
        names = [group.name for group in self.team.groups]
        actions = {name: example.actions[name] for name in names}
        draws = {name: Draw(a, a.continuous.sum(-1)) for name, a in actions.items()}
        example = example._replace(carry=policy.initial_carry(copies), extras=draws)
        rows = jax.eval_shape(lambda: self._rows(state, example)[0])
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
        extra_loss = self.extra_loss_at(state)
        state, batches = self.prepare(state, rollout)
        sizes = [each.samples.valid.shape[1] for each in batches]
        orders = [minibatch_indices(size, copies, s.epochs, s.minibatches, key) for size in sizes]

        def run_epochs(loss: Callable, start: Tree, optimiser: Tree, batches: list) -> tuple:
            def step(carried: tuple, chosen: list[Array]) -> tuple[tuple, Metrics]:
                parameters, optimiser = carried
                minibatches = map(Sequences.take, batches, chosen)
                gradients, metrics = jax.grad(loss, has_aux=True)(parameters, *minibatches)
                carried = self.optimiser.step(parameters, gradients, optimiser, clock.progress)
                return carried, metrics

            ended, metrics = jax.lax.scan(step, (start, optimiser), orders)
            return *ended, jax.tree.map(jnp.mean, metrics)

        state, metrics = self.improve(state, batches, run_epochs, extra_loss, key)

        # The normalisers change only now, so that the update saw what the agents saw.
        frames = jax.tree.map(lambda x: x[:-1], rollout.frames)
        policy = replaced(state.policy, preprocessor=state.policy.preprocessor.updated(frames))
        stats = updated_state_stats(state.state_stats, frames)
        return state._replace(policy=policy, state_stats=stats), metrics

    def improve(
        self,
        state: PPOState,
        batches: list[Sequences],
        run_epochs: RunEpochs,
        extra_loss: ExtraLoss,
        key: Array,
    ) -> tuple[PPOState, Metrics]:
        """All the actors and the critic at once. `run_epochs` makes every epoch's updates."""
        loss = partial(self.loss, extra_loss=extra_loss)
        start = state.policy.network, state.critic
        (network, critic), optimiser, metrics = run_epochs(loss, start, state.optimiser, batches)
        policy = replaced(state.policy, network=network)
        return state._replace(policy=policy, critic=critic, optimiser=optimiser), metrics

    def prepare(self, state: PPOState, rollout: Rollout) -> tuple[PPOState, list[Sequences]]:
        """The state with the rollout taken in, and the sequences to learn from.

        Those are the rollout's own, and any held rows whose decisions have now closed.
        """
        s, held = self.settings, state.held
        carries = rollout.carry.network, state.critic_carry
        rows, values, critic_carry = self._rows(state, rollout)
        lives, by_turn = Lives.of(self.team, rollout.frames), self.team.spec.discounts_by_turn
        decisions, pending = find_decisions(lives, state.pending, s.gamma, by_turn)
        valid, reward, discount, span = decisions

        # Row 0 has the decisions of earlier rollouts. Count their spans from there.
        span = span.at[0].add(1 - state.pending.age)
        next_value = at_next(values, span)
        value = jnp.concatenate([jnp.zeros_like(values[:1]), rows.value])
        if held:
            next_value = next_value.at[0].set(
                jnp.where(span[0] > 1, next_value[0], held.next_value)
            )
            value = value.at[0].set(jnp.where(held.holds, held.rows[1].value, 0).sum(0))
            by_row = self._carries_by_row(state, carries, rows)
            kept, still_open = hold(held, (by_row, rows), pending, next_value)
            valid = valid.at[0].set(valid[0] & held.holds.any(0)) & ~still_open
            state = state._replace(held=kept)

        returns = targets.lambda_returns(reward, discount, next_value, span, valid, s.gae_lambda)
        stats = state.value_stats
        stats = stats.updated(returns, valid) if s.normalise_values else stats
        advantages = (returns - value) / stats.deviation  # so that tiny ones stay above rounding
        scores = losses.standardised(advantages, valid), stats.standardise(returns), valid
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
        self,
        parameters: tuple[Network, Critic],
        *minibatches: Sequences,
        extra_loss: ExtraLoss = no_extra_loss,
    ) -> tuple[Array, Metrics]:
        (network, critic), sums, seen = parameters, [], []
        for carries, (rows, advantage, _, valid) in minibatches:
            _, outputs = network(carries[0], rows.inputs)
            actions = {name: draw.action for name, draw in rows.draws.items()}
            seen.append(Minibatch(network, rows.inputs.features, outputs, actions, valid))
            for group, slot in self.team.slots():
                own = outputs[group.name], rows.masks.get(group.name), rows.draws[group.name]
                flat = as_rows((*own, advantage[..., slot], valid[..., slot]), valid.ndim)
                sums.append(self.policy_sums(group.action, *flat))
        actor_loss, metrics = self.actor_loss(sums, extra_loss(seen[0]))
        critic_loss, more = self.critic_loss(critic, *minibatches)
        return actor_loss + critic_loss, metrics | more

    def actor_loss(self, sums: list[Metrics], extra: Metrics) -> tuple[Array, Metrics]:
        totals = jax.tree.map(lambda *each: sum(each), *sums)
        count = jnp.maximum(totals.pop("count"), 1)
        mean = {name: total / count for name, total in totals.items()}
        loss = mean["policy_loss"] - self.settings.entropy_bonus * mean["entropy"]
        return sum(extra.values(), loss), mean | extra

    def critic_loss(self, critic: Critic, *minibatches: Sequences) -> tuple[Array, Metrics]:
        total = jnp.float32(0)
        for carries, (rows, _, target, valid) in minibatches:
            _, values = critic(carries[1], rows.critic_input)
            total += jnp.where(valid, losses.squared_loss(values - target), 0).sum()
        error = total / jnp.maximum(sum(each.samples.valid.sum() for each in minibatches), 1)
        return self.settings.value_weight * error, {"value_loss": error}

    def log_ratio(self, distribution: Distribution, draw: Draw, valid: Array) -> Array:
        """Of an action's probability now to that when it was drawn; 0 where none was."""
        return jnp.where(valid, distribution.log_probability(draw.action) - draw.log_probability, 0)

    def policy_sums(
        self,
        spec: ActionSpec,
        outputs: Array,
        mask: Array | None,
        draw: Draw,
        advantage: Array,
        valid: Array,
    ) -> Metrics:
        s = self.settings
        distribution = Distribution(spec, s.distribution, outputs, mask)
        log_ratio = self.log_ratio(distribution, draw, valid)
        ratio = jnp.exp(log_ratio.clip(max=20))
        terms = {
            "policy_loss": -losses.clipped_surrogate(ratio, advantage, s.clip),
            "entropy": distribution.entropy(),
            "kl": ratio - 1 - log_ratio,
            "clipped": (abs(ratio - 1) > s.clip).astype(ratio.dtype),
        }
        sums = {name: jnp.where(valid, term, 0).sum() for name, term in terms.items()}
        return sums | {"count": valid.sum()}

    def _rows(self, state: PPOState, rollout: Rollout) -> tuple[Rows, Array, Tree]:
        """The T rows, the values of all T + 1, and the critic's carry for the next rollout."""
        preprocessor, frames = state.policy.preprocessor, rollout.frames
        _, observed = preprocessor.observe(rollout.carry.history, frames)
        all_rows = preprocessor.critic_input(observed, frames, state.state_stats)
        inputs, critic_input, masks = jax.tree.map(
            lambda x: x[:-1], (preprocessor.inputs(observed, frames), all_rows, frames.step.masks)
        )
        critic_carry, values = state.critic(state.critic_carry, critic_input)
        _, last_value = state.critic(critic_carry, jax.tree.map(lambda x: x[-1:], all_rows))
        values = state.value_stats.restore(jnp.concatenate([values, last_value]))
        if self.settings.normalise_values:  # until a return has been seen, values have no scale
            values = jnp.where(state.value_stats.count > 0, values, 0)
        acted = self.team.take(rollout.acted)
        draws = {
            group.name: _zero_unless(acted[..., slot], rollout.extras[group.name])
            for group, slot in self.team.slots()
        }
        return Rows(inputs, critic_input, masks, draws, values[:-1]), values, critic_carry

    def _carries_by_row(self, state: PPOState, carries: tuple, rows: Rows) -> tuple:
        """The network's and the critic's memory before each row."""
        if not _has_memory(carries):
            return jax.tree.map(lambda x: x[None].repeat(len(rows.value), 0), carries)

        def advance(before: tuple, row: Rows) -> tuple[tuple, tuple]:
            row = jax.tree.map(lambda x: x[None], row)
            network, _ = state.policy.network(before[0], row.inputs)
            critic, _ = state.critic(before[1], row.critic_input)
            return (network, critic), before

        return jax.lax.scan(advance, carries, rows)[1]


class IPPO(PPOLearner):
    """On-policy actors with local critics."""

    Settings = IPPOSettings


class MAPPO(PPOLearner):
    """On-policy actors with a central critic."""

    Settings = MAPPOSettings


def _has_memory(carries: tuple) -> bool:
    return any(leaf.size for leaf in jax.tree.leaves(carries))


def _zero_unless(valid: Array, tree: Tree) -> Tree:
    return jax.tree.map(
        lambda x: jnp.where(jnp.expand_dims(valid, range(valid.ndim, x.ndim)), x, 0), tree
    )
