"""PQN (Gallici et al. 2025): VDN that learns from each rollout alone, with no target network."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from covey.errors import InputError
from covey.learners.base import TeamPolicy
from covey.learners.off_policy import Batches, OffPolicyState, with_final_masks_open
from covey.learners.q.learner import VDN, Training
from covey.learners.q.policy import GreedyPolicy
from covey.learners.q.settings import PQNSettings
from covey.learners.replay import Batch
from covey.nn.noise import uniform
from covey.types import Clock, Rollout


class PQN(VDN):
    """VDN without replay or a target network, on normalised layers."""

    Settings = PQNSettings

    def check(self, copies: int, rollout_length: int) -> None:
        if self.settings.minibatches > copies:
            raise InputError(
                f"PQN learns from whole sequences, so algo.minibatches "
                f"({self.settings.minibatches}) can't exceed run.num_envs ({copies})."
            )

    def new_replay(self, example: Rollout, deciders: int) -> None:
        return None

    def start_training(self, policy: GreedyPolicy, key: Array) -> Training:
        return super().start_training(policy, key)._replace(target=None)

    def take_in(
        self,
        state: OffPolicyState,
        rollout: Rollout,
        peers: Sequence[TeamPolicy],
        clock: Clock,
        key: Array,
    ) -> tuple[OffPolicyState, Batches]:
        s, copies = self.settings, rollout.acted.shape[1]
        found, pending = self.decisions(state, rollout)
        decisions = jax.tree.map(lambda x: x[1:], found)
        frames = with_final_masks_open(self.team.spec, rollout.frames)
        whole = Batch(frames, rollout.acted, rollout.actions, (), decisions, 1.0 * decisions.made)
        size = copies // s.minibatches
        orders = uniform(key, s.epochs, copies).argsort()[:, : size * s.minibatches]

        def draw(number: Array, key: Array) -> Batch:
            chosen = orders.reshape(-1, size)[number]
            carry = jax.tree.map(lambda x: x[chosen], rollout.carry)
            return jax.tree.map(lambda x: x[:, chosen], whole)._replace(carry=carry)

        updates = jnp.int32(s.epochs * s.minibatches)
        return state._replace(pending=pending), Batches(updates, draw, draw)
