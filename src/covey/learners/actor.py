"""The part that the three learners' policies have in common: senses, a network and its memory."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from covey.learners.base import TeamPolicy
from covey.learners.senses import Senses
from covey.learners.settings import CentralSettings, LearnerSettings
from covey.nn.critics import CentralCritic, Critic, LocalCritic
from covey.nn.layers import as_rows
from covey.nn.networks import NETWORKS, ByGroup, Network
from covey.types import Action, Actions, ActionSpec, Array, Frame, Group, Team, Tree

MEMORY_LOOKBACK = 8


class Memory(NamedTuple):
    senses: ByGroup
    network: Tree
    exploration: ByGroup


class Moment(NamedTuple):
    """What one group chooses its actions from. Arrays have a row for each agent of each copy."""

    spec: ActionSpec
    outputs: Array
    mask: Array | None
    noise: Array
    drift: Array  # what exploration remembers from the step before


class Actor(TeamPolicy):
    senses: Senses
    network: Network

    @property
    def settings(self) -> Any:
        return self.senses.settings

    @abstractmethod
    def noise_per_agent(self, spec: ActionSpec) -> int: ...

    @abstractmethod
    def choose(self, moment: Moment, explore: bool) -> tuple[Action, Array, Tree]:
        """A group's actions, its next drift, and extras for the learner."""

    @property
    def noise_size(self) -> int:
        return sum(g.size * self.noise_per_agent(g.action) for g in self.team.groups)

    @property
    def lookback(self) -> int:
        return self.settings.history - 1 + MEMORY_LOOKBACK * self.settings.has_memory

    @property
    def needs_positions(self) -> bool:
        given = self.team.spec.position_size and not self.settings.position_slice[1]
        everyone_hears = self.settings.neighbours >= self.team.size - 1
        return bool(self.settings.uses_positions and given and not everyone_hears)

    def initial_carry(self, copies: int) -> Memory:
        drift = {g.name: jnp.zeros((copies, g.size, g.action.continuous)) for g in self.team.groups}
        return Memory(self.senses.initial_carry(copies), self.network.initial_carry(copies), drift)

    def act(
        self, carry: Memory, frame: Frame, noise: Array, explore: bool
    ) -> tuple[Memory, Actions, Tree]:
        frames = jax.tree.map(lambda x: x[None], frame)
        sensed, observed = self.senses.observe(carry.senses, frames)
        inputs = self.senses.inputs(observed, frames)
        remembered, outputs = self.network(carry.network, inputs)
        actions, drift, extras = {}, {}, {}
        for group, slot in self.team.slots():
            name, size = group.name, self.noise_per_agent(group.action)
            own_noise, noise = jnp.split(noise, [group.size * size], -1)
            arrays = (
                outputs[name][0],
                frame.step.masks.get(name),
                own_noise.reshape(len(noise), group.size, size),
                jnp.where(inputs.fresh[0, :, slot, None], 0, carry.exploration[name]),
            )
            chosen = self.choose(Moment(group.action, *as_rows(arrays, 2)), explore)
            actions[name], drift[name], extras[name] = jax.tree.map(
                lambda x, n=group.size: x.reshape(len(x) // n, n, *x.shape[1:]), chosen
            )
        return Memory(sensed, remembered, drift), actions, extras


def actor_parts(
    team: Team, settings: LearnerSettings, outputs: Callable[[Group], int], gain: float, key: Array
) -> tuple[Team, Senses, Network]:
    senses = Senses(team, settings)
    plan = senses.blueprint(
        {group.name: senses.input_size(group) for group in team.groups},
        {group.name: outputs(group) for group in team.groups},
        gain,
    )
    return team, senses, NETWORKS[settings.network](plan, key)


def make_critic(senses: Senses, sees_actions: bool, key: Array) -> Critic:
    """A central critic if the settings describe one, and otherwise a local one."""
    groups, settings = senses.team.spec.groups, senses.settings
    nodes = {g.name: senses.observed_size(g) + g.action.width * sees_actions for g in groups}
    plan = senses.blueprint(nodes, dict.fromkeys(nodes, 1), gain=0.3)
    if not isinstance(settings, CentralSettings):
        return LocalCritic(plan, key)
    scene = senses.overview_size + sum(g.size * g.action.width for g in groups) * sees_actions
    return CentralCritic(plan, settings.critic, settings.shared_critic, scene, key)


def replaced(module: Any, **fields: Any) -> Any:
    """A copy of a module with some of its fields changed."""
    return eqx.tree_at(lambda m: [getattr(m, name) for name in fields], module, [*fields.values()])
