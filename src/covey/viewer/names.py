"""What the page calls each number of an agent's observation, and each of its actions."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np

from covey.spaces import kinds
from covey.spaces.actions import heads_of
from covey.spaces.kinds import Leaf, Space, flat_size, leaves_of, parts_of
from covey.spaces.layout import role_of
from covey.spaces.observations import without_mask
from covey.spaces.text import from_text
from covey.types import ActionSpec, EnvSpec, Group

Label = tuple[str, str]  # of a part, and of one number in it


def names_for(spec: EnvSpec, group: Group, agent: str, metadata: Mapping[str, Any]) -> dict:
    """The names in the environment's `metadata`, and otherwise those that its spaces give."""
    action, actions = group.action, from_text(group.action_space)
    observed, size = without_mask(from_text(group.observation_space)), spec.vector_size(group)
    seen = _declared(metadata, "observation_names", agent, observed, size)
    own = _declared(metadata, "action_names", agent, actions, action.width)
    choices = iter(own or _action_names(actions, action))
    return {
        "observation": [x.rpartition(".")[::2] for x in seen] or _labels(spec, group, observed),
        "heads": [list(islice(choices, count)) for count in action.heads],
        "continuous": list(choices),
        "starts": _starts(actions),
    }


def _declared(
    metadata: Mapping[str, Any], key: str, agent: str, space: Space, count: int
) -> list[str]:
    """The `count` names that the environment gives an agent under `key`, or none."""
    names = metadata.get(key)
    if isinstance(names, Mapping):
        by_name = {str(name): each for name, each in names.items()}
        names = by_name.get(agent, by_name.get(role_of(agent)))
    if names is None:
        return []
    if _has_keys(space):  # its parts are sorted, so a list could name the wrong numbers
        fault = "the parts of a Dict go by their keys"
    elif isinstance(names, str) or not isinstance(names, Collection) or len(names) != count:
        fault = f"{role_of(agent)} needs a list of {count}"
    else:
        return list(map(str, names))
    warnings.warn(f"The environment's {key} are left out: {fault}.", stacklevel=1)
    return []


def _has_keys(space: Space) -> bool:
    """Whether any part of it is a Dict of several parts."""
    if isinstance(space, Leaf):
        return False
    is_keyed = isinstance(space, kinds.Dict) and len(space) > 1
    return is_keyed or any(_has_keys(part) for _, part in parts_of(space))


def _starts(space: Space) -> list[int]:
    """The environment's number for the first choice of each discrete head."""
    starts = (
        np.broadcast_to(np.ravel(getattr(leaf, "start", 0)), len(heads_of(leaf)))
        for leaf in leaves_of(space)
    )
    return [int(start) for each in starts for start in each]


def _labels(spec: EnvSpec, group: Group, space: Space) -> list[Label]:
    """A Dict's or a Tuple's parts go by their keys, and entities by their sets' names."""
    labels: list[Label] = []
    for path, leaf in _paths(space):
        is_lone = path and flat_size(leaf) == 1
        labels += [("", path)] if is_lone else [(path, index) for index in _indices(leaf)]
    for each in spec.entities_in(group) if isinstance(space, Leaf) else ():
        for i, (thing, number) in enumerate(product(range(each.count), range(each.size))):
            labels[each.start + i] = f"{each.name} {thing}", str(number)
    for image in reversed(spec.images_in(group)):
        del labels[image.start : image.start + prod(image.shape)]
    return labels


def _action_names(space: Space, action: ActionSpec) -> list[str]:
    """The choices of each discrete head, and then the continuous numbers."""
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
