"""PPO on a joint policy, whose network also gives the values: MAT and Sable."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array

from covey.errors import InputError
from covey.learners.ppo.learner import PPOLearner, PPOState
from covey.learners.ppo.policy import StochasticPolicy
from covey.learners.ppo.samples import Rows
from covey.learners.ppo.settings import MATSettings, SableSettings
from covey.nn import heads
from covey.nn.networks import ByGroup, Network, join
from covey.types import Frame, Rollout, Team, Tree


def check_joint(team: Team) -> None:
    if team.spec.turn_based:
        raise InputError(
            "A joint policy chooses the actions of agents that act at once, and in a "
            "turn-based game only one acts at a time. Use mappo, ippo or iql."
        )
    if not team.is_on_one_side:
        raise InputError(
            f"A joint policy's agents see one another's actions, but the roles {team.name} "
            "are on opposing sides. Give each side a team of its own, or use mappo."
        )


class JointLearner(PPOLearner):
    """Each agent's ratio is of its probability given the actions of those before it."""

    def __init__(self, settings: Any, team: Team) -> None:
        super().__init__(settings, team)
        check_joint(team)

    def new_critic(self, policy: StochasticPolicy, key: Array) -> None:
        return None

    def rollout_rows(self, state: PPOState, observed: ByGroup, frames: Frame, draws: dict) -> Rows:
        inputs, actions = state.policy.preprocessor.inputs(observed, frames), {}
        acted = self.team.take(Rollout(frames).acted)
        for g, slot in self.team.slots():
            taken = heads.as_vector(g.action, draws[g.name].action, acted[..., slot]).clip(-1, 1)
            # The last row is read only for its values, which depend on no action of that row.
            actions[g.name] = jnp.concatenate([taken, jnp.zeros_like(taken[:1])])
        return Rows(inputs._replace(actions=actions), None, frames.step.masks)

    def outputs_and_values(
        self, network: Network, critic: None, carries: tuple, rows: Rows
    ) -> tuple[tuple, ByGroup, Array]:
        carry, outputs = network(carries[0], rows.inputs)
        values = join(self.team, {name: x[..., -1] for name, x in outputs.items()}, -1)
        return (carry, ()), {name: x[..., :-1] for name, x in outputs.items()}, values

    def rollout_values(self, state: PPOState, carry: Tree, rows: Rows) -> tuple[Tree, Array]:
        return (), self.outputs_and_values(state.policy.network, None, (carry, ()), rows)[2]


class MAT(JointLearner):
    """A transformer that chooses its team's actions one after another."""

    Settings: ClassVar[Any] = MATSettings


class Sable(JointLearner):
    """MAT with retention for attention, so it remembers, and its cost is linear in the team."""

    Settings = SableSettings
