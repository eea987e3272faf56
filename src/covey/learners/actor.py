"""What the three learners' policies share: a preprocessor, a network and its memory."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.learners.parts import make_part
from covey.learners.policy import Assessments, TeamPolicy
from covey.learners.preprocessor import Preprocessor
from covey.learners.settings import LearnerSettings
from covey.nn import heads
from covey.nn.encoders import EncodedNetwork
from covey.nn.layers import as_rows
from covey.nn.networks import ByGroup, Network
from covey.types import Action, Actions, ActionSpec, Frame, Group, Team, Tree

MEMORY_LOOKBACK = 8


class ActorCarry(NamedTuple):
    history: ByGroup  # the latest observations
    network: Tree
    exploration: ByGroup


class ActionInputs(NamedTuple):
    """What one group chooses its actions from. Arrays have a row for each agent of each copy."""

    spec: ActionSpec
    outputs: Array
    mask: Array | None
    noise: Array
    drift: Array  # the last step's normal noise, part of which Ornstein-Uhlenbeck noise keeps


class Actor(TeamPolicy):
    preprocessor: Preprocessor
    network: Network

    @property
    def settings(self) -> Any:
        return self.preprocessor.settings

    @abstractmethod
    def noise_per_agent(self, spec: ActionSpec) -> int:
        """How many uniform numbers `choose` takes for each agent."""

    def exploring_probabilities(
        self, spec: ActionSpec, outputs: Array, mask: Array | None
    ) -> Array:
        """For each discrete choice, its chance when the policy explores."""
        return heads.probabilities(spec, outputs, mask)

    def values(self, spec: ActionSpec, outputs: Array) -> Array:
        """For each discrete choice, its action value, if the policy has any."""
        return jnp.full_like(outputs[..., : spec.choices], jnp.nan)

    @abstractmethod
    def choose(self, inputs: ActionInputs, explore: bool) -> tuple[Action, Array, Tree]:
        """A group's actions, its next drift, and extras for the learner."""

    @property
    def noise_size(self) -> int:
        return sum(g.size * self.noise_per_agent(g.action) for g in self.team.groups)

    @property
    def lookback(self) -> int:
        return self.settings.history - 1 + (MEMORY_LOOKBACK if self.settings.has_memory else 0)

    @property
    def needs_positions(self) -> bool:
        given = self.team.spec.position_size and not self.settings.position_slice[1]
        everyone_hears = self.settings.neighbours >= self.team.size - 1
        return bool(self.settings.uses_positions and given and not everyone_hears)

    @property
    def acts_centrally(self) -> bool:
        return self.settings.acts_centrally

    def initial_carry(self, copies: int) -> ActorCarry:
        drift = {g.name: jnp.zeros((copies, g.size, g.action.continuous)) for g in self.team.groups}
        return ActorCarry(
            self.preprocessor.initial_carry(copies), self.network.initial_carry(copies), drift
        )

    def act(
        self, carry: ActorCarry, frame: Frame, noise: Array, explore: bool
    ) -> tuple[ActorCarry, Actions, Tree]:
        given = self._choice_inputs(carry, frame, noise)
        history, remembered, outputs = self._outputs(carry, frame, given, explore)
        actions, drift, extras = {}, {}, {}
        for group in self.team.groups:
            name, arrays = group.name, as_rows((outputs[group.name], *given[group.name]), 2)
            chosen = self.choose(ActionInputs(group.action, *arrays), explore)
            actions[name], drift[name], extras[name] = jax.tree.map(
                lambda x, n=group.size: x.reshape(len(x) // n, n, *x.shape[1:]), chosen
            )
        return ActorCarry(history, remembered, drift), actions, extras

    def assess(self, carry: ActorCarry, frame: Frame, noise: Array, explore: bool) -> Assessments:
        found = super().assess(carry, frame, noise, explore)
        _, _, outputs = self._outputs(
            carry, frame, self._choice_inputs(carry, frame, noise), explore
        )
        for group in self.team.groups:
            own, mask = outputs[group.name], frame.step.masks.get(group.name)
            found[group.name] = found[group.name]._replace(
                sampled=self.exploring_probabilities(group.action, own, mask),
                values=self.values(group.action, own),
            )
        return found

    def _choice_inputs(self, carry: ActorCarry, frame: Frame, noise: Array) -> dict[str, tuple]:
        """Give each group its mask, its part of the noise and its drift, as [copies, n, ...]."""
        given, fresh = {}, self.team.take(frame.fresh)
        for group, slot in self.team.slots():
            name, size = group.name, self.noise_per_agent(group.action)
            own, noise = jnp.split(noise, [group.size * size], -1)
            drift = jnp.where(fresh[:, slot, None], 0, carry.exploration[name])
            given[name] = frame.step.masks.get(name), own.reshape(-1, group.size, size), drift
        return given

    def _outputs(
        self, carry: ActorCarry, frame: Frame, given: dict[str, tuple], explore: bool
    ) -> tuple[ByGroup, Tree, ByGroup]:
        """The next history, the network's next carry, and its outputs [copies, n, size]."""

        def pick(group: Group, row: Array | int, outputs: Array) -> Array:
            own = jax.tree.map(lambda x: x[:, row], given[group.name])
            action = self.choose(ActionInputs(group.action, outputs, *own), explore)[0]
            return heads.as_vector(group.action, action, acting[group.name][:, row])

        acting = {g.name: frame.step.acting[:, slot] for g, slot in self.team.spec.slots()}
        frames = jax.tree.map(lambda x: x[None], frame)
        history, observed = self.preprocessor.observe(carry.history, frames)
        inputs = self.preprocessor.inputs(observed, frames)
        remembered, outputs = self.network.while_acting(carry.network, inputs, pick)
        return history, remembered, {name: x[0] for name, x in outputs.items()}


def actor_parts(
    team: Team, settings: LearnerSettings, outputs: Callable[[Group], int], gain: float, key: Array
) -> tuple[Team, Preprocessor, Network]:
    """Make the fields that every `Actor` has. `outputs` says how many a group's network gives."""
    preprocessor = Preprocessor(team, settings)
    spec = preprocessor.network_spec(
        {group.name: preprocessor.input_size(group) for group in team.groups},
        {group.name: outputs(group) for group in team.groups},
        gain,
    )
    network = make_part("network", settings, spec, key)
    if encoder := preprocessor.encoder(settings.see_all, key):
        network = EncodedNetwork(encoder, network, team, settings.see_all)
    return team, preprocessor, network
