"""Turns frames into what networks read."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from covey.errors import InputError
from covey.learners.sets import Sets, check_positions, check_sets
from covey.learners.settings import LearnerSettings
from covey.nn.critics import CriticInput
from covey.nn.encoders import Encoder, code_size
from covey.nn.heads import as_vector
from covey.nn.layout import EntitySet, Layout
from covey.nn.networks import ByGroup, Images, Inputs, NetworkSpec, join
from covey.nn.running_stats import RunningStats
from covey.system.compiler import computed
from covey.types import Frame, Group, Team, TimeStep


class Piece(NamedTuple):
    """A group's own vector, one of its sets, or one of its images."""

    name: str
    group: Group
    slot: slice
    x: Array
    entities: EntitySet | None = None
    filled: Array | bool = True  # which of a set's rows hold an entity


class Preprocessor(eqx.Module):
    """Covers every group, the other teams' too, because central critics read them all.

    What an absent agent's rows hold is replaced by zeros here, so it can't reach any network.
    """

    stats: dict[str, RunningStats]
    team: Team = eqx.field(static=True)
    settings: LearnerSettings = eqx.field(static=True)

    def __init__(self, team: Team, settings: LearnerSettings) -> None:
        self.team, self.settings = team, settings
        spec = team.spec
        if settings.reads_entities:
            check_sets(team, settings.has_trait("mixer", "reads_entities"))
        if settings.nearest:
            check_positions(team)
        sizes = {group.name: self._sets(group).own for group in spec.groups}
        sizes |= {name: each.features for name, (_, each) in self._named_sets.items()}
        sizes |= {image.name: image.held_shape[-1] for image in spec.images}  # by channel
        normalised = sizes if settings.normalise_observations else {}
        self.stats = {name: RunningStats.start(size) for name, size in normalised.items()}
        for group in spec.groups if settings.critic_hears else team.groups:
            if settings.position_slice[1] > spec.vector_size(group):
                raise InputError(
                    f"algo.position_slice ends at {settings.position_slice[1]}, but {group.name} "
                    f"observes only {spec.vector_size(group)} numbers."
                )

    def updated(self, frames: Frame) -> "Preprocessor":
        """Add what the acting agents observed to the running statistics."""
        if not self.stats:
            return self
        stats = {}
        for name, _, slot, x, _, filled in self._pieces(frames.step):
            acting = frames.step.acting[..., slot]
            counted = jnp.expand_dims(acting, range(acting.ndim, x.ndim))
            counted = jnp.broadcast_to(counted, (*x.shape[:-1], 1))
            stats[name] = self.stats[name].updated(x, counted & filled)
        return eqx.tree_at(lambda preprocessor: preprocessor.stats, self, stats)

    def initial_carry(self, copies: int) -> ByGroup:
        """The history starts blank. It has an entry for each group, set and image."""
        spec, earlier = self.team.spec, self.settings.history - 1
        sizes = {g.name: (g.size, self._sets(g).own + self._last_action(g)) for g in spec.groups}
        sizes |= {name: (g.size, s.count * s.size) for name, (g, s) in self._named_sets.items()}
        sizes |= {i.name: (sizes[i.group][0], prod(i.held_shape)) for i in spec.images}
        return {name: jnp.zeros((copies, n, earlier * size)) for name, (n, size) in sizes.items()}

    def observe(self, carry: ByGroup, frames: Frame) -> tuple[ByGroup, ByGroup]:
        """The next carry, and by group [T, B, n, size]: what each agent has observed of late.

        That is its standardised observation and any last action, and then the same of earlier
        steps, if `algo.history` asks for them. Each image has an entry of its own, flat.
        Where sets are read, they come after the rest, as its `Layout` says.
        """
        carry, observed, step = dict(carry), {}, frames.step
        for name, group, slot, x, entities, filled in self._pieces(step):
            fresh = frames.fresh[..., slot]
            if entities:
                x = self._standardised(name, x, x.shape[:-1])
                x = self._sets(group).flagged(
                    step.features[group.name], entities, x, jnp.asarray(filled)
                )
            else:
                x = self._standardised(name, x, fresh.shape)
            if name == group.name and self.settings.see_last_action:
                x = jnp.concatenate([x, as_vector(group.action, frames.previous[name], ~fresh)], -1)
            present = step.present[..., slot, None]
            observed[name] = jnp.where(present, x, 0)
            if self.settings.history > 1:
                waiting = None if step.waiting is None else step.waiting[..., slot, None]
                rows = observed[name], present, fresh[..., None], waiting
                carry[name], observed[name] = jax.lax.scan(_push_history, carry[name], rows)
        for name, (group, _) in self._named_sets.items():
            observed[group.name] = jnp.concatenate([observed[group.name], observed.pop(name)], -1)
        return carry, observed

    def observe_last(self, frames: Frame) -> tuple[ByGroup, Frame]:
        """Return what is observed at the last frame, and that frame. The rest give its history."""
        _, observed = self.observe(self.initial_carry(frames.fresh.shape[1]), frames)
        return jax.tree.map(lambda x: x[-1:], (observed, frames))

    def flat(self, step: TimeStep) -> ByGroup:
        """By the team's groups, each standardised observation, with its images after its vector."""
        parts: dict[str, list[Array]] = {group.name: [] for group in self.team.groups}
        for name, group, slot, x, *_ in self._pieces(step):
            if group.name in parts:
                present = step.present[..., slot]
                x = self._standardised(name, x, present.shape)
                parts[group.name].append(jnp.where(present[..., None], x, 0))
        return {name: jnp.concatenate(each, -1) for name, each in parts.items()}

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
            if self.is_numbered(group):
                parts.append(jnp.eye(group.size))
            rows = parts[0].shape[:-1]
            parts = [jnp.broadcast_to(part, (*rows, part.shape[-1])) for part in parts]
            features[group.name] = jnp.concatenate(parts, -1)
        flags = frames.fresh, visible & self._living(step), step.waiting
        fresh, present, waiting = jax.tree.map(team.take, flags)
        images = Images(pixels, visible) if (pixels := self._pixels(observed)) else None
        return Inputs(features, fresh, present, self._position(step, team), waiting, images)

    def critic_input(
        self, observed: ByGroup, frames: Frame, state_stats: RunningStats
    ) -> CriticInput:
        """What critics and mixers read, as yet without actions."""
        step = frames.step
        if not self.state_size:
            state = self._joined(observed)
        else:
            state = state_stats.standardise_input(step.state) if self.stats else step.state
            state = jnp.where(step.present.any(-1, keepdims=True), state, 0)
        # A critic that had to guess the draw would reward actions that hint at an easy one.
        drawn = [step.drawn] if step.drawn is not None else []
        global_state = computed(jnp.concatenate([state, ~step.present, *drawn], -1))
        vectors = {group.name: observed[group.name] for group in self.team.spec.groups}
        no_actions = {name: x[..., :0] for name, x in vectors.items()}
        flags = frames.fresh, self._living(step), step.waiting
        position = self._position(step, self.everyone) if self.settings.critic_hears else None
        pixels = self._pixels(observed)
        return CriticInput(vectors, no_actions, global_state, *flags, pixels, position)

    def encoder(self, everyones: bool, key: Array) -> Encoder | None:
        """Make an encoder for the team's images, or for everyone's, if there are any."""
        spec, groups = self.team.spec, (self.everyone if everyones else self.team).groups
        if not code_size(spec, *groups):
            return None
        return Encoder(spec, groups, self.settings.history, key)

    @property
    def everyone(self) -> Team:
        return Team(self.team.spec, self.team.spec.roles)

    def layout(self, group: Group) -> Layout:
        sets = self._sets(group)
        return Layout(sets.own, sets.sets, self.settings.history, self._last_action(group))

    @property
    def layouts(self) -> dict[str, Layout]:
        """Each group has a layout if the network reads entities, and otherwise none does."""
        groups = self.team.spec.groups if self.settings.reads_entities else ()
        return {group.name: self.layout(group) for group in groups}

    def encoded_size(self, group: Group) -> int:
        """The size of what an agent has observed, with its images' codes."""
        return self.layout(group).size + code_size(self.team.spec, group)

    @property
    def state_size(self) -> int:
        return self.team.spec.state_size if self.settings.may_use_state else 0

    @property
    def global_state_size(self) -> int:
        spec = self.team.spec
        return (self.state_size or self._joined_size) + len(spec.agents) + spec.draws

    def input_size(self, group: Group) -> int:
        others = self._joined_size if self.settings.see_all else 0
        number = group.size if self.is_numbered(group) else 0
        return self.encoded_size(group) + others + number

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
            graph_residual=s.graph_residual,
            attention_heads=s.attention_heads,
            layer_norm=s.layer_norm,
            layouts=self.layouts,
        )

    def _standardised(self, name: str, x: Array, rows: tuple[int, ...]) -> Array:
        if name in self.stats:
            x = self.stats[name].standardise_input(x)
        elif x.dtype == jnp.uint8:
            x = x / 255
        return x.reshape(*rows, prod(x.shape[len(rows) :]))

    def _last_action(self, group: Group) -> int:
        return group.action.width if self.settings.see_last_action else 0

    def _sets(self, group: Group) -> Sets:
        spec, s = self.team.spec, self.settings
        declared = spec.entities_in(group) if s.reads_sets else ()
        # A graph critic needs the order too, but an entity network follows a row over history.
        needs_order = not (s.reads_entities and s.history > 1)
        return Sets(spec, group, declared, s.nearest, needs_order)

    @property
    def _named_sets(self) -> dict[str, tuple[Group, EntitySet]]:
        groups = self.team.spec.groups
        return {_set_name(g, each): (g, each) for g in groups for each in self._sets(g).sets}

    def _pieces(self, step: TimeStep) -> Iterator[Piece]:
        for group, slot in self.team.spec.slots():
            sets, vector = self._sets(group), step.features[group.name]
            yield Piece(group.name, group, slot, sets.own_vector(vector))
            for each in sets.sets:
                rows, filled = sets.rows(vector, each)
                yield Piece(_set_name(group, each), group, slot, rows, each, filled)
            for image in self.team.spec.images_in(group):
                assert step.images
                yield Piece(image.name, group, slot, step.images[group.name][image.start])

    def _pixels(self, observed: ByGroup) -> dict[str, Array] | None:
        return {image.name: observed[image.name] for image in self.team.spec.images} or None

    def is_numbered(self, group: Group) -> bool:
        s = self.settings
        return s.see_number and s.share_parameters and group.size > 1 and not s.reads_entities

    def _joined(self, observed: ByGroup) -> Array:
        # After a reshape, XLA would divide to find each number's agent.
        each = [x for g in self.team.spec.groups for x in jnp.unstack(observed[g.name], axis=-2)]
        return jnp.concatenate(each, -1)

    @property
    def _joined_size(self) -> int:
        return sum(group.size * self.encoded_size(group) for group in self.team.spec.groups)

    def _living(self, step: TimeStep) -> Array:
        """The agents that are present, less any that are dead but stay in the episode."""
        spec = self.team.spec
        if spec.dead_action is None:
            return step.present
        masks = [step.masks[group.name] for group in spec.groups]
        # Given no mask, an agent may take every action. It isn't dead for that.
        dead = [mask[..., spec.dead_action] & (mask.sum(-1) == 1) for mask in masks]
        return step.present & ~jnp.concatenate(dead, -1)

    def _position(self, step: TimeStep, team: Team) -> Array:
        start, stop = self.settings.position_slice
        if stop:
            position = join(team, {name: x[..., start:stop] for name, x in step.features.items()})
        else:
            position = team.take(step.position[..., : team.spec.position_size], -2)
        return jnp.where(team.take(step.present)[..., None], position, 0)


def _set_name(group: Group, entities: EntitySet) -> str:
    return f"{group.name}#{entities.name}"


def _push_history(earlier: Array, row: tuple) -> tuple[Array, Array]:
    """Put the newest observation before the earlier ones. An agent that waits keeps its history."""
    newest, present, fresh, waiting = row
    earlier = jnp.where(fresh, 0, earlier)
    stack = jnp.concatenate([newest, jnp.where(present, earlier, 0)], -1)
    latest = stack[..., : earlier.shape[-1]]
    return latest if waiting is None else jnp.where(waiting, earlier, latest), stack


def updated_state_stats(stats: RunningStats, frames: Frame) -> RunningStats:
    return stats.updated(frames.step.state, frames.step.acting.any(-1, keepdims=True))
