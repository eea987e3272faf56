"""Converts actions between a Gymnasium space and an `ActionSpec`."""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import islice
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.errors import InputError, brief
from covey.spaces.observations import leaves_of, parts_of
from covey.types import ActionSpec

HUGE_BOUND = 1e12


def action_spec(space: spaces.Space) -> ActionSpec:
    boxes = [leaf for leaf in leaves_of(space) if isinstance(leaf, spaces.Box)]
    for box in boxes:
        if not box.is_bounded() or _has_huge_bounds(box):
            raise InputError(
                f"The action space {brief(box)} is unbounded, or as good as. Give it finite "
                "bounds: the range in which actions make sense."
            )
    return ActionSpec(
        heads=tuple(head for leaf in leaves_of(space) for head in heads_of(leaf)),
        low=tuple(float(bound) for box in boxes for bound in box.low.flat),
        high=tuple(float(bound) for box in boxes for bound in box.high.flat),
    )


def _has_huge_bounds(box: spaces.Box) -> bool:
    """Whether a bound only stands for infinity, as a dtype's largest number does."""
    bounds = abs(np.concatenate([box.low.ravel(), box.high.ravel()], dtype=float))
    return bool(((bounds >= HUGE_BOUND) | np.isin(bounds, [2**31 - 1, 2**31, 2**32 - 1])).any())


def heads_of(leaf: spaces.Space | None) -> list[int]:
    match leaf:
        case spaces.Discrete():
            return [int(leaf.n)]
        case spaces.MultiDiscrete():
            return leaf.nvec.ravel().tolist()
        case spaces.MultiBinary():
            return [2] * prod(leaf.shape)
    return []


class ActionCodec:
    """Translates one agent's actions. The continuous part is in the environment's own units.

    A built-in environment may give learners a finer view of a space than `action_spec` would: a
    Discrete cut into heads, the first varying fastest, or a Box whose tail holds one-hot heads.
    """

    def __init__(self, space: spaces.Space, spec: ActionSpec) -> None:
        self.space, self.spec = space, spec
        self._factored = isinstance(space, spaces.Discrete) and len(spec.heads) > 1
        self._one_hot_tail = isinstance(space, spaces.Box) and bool(spec.heads)

    def to_space(self, discrete: np.ndarray, continuous: np.ndarray) -> Any:
        """Build a new value of the space from an action's discrete and continuous parts."""
        if self._factored:
            discrete = np.array([np.ravel_multi_index(tuple(discrete), self.spec.heads, order="F")])
        elif self._one_hot_tail:
            tail = [np.arange(n) == i for n, i in zip(self.spec.heads, discrete, strict=True)]
            continuous = np.concatenate([continuous, *tail])
        return _assemble(self.space, iter(discrete.tolist()), iter(continuous.tolist()))

    def probabilities_in_space(self, choices: np.ndarray) -> np.ndarray:
        """Turn the heads' probabilities into joint ones, if the heads make up one Discrete."""
        if not self._factored:
            return choices
        return reduce(np.multiply.outer, self.spec.by_head(choices)).ravel(order="F")

    def from_space(self, value: Any) -> tuple[np.ndarray, np.ndarray]:
        discrete: list[Any] = []
        continuous: list[Any] = []
        for leaf, part in pair_leaves(self.space, value):
            flat = np.reshape(part, prod(leaf.shape or ()))
            if isinstance(leaf, spaces.Box):
                continuous.extend(flat.clip(leaf.low.ravel(), leaf.high.ravel()))
            else:
                index = flat - np.ravel(getattr(leaf, "start", 0))
                if ((index % 1 != 0) | (index < 0) | (index >= heads_of(leaf))).any():
                    raise ValueError(f"{part!r} is outside {leaf}")
                discrete.extend(index.astype(int))
        if self._factored:
            discrete = list(np.unravel_index(discrete[0], self.spec.heads, order="F"))
        elif self._one_hot_tail:
            tail = np.array(continuous[self.spec.continuous :])
            discrete = [head.argmax() for head in self.spec.by_head(tail)]
            continuous = continuous[: self.spec.continuous]
        return np.array(discrete, np.int32), np.array(continuous, np.float32)


def _assemble(space: spaces.Space, discrete: Iterator[int], continuous: Iterator[float]) -> Any:
    match space:
        case spaces.Discrete():
            return int(space.start) + next(discrete)
        case spaces.Dict():
            return {key: _assemble(part, discrete, continuous) for key, part in space.items()}
        case spaces.Tuple():
            return tuple(_assemble(part, discrete, continuous) for part in space.spaces)
    shape = space.shape or ()
    if isinstance(space, spaces.Box):
        values = np.reshape(list(islice(continuous, prod(shape))), shape)
        if not np.issubdtype(space.low.dtype, np.floating):
            values = values.round()
        return np.asarray(values.clip(space.low, space.high), space.dtype)
    values = np.reshape(list(islice(discrete, prod(shape))), shape)
    return np.asarray(values + getattr(space, "start", 0), space.dtype)


def pair_leaves(space: spaces.Space, value: Any) -> list[tuple[spaces.Space, Any]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(space, value)]
    if isinstance(value, Mapping):
        return [p for key, part in parts_of(space) for p in pair_leaves(part, value.get(key))]
    values = [None] * len(space) if value is None else value
    return [p for key, part in parts_of(space) for p in pair_leaves(part, values[key])]
