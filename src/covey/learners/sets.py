"""Cuts a group's observations into its own vector and its sets of entities."""

from dataclasses import replace
from itertools import pairwise
from math import prod

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.errors import InputError
from covey.nn.layout import EntitySet
from covey.types import Entities, EnvSpec, Group, Team


class Sets:
    """A group's declared entities, placed in its vector, which leaves images out."""

    def __init__(self, spec: EnvSpec, group: Group, declared: tuple[Entities, ...]) -> None:
        images = {image.start: prod(image.shape) for image in spec.images_in(group)}

        def placed(index: int) -> int:
            return index - sum(size for start, size in images.items() if start < index)

        self._parts = sorted(
            (replace(x, start=placed(x.start)) for x in declared if x.start not in images),
            key=lambda x: (x.start, x.count),
        )
        self._gates = {x.name: placed(x.aimed_if) for x in self._parts if x.aimed_if is not None}
        self.own = spec.vector_size(group) - sum(x.count * x.size for x in self._parts)
        names = dict.fromkeys(x.name for x in self._parts)
        self.sets = tuple(self._joined(name, group) for name in names)

    def _joined(self, name: str, group: Group) -> EntitySet:
        parts = [x for x in self._parts if x.name == name]
        first = next((x.first_action for x in parts if x.first_action is not None), None)
        gated = name in self._gates
        if gated and parts[0].count + 1 != group.size:  # its roles were split
            first, gated = None, False
        return EntitySet(name, parts[0].count, sum(x.size for x in parts), first, gated)

    def own_vector(self, x: Array) -> Array:
        ends = [edge for p in self._parts for edge in (p.start, p.start + p.count * p.size)]
        if not ends:
            return x
        gaps = list(pairwise([0, *ends, x.shape[-1]]))[::2]
        return jnp.concatenate([x[..., start:stop] for start, stop in gaps], -1)

    def rows(self, x: Array, each: EntitySet) -> Array:
        """[..., count, features]"""
        tables = [
            x[..., p.start : p.start + p.count * p.size].reshape(*x.shape[:-1], p.count, p.size)
            for p in self._parts
            if p.name == each.name
        ]
        return jnp.concatenate(tables, -1)

    def flagged(self, x: Array, each: EntitySet, standardised: Array) -> Array:
        """The set's rows as a network takes them, flat. `x` is the raw vector."""
        present = is_present(self.rows(x, each))
        parts = [jnp.where(present, standardised, 0), present]
        if each.gated:
            # An agent's set of team-mates leaves itself out, but its choices don't.
            agents = np.arange(each.count + 1, dtype=np.float32)
            mates = np.array([np.delete(agents, agent) for agent in range(len(agents))])
            gate = x[..., self._gates[each.name], None, None] != 0
            parts.append(jnp.where(gate, 1 + each.choices.start + mates[..., None], 0))
        return jnp.concatenate(parts, -1).reshape(*x.shape[:-1], each.count * each.size)


def is_present(rows: Array) -> Array:
    return (rows != 0).any(-1, keepdims=True)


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
