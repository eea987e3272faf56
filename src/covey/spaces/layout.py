"""Sorts an environment's agents into groups."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from gymnasium import spaces

from covey.errors import InputError
from covey.spaces.actions import action_spec
from covey.spaces.observations import is_image, leaves_of, without_mask
from covey.spaces.text import from_text, to_text
from covey.types import EnvSpec, Group, Image


def role_of(agent: str) -> str:
    """An agent's name without its trailing number. Agents with only a number share one role."""
    return "agent" if agent.isdigit() else re.sub(r"(?<=.)_\d+$", "", agent)


def make_spec(
    observation_spaces: Mapping[str, spaces.Space],
    action_spaces: Mapping[str, spaces.Space],
    *,
    sides: Sequence[Sequence[str]] = (),
    state_size: int = 0,
    position_size: int = 0,
    max_steps: int = 0,
) -> EnvSpec:
    """Describe an environment by its agents' spaces. Without `sides`, all roles play together."""
    groups = group_agents(observation_spaces, action_spaces, role_of)
    roles = list(dict.fromkeys(group.role for group in groups))
    sides = sides or [roles]
    if sorted(role for side in sides for role in side) != sorted(roles):
        raise InputError(f"The sides must name each of these roles once: {', '.join(roles)}.")
    return EnvSpec(groups, tuple(map(tuple, sides)), state_size, position_size, max_steps)


def group_agents(
    observation_spaces: Mapping[str, spaces.Space],
    action_spaces: Mapping[str, spaces.Space],
    role_for: Callable[[str], str],
) -> tuple[Group, ...]:
    if not observation_spaces:
        raise InputError("The environment has no agents.")
    alike = defaultdict(list)
    for agent, space in observation_spaces.items():
        alike[role_for(agent), to_text(space), to_text(action_spaces[agent])].append(agent)

    groups = []
    seen: Counter[str] = Counter()
    for (role, observation, action), agents in alike.items():
        seen[role] += 1
        name = role if seen[role] == 1 else f"{role}~{seen[role]}"
        size = sum(map(spaces.flatdim, leaves_of(without_mask(from_text(observation)))))
        spec = action_spec(from_text(action))
        if not spec.width:
            raise InputError(f"{agents[0]} has an empty action space. Give it Discrete(1).")
        groups.append(Group(name, role, tuple(agents), size, spec, observation, action))
    return tuple(groups)


def images_of(group: Group) -> Iterator[Image]:
    start = 0
    for leaf in leaves_of(without_mask(from_text(group.observation_space))):
        if is_image(leaf):
            dtype = "uint8" if leaf.dtype == "uint8" else "float32"
            yield Image(group.name, start, leaf.shape or (), dtype)
        start += spaces.flatdim(leaf)


def describe_mismatch(trained: EnvSpec, offered: EnvSpec) -> str | None:
    """Why a policy trained on one environment can't play another, or None if it can."""
    if set(trained.agents) != set(offered.agents):
        return f"it was trained with {_roster(trained)}, but the environment has {_roster(offered)}"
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
                        f"{agent} was trained with the {what} space {from_text(was)}, "
                        f"but the environment's is {from_text(now)}"
                    )
    return None


def _roster(spec: EnvSpec) -> str:
    return f"{len(spec.agents)} agents ({', '.join(spec.agents)})"


def group_rows(spec: EnvSpec) -> list[tuple[str, ...]]:
    """A table of the groups, with its heading."""
    rows: list[tuple[str, ...]] = [("group", "agents", "inputs", "actions")]
    for g in spec.groups:
        rows.append((g.name, str(g.size), str(g.observation_size), str(from_text(g.action_space))))
    return rows
