"""What the page calls each number of an agent's observation, and each of its actions."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, product
from math import prod
from typing import Any

from covey.spaces import kinds
from covey.spaces.kinds import Leaf, Space, flat_size, leaves_of, parts_of
from covey.spaces.observations import without_mask
from covey.spaces.text import from_text
from covey.types import EnvSpec, Group

Label = tuple[str, str]  # of a part, and of one number in it


def names_for(spec: EnvSpec, group: Group, agent: str, metadata: Mapping[str, Any]) -> dict:
    """The names in the environment's `metadata`, and otherwise those that its spaces give."""
    action = group.action
    seen = _declared(metadata, "observation_names", group, agent, spec.vector_size(group))
    actions = iter(
        _declared(metadata, "action_names", group, agent, action.width) or _action_names(group)
    )
    return {
        "observation": [name.rpartition(".")[::2] for name in seen] or _labels(spec, group),
        "heads": [list(islice(actions, choices)) for choices in action.heads],
        "continuous": list(actions),
    }


def _declared(
    metadata: Mapping[str, Any], key: str, group: Group, agent: str, count: int
) -> list[str]:
    names = metadata.get(key)
    if isinstance(names, Mapping):
        names = names.get(agent, names.get(group.role))
    if names is None:
        return []
    if isinstance(names, str) or not isinstance(names, Sequence) or len(names) != count:
        warnings.warn(
            f"The environment's {key} are left out: {group.role} needs a list of {count}.",
            stacklevel=1,
        )
        return []
    return list(map(str, names))


def _labels(spec: EnvSpec, group: Group) -> list[Label]:
    """A Dict's or a Tuple's parts go by their keys, and entities by their sets' names."""
    space, labels = without_mask(from_text(group.observation_space)), list[Label]()
    for path, leaf in _paths(space):
        is_lone = path and flat_size(leaf) == 1
        labels += [("", path)] if is_lone else [(path, index) for index in _indices(leaf)]
    for each in spec.entities_in(group) if isinstance(space, Leaf) else ():
        for i, (thing, number) in enumerate(product(range(each.count), range(each.size))):
            labels[each.start + i] = f"{each.name} {thing}", str(number)
    for image in reversed(spec.images_in(group)):
        del labels[image.start : image.start + prod(image.shape)]
    return labels


def _action_names(group: Group) -> list[str]:
    """The choices of each discrete head, and then the continuous numbers."""
    space, action = from_text(group.action_space), group.action
    if sum(map(_width, leaves_of(space))) != action.width:  # a built-in has cut it otherwise
        return [""] * action.choices + [str(i) for i in range(action.continuous)]
    discrete: list[str] = []
    continuous: list[str] = []
    for path, leaf in _paths(space):
        names = continuous if isinstance(leaf, kinds.Box) else discrete
        indices = [x.removeprefix("= ") for x in _indices(leaf, one_hot_bits=True)]
        names += [f"{path or 'action'} {index}" for index in indices]
    return discrete + continuous


def _width(leaf: Leaf) -> int:
    return len(_indices(leaf, one_hot_bits=True))


def _paths(space: Space, path: str = "") -> Iterator[tuple[str, Leaf]]:
    if isinstance(space, Leaf):
        yield path, space
        return
    for key, part in parts_of(space):
        yield from _paths(part, f"{path}.{key}" if path else str(key))


def _indices(leaf: Leaf, one_hot_bits: bool = False) -> list[str]:
    """A label for each number of the flat leaf, whose discrete values are one-hot."""
    if isinstance(leaf, kinds.Discrete):
        return [f"= {leaf.start + i}" for i in range(leaf.n)]
    places = [str(list(place)) for place in product(*map(range, leaf.shape))]
    if isinstance(leaf, kinds.MultiDiscrete):
        each = zip(places, leaf.start.flat, leaf.nvec.flat, strict=True)
        return [f"{place} = {start + i}" for place, start, n in each for i in range(n)]
    if isinstance(leaf, kinds.MultiBinary) and one_hot_bits:
        return [f"{place} = {bit}" for place in places for bit in (0, 1)]
    return places
