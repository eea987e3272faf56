"""What DDPG, SAC and Q-learning share: store a rollout, then make the updates now due."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import ceil
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.errors import InputError
from covey.learners import imitation, losses, priorities, replay, targets
from covey.learners.base import Learner, Metrics
from covey.learners.batches import Context, Minibatch
from covey.learners.decisions import Decisions, Lives, Pending, find_decisions
from covey.learners.exploring import WRONG_CHANCES, Explorer, Exploring
from covey.learners.optimise import linear_schedule
from covey.learners.policy import TeamPolicy
from covey.learners.preprocessor import updated_state_stats
from covey.learners.replay import ReplayBatch
from covey.nn.heads import unmask_if_empty
from covey.nn.networks import Network, join
from covey.nn.running_stats import RunningStats
from covey.system.compiler import across_seeds, repeat
from covey.types import Clock, EnvSpec, Frame, Rollout, Tree

# Networks start with outputs near 1, and Adam moves them at a fixed pace, whatever the rewards.
LEARNABLE_REWARDS = 0.25, 50.0
GAMMA_RISES = 0.4, 0.75  # between these parts of run.horizon


class OffPolicyState(NamedTuple):
    policy: Any  # an Actor
    training: Any  # the rest of what gradient steps change: critics, targets and optimisers
    state_stats: RunningStats
    replay: Any  # a Ring, or what PQN holds over between rollouts
    pending: Pending
    steps_since_update: Array
    updates: Array
    largest_reward: Array
    has_terminated: Array  # whether any episode has ended for good, and not by truncation
    endings: RunningStats  # of whether a step ends its episode
    extra: Tree = None  # a subclass's own
    reward_stats: RunningStats | None = None  # with algo.normalise_rewards
    priorities: Array | None = None  # with algo.priority_exponent
    pending_costs: dict[str, Pending] | None = None  # with run.limits


class UpdateBatch(NamedTuple):
    """What one update is given."""

    batch: ReplayBatch
    state_stats: RunningStats
    peers: Sequence[TeamPolicy]
    context: Context
    number: Array
    newest: Callable[[], ReplayBatch]  # draws another batch, from the latest rollout alone


class Updates(NamedTuple):
    """The updates that a rollout brings. Each function takes an update's number and a key."""

    due: Array
    most: int  # that may be due
    draw: Callable[[Array, Array], ReplayBatch]
    draw_newest: Callable[[Array, Array], ReplayBatch]


