"""Finds and checks the sets of entities in an environment's observations."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gymnasium import spaces
from pydantic import TypeAdapter, ValidationError

from covey.errors import InputError, unknown
from covey.spaces.observations import leaves_of, without_mask
from covey.spaces.text import from_text
from covey.types import Entities, EnvSpec, Group

_DECLARED = TypeAdapter(dict[str, list[Entities]])


def with_entities(spec: EnvSpec, by_role: Mapping[str, Sequence[Entities]]) -> EnvSpec:
    """For a role that declares none, each Box with two axes is a set, with a row for each thing."""
    for role in by_role.keys() - set(spec.roles):
        raise unknown("role in the entities", role, spec.roles)
    found = []
    for group in spec.groups:
        sets = tuple(by_role.get(group.role) or _tables(group))
        _check(group, sets)
        found += [(agent, sets) for agent in group.agents if sets]
    return replace(spec, entities=tuple(found))


def declared_entities(metadata: Mapping[str, Any], roles: Sequence[str]) -> dict[str, Any]:
    """From a Python environment's metadata: a list for every role, or one for each by name."""
    given = metadata.get("entities", {})
    try:
        return _DECLARED.validate_python(
            given if isinstance(given, Mapping) else dict.fromkeys(roles, given)
        )
    except ValidationError as error:
        fault = error.errors()[0]
        warnings.warn(
            "The environment's metadata['entities'] is left unread. Each entry needs a name, "
            f"start, count and size, but at {list(fault['loc'])}: {fault['msg']}.",
            stacklevel=1,
        )
        return {}


def _tables(group: Group) -> Iterator[Entities]:
    start = 0
    for number, leaf in enumerate(leaves_of(without_mask(from_text(group.observation_space)))):
        if isinstance(leaf, spaces.Box) and len(leaf.shape) == 2 and leaf.shape[1]:
            yield Entities(f"part {number}", start, *leaf.shape)
        start += spaces.flatdim(leaf)


def _check(group: Group, sets: Sequence[Entities]) -> None:
    end, counts = 0, dict[str, int]()
    for each in sorted(sets, key=lambda each: (each.start, each.count)):
        fault, stop = "", each.start + each.count * each.size
        if each.start < end or each.count < 0 or each.size < 1 or stop > group.observation_size:
            fault = (
                f"take the numbers from {each.start} to {stop}, but must lie within its "
                f"{group.observation_size}, and apart from the other entities"
            )
        elif counts.setdefault(each.name, each.count) != each.count:
            fault = f"are {counts[each.name]} in one part and {each.count} in another"
        elif each.first_action is not None and each.aimed_if is None:
            last = each.first_action + each.count
            if each.first_action < 0 or last > group.action.choices:
                fault = (
                    f"are aimed at by the choices from {each.first_action} to {last}, "
                    f"but it has {group.action.choices}"
                )
        if fault:
            raise InputError(f"The entities {each.name!r} of {group.name} {fault}.")
        end = stop
