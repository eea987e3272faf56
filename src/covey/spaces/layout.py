"""Sorts an environment's agents into groups."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from covey.errors import InputError
from covey.spaces import kinds
from covey.spaces.actions import action_spec
from covey.spaces.entities import aimed_sets, with_entities
from covey.spaces.observations import flat_layout
from covey.spaces.text import from_text, to_text
from covey.types import Entities, EnvSpec, Group


def role_of(agent: str) -> str:
    """An agent's name without its trailing number. Agents with only a number share one role."""
    return "agent" if agent.isdigit() else re.sub(r"(?<=.)_\d+$", "", agent)


def make_spec(
    observation_spaces: Mapping[str, Any],
    action_spaces: Mapping[str, Any],
    *,
    sides: Sequence[Sequence[str]] = (),
    state_size: int = 0,
    position_size: int = 0,
    max_steps: int = 0,
    entities: Mapping[str, Sequence[Entities]] | None = None,
) -> EnvSpec:
    """Describe an environment by its agents' Gymnasium spaces.

    Without `sides`, all roles play together. `entities` are the sets in each role's observations,
    for `algo.network=entity`.
    """
    groups = group_agents(observation_spaces, action_spaces, role_of)
    roles = list(dict.fromkeys(group.role for group in groups))
    sides = sides or [roles]
    if sorted(role for side in sides for role in side) != sorted(roles):
        raise InputError(f"The sides must name each of these roles once: {', '.join(roles)}.")
    spec = EnvSpec(groups, tuple(map(tuple, sides)), state_size, position_size, max_steps)
    return with_entities(spec, entities or {})


def group_agents(
    observation_spaces: Mapping[str, Any],
    action_spaces: Mapping[str, Any],
    role_for: Callable[[str], str],
) -> tuple[Group, ...]:
    if not observation_spaces:
        raise InputError("The environment has no agents.")

    @cache
    def describe(observation: str, action: str) -> Group:
        size = sum(kinds.flat_size(leaf) for _, leaf in flat_layout(observation))
        return Group("", "", (), size, action_spec(from_text(action)), observation, action)

    by_agent = {}
    for agent, space in observation_spaces.items():
        observations = kinds.read(space, f"The observation space of {agent}")
        actions = kinds.read(action_spaces[agent], f"The action space of {agent}")
        kind = describe(to_text(observations), to_text(actions))
        if not kind.action.width:
            raise InputError(f"{agent} has an empty action space. Give it Discrete(1).")
        by_agent[agent] = replace(kind, role=role_for(agent))
    return _grouped(by_agent)


def with_roles(spec: EnvSpec, patterns: Mapping[str, str]) -> EnvSpec:
    """Give agents the role whose pattern matches their name. Sides that share a role are merged."""
    if not patterns:
        return spec
    old = {agent: group for group in spec.groups for agent in group.agents}
    roles = {agent: group.role for agent, group in old.items()}
    for role, pattern in reversed(list(patterns.items())):  # so that the first to match wins
        matching = [agent for agent in old if agent == pattern or fnmatchcase(agent, pattern)]
        if not matching:
            raise InputError(f"run.roles.{role}={pattern} matches none of the {_listed(spec)}.")
        if "," in role:
            raise InputError(f"The role {role!r} can't have a comma, since --team lists roles.")
        roles |= dict.fromkeys(matching, role)
    groups = _grouped({agent: replace(group, role=roles[agent]) for agent, group in old.items()})
    sides: list[set[str]] = []
    for side in spec.sides:
        new = {roles[agent] for agent, group in old.items() if group.role in side}
        merged = new.union(*(other for other in sides if other & new))
        sides = [other for other in sides if not other & new] + [merged]
    order = dict.fromkeys(group.role for group in groups)
    images = [replace(i, group=g.name) for g in groups for i in spec.images_in(old[g.agents[0]])]
    in_order = tuple(tuple(role for role in order if role in side) for side in sides)
    return replace(spec, groups=groups, sides=in_order, images=tuple(images))


def _grouped(by_agent: Mapping[str, Group]) -> tuple[Group, ...]:
    """Merge agents whose role and spaces are equal into groups, and name each group."""
    alike = defaultdict(list)
    for agent, group in by_agent.items():
        alike[replace(group, name="", agents=())].append(agent)
    groups = []
    seen: Counter[str] = Counter()
    for kind, agents in alike.items():
        seen[kind.role] += 1
        name = kind.role if seen[kind.role] == 1 else f"{kind.role}~{seen[kind.role]}"
        groups.append(replace(kind, name=name, agents=tuple(agents)))
    return tuple(groups)


def describe_mismatch(trained: EnvSpec, offered: EnvSpec, verb: str = "trained") -> str | None:
    """Why a policy trained on one environment can't play another, or None if it can."""
    if set(trained.agents) != set(offered.agents):
        return f"it was {verb} with {_listed(trained)}, but the environment has {_listed(offered)}"
    groups = {agent: group for group in offered.groups for agent in group.agents}
    for old in trained.groups:
        for agent in old.agents:
            new = groups[agent]
            for what, was, now in [
                ("observation", old.observation_space, new.observation_space),
                ("action", old.action_space, new.action_space),
            ]:
                if was != now:
                    return (
                        f"{agent} was {verb} with the {what} space {from_text(was)}, "
                        f"but the environment's is {from_text(now)}"
                    )
    return None


def differ_only_in_number(trained: EnvSpec, offered: EnvSpec, as_sets: bool) -> bool:
    """Whether two specs differ only in their numbers of agents and, if `as_sets`, of entities."""

    def form(spec: EnvSpec, group: Group) -> tuple:
        """Describe a group, leaving out all that depends on those numbers."""
        sets = spec.entities_in(group)
        if not (as_sets and sets):
            return group.name, group.observation_space, group.action_space
        own = group.observation_size - sum(each.count * each.size for each in sets)
        choices, aims = group.action.choices, []
        for first, each in aimed_sets(sets):
            aims.append((each.name, first - (group.action.choices - choices)))
            choices -= each.count
        sorts = [(each.name, each.size, each.aimed_if is None) for each in sets]
        bounds = len(group.action.heads), group.action.low, group.action.high
        return group.name, own, sorts, aims, choices, bounds

    was, now = ([form(spec, group) for group in spec.groups] for spec in (trained, offered))
    return was == now


def _listed(spec: EnvSpec) -> str:
    return f"{len(spec.agents)} agents ({', '.join(spec.agents)})"


def group_rows(spec: EnvSpec) -> list[tuple[str, ...]]:
    """A table of the groups, with its heading."""
    rows: list[tuple[str, ...]] = [("group", "agents", "inputs", "actions")]
    for g in spec.groups:
        rows.append((g.name, str(g.size), str(g.observation_size), str(from_text(g.action_space))))
    return rows
