"""Turns frames into what networks read."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from covey.errors import InputError
from covey.learners.settings import LearnerSettings
from covey.nn.critics import CriticInput
from covey.nn.heads import as_vector
from covey.nn.networks import ByGroup, Inputs, NetworkSpec, join
from covey.nn.running_stats import RunningStats
from covey.types import Array, Frame, Group, Team


class Preprocessor(eqx.Module):
    """Covers every group, the other teams' too, because central critics read them all.

    What an absent agent's rows hold is replaced by zeros here, so it can't reach any network.
    """

    stats: dict[str, RunningStats]
    team: Team = eqx.field(static=True)
    settings: LearnerSettings = eqx.field(static=True)

    def __init__(self, team: Team, settings: LearnerSettings) -> None:
        self.team, self.settings = team, settings
        groups = team.spec.groups if settings.normalise_observations else ()
        self.stats = {group.name: RunningStats.start(group.observation_size) for group in groups}
        for group in team.groups:
            if settings.position_slice[1] > group.observation_size:
                raise InputError(
                    f"algo.position_slice ends at {settings.position_slice[1]}, but {group.name} "
                    f"observes only {group.observation_size} numbers."
                )

    def updated(self, frames: Frame) -> "Preprocessor":
        step = frames.step
        stats = {
            g.name: self.stats[g.name].updated(step.features[g.name], step.acting[..., slot, None])
            for g, slot in self.team.spec.slots()
            if g.name in self.stats
        }
        return eqx.tree_at(lambda preprocessor: preprocessor.stats, self, stats)

    def initial_carry(self, copies: int) -> ByGroup:
        earlier = self.settings.history - 1
        return {
            g.name: jnp.zeros((copies, g.size, earlier * self._row_size(g)))
            for g in self.team.spec.groups
        }

    def observe(self, carry: ByGroup, frames: Frame) -> tuple[ByGroup, ByGroup]:
        """Standardised observations and any last actions [T, B, n, size], then those before."""
        carry, observed = dict(carry), {}
        for group, slot in self.team.spec.slots():
            name = group.name
            x = frames.step.features[name]
            x = self.stats[name].standardise_input(x) if name in self.stats else x
            if self.settings.see_last_action:
                last = as_vector(group.action, frames.previous[name], ~frames.fresh[..., slot])
                x = jnp.concatenate([x, last], -1)
            present = frames.step.present[..., slot, None]
            observed[name] = jnp.where(present, x, 0)
            if self.settings.history > 1:
                rows = (observed[name], present & ~frames.fresh[..., slot, None])
                carry[name], observed[name] = jax.lax.scan(_stack, carry[name], rows)
        return carry, observed

    def inputs(self, observed: ByGroup, frames: Frame) -> Inputs:
        """What the team's agents read."""
        features, team = {}, self.team
        for group in team.groups:
            parts = [observed[group.name]]
            if self.settings.see_all:
                parts.append(self._joined(observed)[..., None, :])
            if self._numbered(group):
                parts.append(np.eye(group.size, dtype=np.float32))
            rows = parts[0].shape[:-1]
            parts = [jnp.broadcast_to(part, (*rows, part.shape[-1])) for part in parts]
            features[group.name] = jnp.concatenate(parts, -1)
        present = team.take(frames.step.present)
        return Inputs(features, team.take(frames.fresh), present, self._position(frames))

    def critic_input(
        self, observed: ByGroup, frames: Frame, state_stats: RunningStats
    ) -> CriticInput:
        """What critics and mixers read, as yet without actions."""
        step = frames.step
        if not self.team.spec.state_size:
            global_state = self._joined(observed)
        else:
            state = state_stats.standardise_input(step.state) if self.stats else step.state
            global_state = jnp.where(step.present.any(-1, keepdims=True), state, 0)
        global_state = jnp.concatenate([global_state, ~step.present], -1)
        no_actions = {name: x[..., :0] for name, x in observed.items()}
        return CriticInput(observed, no_actions, global_state, frames.fresh, step.present)

    def observed_size(self, group: Group) -> int:
        return self._row_size(group) * self.settings.history

    @property
    def global_state_size(self) -> int:
        return (self.team.spec.state_size or self._joined_size) + len(self.team.spec.agents)

    def input_size(self, group: Group) -> int:
        return (
            self.observed_size(group)
            + self._joined_size * self.settings.see_all
            + group.size * self._numbered(group)
        )

    def network_spec(
        self, inputs: dict[str, int], outputs: dict[str, int], gain: float
    ) -> NetworkSpec:
        s = self.settings
        return NetworkSpec(
            self.team,
            inputs,
            outputs,
            hidden=s.hidden,
            share_parameters=s.share_parameters,
            gain=gain,
            recurrent=s.has_memory,
            neighbours=s.neighbours,
            graph_layers=s.graph_layers,
            attention_heads=s.attention_heads,
        )

    def _row_size(self, group: Group) -> int:
        return group.observation_size + group.action.width * self.settings.see_last_action

    def _numbered(self, group: Group) -> bool:
        return self.settings.see_number and self.settings.share_parameters and group.size > 1

    def _joined(self, observed: ByGroup) -> Array:
        # After a reshape, XLA would divide to find each number's agent.
        each = [x for g in self.team.spec.groups for x in jnp.unstack(observed[g.name], axis=-2)]
        return jnp.concatenate(each, -1)

    @property
    def _joined_size(self) -> int:
        return sum(group.size * self.observed_size(group) for group in self.team.spec.groups)

    def _position(self, frames: Frame) -> Array:
        step, team = frames.step, self.team
        start, stop = self.settings.position_slice
        if stop:
            position = join(team, {name: x[..., start:stop] for name, x in step.features.items()})
        else:
            position = team.take(step.position[..., : team.spec.position_size], -2)
        return jnp.where(team.take(step.present)[..., None], position, 0)


def _stack(earlier: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
    newest, remembers = row
    stack = jnp.concatenate([newest, jnp.where(remembers, earlier, 0)], -1)
    return stack[..., : earlier.shape[-1]], stack


def updated_state_stats(stats: RunningStats, frames: Frame) -> RunningStats:
    return stats.updated(frames.step.state, ~frames.step.last[..., None])