class OffPolicyLearner(Learner):
    learns_from_data = True

    # The steps that a subclass may replace. docs/your-idea.md shows them in their loop.

    def explore(self, outputs: Array, batch: Exploring) -> Array:
        """The chance of each discrete choice, and then the continuous part of the action."""
        return batch.policy.explore(outputs, batch)

    def td_target(
        self, reward: Array, discount: Array, next_value: Array, batch: Minibatch
    ) -> Array:
        """The target for each decision's value."""
        return targets.td_target(reward, discount, next_value)

    def td_loss(self, value: Array, target: Array, batch: Minibatch) -> Array:
        """The loss of each value against its target."""
        return losses.squared_loss(value - target)

    def priority(self, error: Array, batch: Minibatch) -> Array:
        """For each replayed window, mostly its largest error (Kapturowski et al. 2019)."""
        mean = abs(error).sum((0, 2)) / jnp.maximum(batch.valid.sum((0, 2)), 1)
        return 0.9 * abs(error).max((0, 2)) + 0.1 * mean

    @abstractmethod
    def start_training(self, policy: Any, key: Array) -> Tree:
        """Make the first `state.training`."""

    @abstractmethod
    def window(self, peers: Sequence[TeamPolicy], rows: int) -> replay.Window:
        """What to draw from a ring with so many rows for each copy."""

    @abstractmethod
    def learn(
        self, policy: Any, training: Any, given: UpdateBatch
    ) -> tuple[Network, Tree, Metrics]:
        """Make one update. It returns the policy's next network, and the next `training`."""

    @abstractmethod
    def exploration(self, clock: Clock) -> Array | None:
        """How much the policy should explore from now on, once the warm-up is over."""

    def check(self, copies: int, rollout_length: int) -> None:
        if self.settings.replay_size < self.settings.batch_size:
            raise InputError(
                f"algo.replay_size ({self.settings.replay_size}) is less than "
                f"algo.batch_size ({self.settings.batch_size}). Raise it."
            )
        has_own = type(self).priority is not OffPolicyLearner.priority
        if has_own and not self.settings.priority_exponent:
            warnings.warn(
                f"{self._name('priority')} changes nothing while algo.priority_exponent is 0.",
                stacklevel=1,
            )

    def _charge(self, rollout: Rollout) -> Rollout:
        """Costs are charged as they are replayed, or old multipliers would linger."""
        return rollout

    def behaviour_policy(self, state: OffPolicyState, progress: Array) -> TeamPolicy:
        policy: Any = self.policy(state)
        if type(self).explore is OffPolicyLearner.explore:  # the policy has that already
            return policy
        return replace(policy, explorer=Explorer(self._explore, progress, state.extra))

    def _explore(self, outputs: Array, batch: Exploring) -> Array:
        return self.call_hook("explore", (len(outputs), batch.spec.width), outputs, batch)

    def checked_td_target(
        self, reward: Array, discount: Array, next_value: Array, batch: Minibatch
    ) -> Array:
        batch = batch._replace(rewards=reward, discounts=discount, next_values=next_value)
        found = self.call_hook("td_target", reward.shape, reward, discount, next_value, batch)
        return jax.lax.stop_gradient(jnp.where(batch.valid, found, 0))

    def td_regression(
        self, values: Sequence[Array], target: Array, weights: Array, batch: Minibatch
    ) -> tuple[Array, Metrics]:
        """Sum the TD losses of the `values`. Any new priorities come back among the metrics."""
        batch = batch._replace(values=values[0], returns=target)
        errors = [self.call_hook("td_loss", target.shape, value, target, batch) for value in values]
        metrics = {"value": losses.weighted_mean(values[0], weights)}
        if self.settings.priority_exponent:
            error = jnp.where(batch.valid, target - values[0], 0)
            metrics["priority"] = self.call_hook("priority", error.shape[1:2], error, batch)
        return losses.weighted_mean(reduce(jnp.add, errors), weights), metrics

    def _conservative_term(
        self, batch: Minibatch, size: Array | float = 1
    ) -> tuple[Array, Metrics]:
        """This loss keeps the policy near the batch's actions. `size` scales its weight."""
        s = self.settings
        if not s.conservative:
            return jnp.float32(0), {}
        left: Array | float = 1
        if s.conservative_fraction:
            left = (1 - batch.progress / s.conservative_fraction).clip(0)
        found = imitation.distance(self.team, batch)
        return s.conservative * left**2 * size * found, {"conservative_loss": found}

    def without_past(self, state: OffPolicyState, rollout: Rollout) -> OffPolicyState:
        blank = self.start(state.policy, rollout, jax.random.key(0))
        return state._replace(
            replay=blank.replay, pending=blank.pending, priorities=blank.priorities
        )

    def new_replay(self, policy: Any, example: Rollout, deciders: int) -> Tree:
        return replay.new_ring(example, deciders, self.settings.replay_size)

    def start(self, policy: Any, example: Rollout, key: Array) -> OffPolicyState:
        deciders = 1 if self.pools_rewards else self.team.size
        ring: Any = self.new_replay(policy, example, deciders)
        pending = Pending.none(example.acted.shape[1], deciders)
        return OffPolicyState(
            policy,
            self.start_training(policy, key),
            RunningStats.start(self.team.spec.state_size),
            ring,
            pending,
            steps_since_update=jnp.int32(0),
            updates=jnp.int32(0),
            largest_reward=jnp.float32(0),
            has_terminated=jnp.bool(False),
            endings=RunningStats.start(1),
            reward_stats=RunningStats.start(1) if self.settings.normalise_rewards else None,
            priorities=jnp.zeros(ring.starts.shape) if self.settings.priority_exponent else None,
            pending_costs=dict.fromkeys(self._charge(example).multipliers or (), pending),
        )

    def rows_for(self, steps: int) -> int:
        """How many rows it takes to hold so many of an agent's own steps."""
        spec = self.team.spec
        return steps * (len(spec.agents) if spec.turn_based else 2 if spec.pauses else 1)

    def decisions(self, pending: Pending, rollout: Rollout) -> tuple[Decisions, Pending]:
        lives = Lives.of(self.team, rollout.frames, self.pools_rewards)
        by_turn = self.team.spec.discounts_by_turn
        return find_decisions(lives, pending, self.settings.gamma, by_turn)

    def store(
        self, state: OffPolicyState, rollout: Rollout, window: replay.Window
    ) -> OffPolicyState:
        decisions, pending = self.decisions(state.pending, rollout)
        costs, pending_costs = {}, {}
        for name, before in (state.pending_costs or {}).items():
            cost = jnp.broadcast_to(rollout.cost(name), rollout.frames.step.reward.shape)
            found, pending_costs[name] = self.decisions(before, rollout.with_reward(cost))
            costs[name] = found.reward
        if window.whole_episode:
            may_start = rollout.frames.first[:-1] & rollout.stepped
        else:
            may_start = self.team.take(rollout.acted).any(-1)
        rollout = rollout._replace(frames=with_final_masks_filled(self.team.spec, rollout.frames))
        ring = replay.add(state.replay, rollout, decisions, state.pending.age, may_start, costs)
        return state._replace(replay=ring, pending=pending, pending_costs=pending_costs)

    def add_to_replay(
        self,
        state: OffPolicyState,
        rollout: Rollout,
        peers: Sequence[TeamPolicy],
        clock: Clock,
        key: Array,
    ) -> tuple[OffPolicyState, Updates]:
        """Store the rollout, and work out the updates that it brings."""
        s, window = self.settings, self.window(peers, state.replay.rows)
        state = self.store(state, rollout, window)
        # The updates read the ring from outside their loop, since carrying it would copy it.
        ring, all_act = state.replay.charged(rollout.multipliers), self.team.spec.all_act
        steps = jnp.clip(clock.steps - float(s.warmup), 0, rollout.steps).astype(jnp.int32)
        rounds, left = jnp.divmod(across_seeds(state.steps_since_update + steps), s.update_interval)
        most_rounds = ceil(rollout.stepped.size / s.update_interval)

        sampler = None
        if state.priorities is not None:
            sampler = priorities.Sampler.of(priorities.with_newest(state.priorities, ring), ring)
            state = state._replace(priorities=sampler.priorities)

        def draw(number: Array, key: Array) -> ReplayBatch:
            if not sampler:
                return replay.sample(ring, rollout.frames, key, s.batch_size, window, all_act)
            correction = linear_schedule(s.priority_correction, 1, clock.progress)
            places, weights = sampler.draw(key, s.batch_size, correction)
            batch = replay.windows_at(places, ring, rollout.frames, key, window, all_act)
            return batch._replace(weights=batch.weights * weights[:, None])

        def draw_newest(number: Array, key: Array) -> ReplayBatch:
            newest = replay.newest(ring)
            return replay.sample(newest, rollout.frames, key, s.batch_size, window, all_act)

        due, most = rounds * s.updates_per_round, most_rounds * s.updates_per_round
        return state._replace(steps_since_update=left), Updates(due, most, draw, draw_newest)

    def learn_from(
        self,
        state: OffPolicyState,
        rollout: Rollout,
        peers: Sequence[TeamPolicy],
        clock: Clock,
        key: Array,
    ) -> tuple[OffPolicyState, Metrics]:
        s, before = self.settings, state
        state, updates = self.add_to_replay(state, rollout, peers, clock, key)
        state = self._with_statistics(state, rollout)
        policy = replace(
            state.policy,
            exploration=self.exploration(clock),
            warming_up=state.policy.warming_up & (clock.steps < float(s.warmup)),
        )
        scale = reward_scale(state.largest_reward, state.reward_stats) if s.scale_rewards else 1
        shortening = self._discount_scale(state, rollout.stepped.shape[1], clock.progress)

        @jax.jit  # so that finding the metrics' names costs no second trace
        def update(i: Array, network: Network, training: Tree, table: Tree) -> tuple:
            batch_key, own_key = jax.random.split(jax.random.fold_in(key, i))
            batch = updates.draw(i, batch_key)
            decisions = batch.decisions._replace(
                reward=scale * batch.decisions.reward,
                discount=shortening * batch.decisions.discount,
            )
            given = UpdateBatch(
                batch._replace(decisions=decisions),
                state.state_stats,
                peers,
                Context(before, clock.progress, own_key),
                across_seeds(state.updates) + i,
                lambda: updates.draw_newest(i, batch_key),
            )
            current = replace(policy, network=network)
            network, training, metrics = self.learn(current, training, given)
            if batch.places and table is not None:
                found = metrics.pop("priority")
                table = priorities.updated(table, batch.places, found, s.priority_exponent)
            return network, training, table, metrics

        def update_and_sum(i: Array, carried: tuple) -> tuple:
            *learnt, metrics = update(i, *carried[:-1])
            return *learnt, jax.tree.map(jnp.add, carried[-1], metrics)

        start = policy.network, state.training, state.priorities
        zeros = jax.tree.map(jnp.zeros_like, update.eval_shape(jnp.int32(0), *start)[-1])
        ended = repeat(updates.due, updates.most, update_and_sum, (*start, zeros))
        network, training, table, sums = ended
        metrics = {name: total / jnp.maximum(updates.due, 1) for name, total in sums.items()}
        metrics["value"] /= scale
        if policy.exploration is not None:
            metrics["exploration"] = policy.exploration
        if type(self).explore is not OffPolicyLearner.explore:
            wrong = join(self.team, rollout.extras, -1) & self.team.take(rollout.acted)
            metrics[WRONG_CHANCES] = jnp.where(wrong.any(), jnp.nan, 0)
        state = state._replace(
            policy=replace(policy, network=network),
            training=training,
            updates=state.updates + updates.due,
            priorities=table,
        )
        return state, metrics | {"updates": updates.due}

    def _with_statistics(self, state: OffPolicyState, rollout: Rollout) -> OffPolicyState:
        """Add the rollout to the running statistics of observations, rewards and endings."""
        frames = jax.tree.map(lambda x: x[:-1], rollout.frames)
        step, stepped = rollout.frames.step, rollout.stepped[..., None]
        reward = jnp.where(stepped, self.team.take(rollout.reward), 0)
        if reward_stats := state.reward_stats:
            acted = self.team.take(rollout.acted)
            reward_stats = reward_stats.updated(reward[..., None], acted[..., None])
        has_future = self.team.take(step.has_future[1:]).any(-1)
        return state._replace(
            policy=replace(state.policy, preprocessor=state.policy.preprocessor.updated(frames)),
            state_stats=updated_state_stats(state.state_stats, frames),
            largest_reward=jnp.maximum(state.largest_reward, abs(reward).max()),
            has_terminated=state.has_terminated | (rollout.stepped & ~has_future).any(),
            endings=state.endings.updated(step.last[1:, :, None], stepped),
            reward_stats=reward_stats,
        )

    def _discount_scale(self, state: OffPolicyState, copies: int, progress: Array) -> Array | int:
        """This factor on the stored discounts makes them rise from `algo.gamma_start`."""
        s = self.settings
        if s.gamma_start >= s.gamma:
            return 1
        horizon = s.gamma_start_share * episode_length(state.endings, copies)
        lowest = jnp.clip(1 - 1 / horizon, s.gamma_start, s.gamma)
        return jnp.where(state.has_terminated, 1, rising_gamma(lowest, s.gamma, progress) / s.gamma)


