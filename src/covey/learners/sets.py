"""Cuts a group's observations into its own vector and its sets of entities."""

from dataclasses import replace
from itertools import pairwise
from math import prod

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.errors import InputError
from covey.learners.nearest import Located, locate
from covey.nn.layers import rows_of
from covey.nn.layout import EntitySet
from covey.spaces.entities import have_positions
from covey.types import Entities, EnvSpec, Group, Team


class Sets:
    """A group's declared entities, placed in its vector, which leaves images out.

    With `nearest`, a set that has positions is cut to so many, and gains distances. One that
    needs no cutting is sorted only if the network `needs_order`.
    """

    def __init__(
        self,
        spec: EnvSpec,
        group: Group,
        declared: tuple[Entities, ...],
        nearest: int = 0,
        needs_order: bool = True,
    ) -> None:
        self._needs_order = needs_order
        images = {image.start: prod(image.shape) for image in spec.images_in(group)}

        def placed(index: int) -> int:
            return index - sum(size for start, size in images.items() if start < index)

        parts = (
            replace(x, start=placed(x.start), origin=x.origin and placed(x.origin))
            for x in declared
            if x.start not in images
        )
        self._parts = sorted(parts, key=lambda x: (x.start, x.count))
        self._located = {x.name: x for x in self._parts if x.position_size and x.count and nearest}
        self._gates = {x.name: placed(x.aimed_if) for x in self._parts if x.aimed_if is not None}
        self.own = spec.vector_size(group) - sum(x.count * x.size for x in self._parts)
        names = dict.fromkeys(x.name for x in self._parts)
        self.sets = tuple(self._entity_set(name, group, nearest) for name in names)

    def _entity_set(self, name: str, group: Group, nearest: int) -> EntitySet:
        """The parts that have one name describe the same entities, so they make one set."""
        parts = [x for x in self._parts if x.name == name]
        first = next((x.first_action for x in parts if x.first_action is not None), None)
        gated = name in self._gates
        if gated and parts[0].count + 1 != group.size:  # its roles were split
            first, gated = None, False
        count, features = parts[0].count, sum(x.size for x in parts)
        if name in self._located:
            features += len(self._located)
            count = count if first is not None else min(count, nearest)
        return EntitySet(name, count, features, first, gated)

    def own_vector(self, x: Array) -> Array:
        """Keep the numbers that belong to no set."""
        ends = [edge for p in self._parts for edge in (p.start, p.start + p.count * p.size)]
        if not ends:
            return x
        gaps = list(pairwise([0, *ends, x.shape[-1]]))[::2]
        return jnp.concatenate([x[..., start:stop] for start, stop in gaps], -1)

    def rows(self, x: Array, each: EntitySet) -> tuple[Array, Array]:
        """The set's rows [..., count, features], and whether each is present [..., count, 1]."""
        if each.name not in self._located:
            rows = self._declared_rows(x, each.name)
            return rows, (rows != 0).any(-1, keepdims=True)
        near = {s.name: self._nearest(rows_of(x), s) for s in self.sets if s.name in self._located}
        own, shape = near.pop(each.name), (*x.shape[:-1], each.count, -1)
        return own.with_distances(near.values()).reshape(shape), own.present.reshape(shape)

    def _nearest(self, x: Array, each: EntitySet) -> Located:
        """Entities that actions are aimed at keep their order."""
        found = locate(self._declared_rows(x, each.name), self._located[each.name], x)
        is_cut = each.count < self._located[each.name].count
        is_sorted = is_cut or (self._needs_order and each.first_action is None)
        return found.nearest(each.count) if is_sorted else found

    def _declared_rows(self, x: Array, name: str) -> Array:
        tables = [
            x[..., p.start : p.start + p.count * p.size].reshape(*x.shape[:-1], p.count, p.size)
            for p in self._parts
            if p.name == name
        ]
        return jnp.concatenate(tables, -1)

    def flagged(self, x: Array, each: EntitySet, standardised: Array, present: Array) -> Array:
        """Add the flags that `EntitySet` lists to each row, and flatten. `x` is the raw vector."""
        parts = [jnp.where(present, standardised, 0), present]
        if each.gated:
            # An agent's set of team-mates leaves itself out, but its choices don't.
            agents = np.arange(each.count + 1, dtype=np.float32)
            mates = np.array([np.delete(agents, agent) for agent in range(len(agents))])
            gate = x[..., self._gates[each.name], None, None] != 0
            parts.append(jnp.where(gate, 1 + each.choices.start + mates[..., None], 0))
        return jnp.concatenate(parts, -1).reshape(*x.shape[:-1], each.count * each.size)


def check_sets(team: Team, for_mixer: bool) -> None:
    spec = team.spec
    if spec.entity_fault:
        raise InputError(spec.entity_fault)
    if not any(Sets(spec, group, spec.entities_in(group)).sets for group in team.groups):
        hint = " If what is read as an image is a set, add algo.encoder=flat."
        raise InputError(
            f"algo.network=entity reads sets, and the observations of {team.name} have none. "
            "Give each set a Box [entities, features] of its own, or declare where they are "
            f"in the environment's metadata['entities'].{hint if spec.images else ''}"
        )
    if for_mixer and spec.images:
        raise InputError("algo.mixer=entity doesn't read images. Use algo.mixer=qmix.")


def check_positions(team: Team) -> None:
    if not have_positions(team.spec):
        raise InputError(
            team.spec.entity_fault
            or "algo.nearest needs entities with positions, and this environment declares none. "
            "Give them a position_size in its metadata['entities'], or set algo.nearest=0."
        )
