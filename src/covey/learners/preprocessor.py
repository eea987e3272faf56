"""Turns frames into what networks read."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from covey.errors import InputError
from covey.learners.settings import LearnerSettings
from covey.nn.critics import CriticInput
from covey.nn.encoders import flat_features
from covey.nn.heads import as_vector
from covey.nn.networks import ByGroup, Inputs, NetworkSpec, join
from covey.nn.running_stats import RunningStats
from covey.types import Frame, Group, Team, TimeStep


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
        features, acting = flat_features(frames.step), frames.step.acting
        stats = {
            g.name: self.stats[g.name].updated(features[g.name], acting[..., slot, None])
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
        """The next carry, and by group [T, B, n, size]: what each agent has observed of late.

        That is its standardised observation and any last action, and then the same of earlier
        steps, if `algo.history` asks for them.
        """
        carry, observed, step = dict(carry), flat_features(frames.step), frames.step
        for group, slot in self.team.spec.slots():
            name, fresh = group.name, frames.fresh[..., slot]
            x = observed[name]
            x = self.stats[name].standardise_input(x) if name in self.stats else x
            if self.settings.see_last_action:
                x = jnp.concatenate([x, as_vector(group.action, frames.previous[name], ~fresh)], -1)
            present = step.present[..., slot, None]
            observed[name] = jnp.where(present, x, 0)
            if self.settings.history > 1:
                waiting = None if step.waiting is None else step.waiting[..., slot, None]
                rows = observed[name], present, fresh[..., None], waiting
                carry[name], observed[name] = jax.lax.scan(_stack, carry[name], rows)
        return carry, observed

    def inputs(self, observed: ByGroup, frames: Frame) -> Inputs:
        """What the team's agents read."""
        features, team, step = {}, self.team, frames.step
        # Those who act on never see a truncated agent: `Policy.act` isn't given its observation.
        visible = step.acting | (step.present & ~step.acting.any(-1, keepdims=True))
        for group in team.groups:
            parts = [observed[group.name]]
            if self.settings.see_all:
                slots = team.spec.slots()
                shown = {
                    g.name: jnp.where(visible[..., i, None], observed[g.name], 0) for g, i in slots
                }
                parts.append(self._joined(shown)[..., None, :])
            if self._numbered(group):
                parts.append(jnp.eye(group.size))
            rows = parts[0].shape[:-1]
            parts = [jnp.broadcast_to(part, (*rows, part.shape[-1])) for part in parts]
            features[group.name] = jnp.concatenate(parts, -1)
        flags = frames.fresh, visible & self._living(step), step.waiting
        fresh, present, waiting = jax.tree.map(team.take, flags)
        return Inputs(features, fresh, present, self._position(step), waiting)

    def critic_input(
        self, observed: ByGroup, frames: Frame, state_stats: RunningStats
    ) -> CriticInput:
        """What critics and mixers read, as yet without actions."""
        step = frames.step
        if not self.team.spec.state_size:
            state = self._joined(observed)
        else:
            state = state_stats.standardise_input(step.state) if self.stats else step.state
            state = jnp.where(step.present.any(-1, keepdims=True), state, 0)
        global_state = jnp.concatenate([state, ~step.present], -1)
        no_actions = {name: x[..., :0] for name, x in observed.items()}
        living = self._living(step)
        return CriticInput(observed, no_actions, global_state, frames.fresh, living, step.waiting)

    def observed_size(self, group: Group) -> int:
        return self._row_size(group) * self.settings.history

    @property
    def global_state_size(self) -> int:
        return (self.team.spec.state_size or self._joined_size) + len(self.team.spec.agents)

    def input_size(self, group: Group) -> int:
        others = self._joined_size if self.settings.see_all else 0
        number = group.size if self._numbered(group) else 0
        return self.observed_size(group) + others + number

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
        return group.observation_size + (group.action.width if self.settings.see_last_action else 0)

    def _numbered(self, group: Group) -> bool:
        return self.settings.see_number and self.settings.share_parameters and group.size > 1

    def _joined(self, observed: ByGroup) -> Array:
        # After a reshape, XLA would divide to find each number's agent.
        each = [x for g in self.team.spec.groups for x in jnp.unstack(observed[g.name], axis=-2)]
        return jnp.concatenate(each, -1)

    @property
    def _joined_size(self) -> int:
        return sum(group.size * self.observed_size(group) for group in self.team.spec.groups)

    def _living(self, step: TimeStep) -> Array:
        """Those present, less a battle's dead, who stay in the episode with nothing to do."""
        spec = self.team.spec
        if spec.dead_action is None:
            return step.present
        masks = jnp.concatenate([step.masks[group.name] for group in spec.groups], -2)
        # Given no mask, an agent may take every action. It isn't dead for that.
        return step.present & ~(masks[..., spec.dead_action] & (masks.sum(-1) == 1))

    def _position(self, step: TimeStep) -> Array:
        team, (start, stop) = self.team, self.settings.position_slice
        if stop:
            position = join(
                team, {name: x[..., start:stop] for name, x in flat_features(step).items()}
            )
        else:
            position = team.take(step.position[..., : team.spec.position_size], -2)
        return jnp.where(team.take(step.present)[..., None], position, 0)


def _stack(earlier: Array, row: tuple) -> tuple[Array, Array]:
    newest, present, fresh, waiting = row
    earlier = jnp.where(fresh, 0, earlier)
    stack = jnp.concatenate([newest, jnp.where(present, earlier, 0)], -1)
    latest = stack[..., : earlier.shape[-1]]
    return latest if waiting is None else jnp.where(waiting, earlier, latest), stack


def updated_state_stats(stats: RunningStats, frames: Frame) -> RunningStats:
    return stats.updated(frames.step.state, frames.step.acting.any(-1, keepdims=True))