def episode_length(endings: RunningStats, copies: int) -> Array:
    """Estimate the mean length of episodes. Each one that is under way counts as half of one."""
    return (endings.count / (endings.count * endings.mean + copies / 2))[0]


def rising_gamma(start: Array | float, end: float, progress: Array) -> Array:
    """A discount whose horizon, 1 / (1 - gamma), grows by the same factor at each step.

    Where episodes are only ever truncated, no target is free of the learner's own estimates, and
    under a long horizon their early errors feed on themselves (François-Lavet et al. 2015).
    """
    risen = jnp.interp(progress, jnp.array(GAMMA_RISES), jnp.array([0.0, 1.0]))
    return 1 - (1 - start) ** (1 - risen) * (1 - end) ** risen


def reward_scale(largest: Array, stats: RunningStats | None = None) -> Array:
    """This factor brings the largest reward so far within `LEARNABLE_REWARDS`.

    With `stats`, it also brings the rewards' root mean square as near to 1 as that range allows.
    """
    size = jnp.hypot(stats.mean, stats.variance**0.5)[0] if stats else 1
    return jnp.where(largest > 0, (largest / size).clip(*LEARNABLE_REWARDS) / largest, 1)


def with_final_masks_filled(spec: EnvSpec, frames: Frame) -> Frame:
    """A truncated agent's mask may allow nothing. Allow it everything, so that it has a value."""
    step, masks = frames.step, dict(frames.step.masks)
    for group, slot in spec.slots():
        if (mask := masks.get(group.name)) is not None:
            acting = step.acting[..., slot, None]
            masks[group.name] = jnp.where(acting, mask, unmask_if_empty(group.action, mask))
    return frames._replace(step=step._replace(masks=masks))
