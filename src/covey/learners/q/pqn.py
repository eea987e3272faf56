"""PQN (Gallici et al. 2025): VDN that learns from each rollout alone, with no target network."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.learners.actor import ActorCarry
from covey.learners.decisions import Decisions, Pending
from covey.learners.epochs import Sequences, check_sequences, shuffled_copies
from covey.learners.off_policy import OffPolicyState, Updates, with_final_masks_filled
from covey.learners.policy import TeamPolicy
from covey.learners.q.learner import QLearner, QTraining
from covey.learners.q.policy import GreedyPolicy
from covey.learners.q.settings import PQNSettings
from covey.learners.replay import ReplayBatch
from covey.types import Actions, Clock, Frame, Rollout, Tree


class HeldDecision(NamedTuple):
    """The team's last decision, while more may be paid for it. It leads the next rollout's rows."""

    frames: Frame  # [2, copies]: the row where it was made, and the next that showed the team
    actions: Actions  # [1, copies]
    carry: ActorCarry  # from before it was made


class PQN(QLearner):
    """VDN without replay or a target network, on normalised layers."""

    Settings = PQNSettings

    def check(self, copies: int, rollout_length: int) -> None:
        check_sequences("PQN", self.settings.minibatches, copies)

    def _charge(self, rollout: Rollout) -> Rollout:
        return rollout.charged()._replace(multipliers=None)  # nothing is kept to charge again

    def new_replay(
        self, policy: GreedyPolicy, example: Rollout, deciders: int
    ) -> HeldDecision | None:
        if self.team.spec.all_act:
            return None
        frames = jax.tree.map(lambda x: x[:2], _with_waiting(example.frames, False))
        actions = jax.tree.map(lambda x: x[:1], example.actions)
        return HeldDecision(frames, actions, policy.initial_carry(example.acted.shape[1]))

    def start_training(self, policy: GreedyPolicy, key: Array) -> QTraining:
        return super().start_training(policy, key)._replace(target=None)

    def add_to_replay(
        self,
        state: OffPolicyState,
        rollout: Rollout,
        peers: Sequence[TeamPolicy],
        clock: Clock,
        key: Array,
    ) -> tuple[OffPolicyState, Updates]:
        s, copies = self.settings, rollout.acted.shape[1]
        found, pending = self.decisions(state.pending, rollout)
        frames = with_final_masks_filled(self.team.spec, rollout.frames)
        decisions = jax.tree.map(lambda x: x[1:], found)
        moves = rollout.acted, rollout.actions, ()
        whole = ReplayBatch(frames, *moves, decisions, 1.0 * decisions.made, rollout.carry)
        if state.replay:
            whole = _with_held_first(state.replay, state.pending, found, whole)
            whole, held = _hold(state.policy, whole, pending)
            state = state._replace(replay=held)
        indices = shuffled_copies(copies, s.epochs, s.minibatches, key)

        def draw(number: Array, key: Array) -> ReplayBatch:
            carry, rows = Sequences(whole.carry, whole._replace(carry=None)).take(indices[number])
            return rows._replace(carry=carry)

        updates = Updates(jnp.int32(len(indices)), len(indices), draw, draw)
        return state._replace(pending=pending), updates


def _with_held_first(
    held: HeldDecision, earlier: Pending, found: Decisions, batch: ReplayBatch
) -> ReplayBatch:
    """Put the two held rows before the batch's. They do nothing in a copy with no open decision."""
    frames = _joined(_with_waiting(held.frames, ~earlier.open), _with_waiting(batch.frames, False))
    span = found.span[:1] - earlier.age  # now counted from the rollout's first row
    first = jax.tree.map(lambda x: x[:1], found)._replace(span=jnp.where(span < 0, 1, span + 2))
    second = jax.tree.map(jnp.zeros_like, first)._replace(span=jnp.ones_like(span))
    decisions = _joined(first, second, batch.decisions)
    acted = held.frames.step.acting[:1] & earlier.open
    carry = jax.tree.map(partial(jax.vmap(jnp.where), earlier.open[:, 0]), held.carry, batch.carry)
    acted = _joined(acted, jnp.zeros_like(acted), batch.acted)
    actions = _joined(held.actions, held.actions, batch.actions)
    return ReplayBatch(frames, acted, actions, (), decisions, 1.0 * decisions.made, carry)


def _hold(
    policy: GreedyPolicy, batch: ReplayBatch, pending: Pending
) -> tuple[ReplayBatch, HeldDecision]:
    """Take the decisions that are still open out of the batch, and return them beside it."""
    last, copies = len(batch.acted), jnp.arange(len(pending.age))
    made_in = jnp.where(pending.age > last - 2, 0, last - pending.age)
    since = jnp.arange(last + 1)[:, None, None] >= made_in
    made = batch.decisions.made & ~since[:-1]
    # Memory is kept while agents wait, so this pass ends with the carry from before the decision.
    frames = _with_waiting(batch.frames, since)
    history, observed = policy.preprocessor.observe(batch.carry.history, frames)
    network, _ = policy.network(batch.carry.network, policy.preprocessor.inputs(observed, frames))
    row = made_in[:, 0]
    rows = jnp.stack([row, row + batch.decisions.span[row.clip(max=last - 1), copies, 0].clip(1)])
    held = HeldDecision(
        jax.tree.map(lambda x: x[rows.clip(max=last), copies], batch.frames),
        jax.tree.map(lambda x: x[rows[:1].clip(max=last - 1), copies], batch.actions),
        batch.carry._replace(history=history, network=network),
    )
    return batch._replace(decisions=batch.decisions._replace(made=made), weights=1.0 * made), held


def _with_waiting(frames: Frame, where: Array | bool) -> Frame:
    """Make every agent wait in the rows where `where` is true."""
    step = frames.step
    waiting = jnp.zeros_like(step.acting) if step.waiting is None else step.waiting
    step = step._replace(waiting=waiting | where, metrics={})
    return Frame(step, jnp.where(where, False, frames.fresh), frames.previous)


def _joined(*trees: Tree) -> Tree:
    return jax.tree.map(lambda *rows: jnp.concatenate(rows), *trees)
