"""Finds and checks the sets of entities in an environment's observations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from covey.errors import InputError, unknown
from covey.spaces import kinds
from covey.spaces.observations import flat_layout
from covey.types import Entities, EnvSpec, Group

BOX = "part "  # how the names of sets that nobody declared begin


def with_entities(spec: EnvSpec, by_role: Mapping[str, Sequence[Entities]]) -> EnvSpec:
    """Add each role's entities to a spec. By default, each 2-D Box is a set with a row for each."""
    for role in by_role.keys() - set(spec.roles):
        raise unknown("role in the entities", role, spec.roles)
    found = []
    for group in spec.groups:
        sets = tuple(by_role.get(group.role) or _sets_from_boxes(group))
        _check(group, sets)
        found += [(agent, sets) for agent in group.agents if sets]
    return replace(spec, entities=tuple(found))


def fewest_declared(spec: EnvSpec) -> int:
    """The fewest entities that any agent sees. A 2-D Box doesn't count, since it may be a board."""
    counts = ({x.name: x.count for x in spec.entities_in(group)} for group in spec.groups)
    return min(sum(n for name, n in each.items() if not name.startswith(BOX)) for each in counts)


def have_positions(spec: EnvSpec) -> bool:
    return any(each.position_size for _, sets in spec.entities for each in sets)


def _sets_from_boxes(group: Group) -> Iterator[Entities]:
    for number, (start, leaf) in enumerate(flat_layout(group.observation_space)):
        if isinstance(leaf, kinds.Box) and len(leaf.shape) == 2 and leaf.shape[1]:
            yield Entities(f"{BOX}{number}", start, *leaf.shape)


def _check(group: Group, sets: Sequence[Entities]) -> None:
    def refuse(each: Entities, fault: str) -> InputError:
        return InputError(f"The entities {each.name!r} of {group.name} {fault}.")

    end, counts, size = 0, dict[str, int](), group.observation_size
    for each in sorted(sets, key=lambda each: (each.start, each.count)):
        stop = each.start + each.count * each.size
        if each.start < end or each.count < 0 or each.size < 1 or stop > size:
            raise refuse(
                each,
                f"take the numbers from {each.start} to {stop}, but must lie within its {size}, "
                "and apart from the other entities",
            )
        if counts.setdefault(each.name, each.count) != each.count:
            raise refuse(each, f"are {counts[each.name]} in one part and {each.count} in another")
        if each.aimed_if is not None and (
            each.first_action is None or each.aimed_if not in range(size)
        ):
            raise refuse(each, f"need a first_action, and an aimed_if below {size}")
        if each.position_size not in range(each.size + 1) or len(each.blank) not in (0, each.size):
            raise refuse(
                each, f"have {each.size} numbers each, to hold a position and fill a blank"
            )
        if each.origin is not None and each.origin not in range(size - each.position_size + 1):
            raise refuse(each, f"need an origin whose position lies within its {size} numbers")
        if each.position_size and any(x.name == each.name and x.start < each.start for x in sets):
            raise refuse(each, "must have their positions in their first part")
        if any(0 < x.position_size < each.position_size for x in sets):
            raise refuse(each, "must have positions of the same size as the other entities'")
        end = stop
    end = 0
    for first, each in aimed_sets(sets):
        if first < end or first + each.count > group.action.choices:
            raise refuse(
                each,
                f"are aimed at by the choices from {first} to {first + each.count}, but those must "
                f"lie within its {group.action.choices}, and apart from the other entities'",
            )
        end = first + each.count


def aimed_sets(sets: Sequence[Entities]) -> list[tuple[int, Entities]]:
    """The sets whose entities each have an action, once each, sorted by their first action."""
    found = {
        (each.first_action, each.name): each
        for each in sets
        if each.first_action is not None and each.aimed_if is None
    }
    return [(first, each) for (first, _), each in sorted(found.items())]
