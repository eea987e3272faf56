"""Converts actions between a space and an `ActionSpec`."""

from collections.abc import Mapping
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from covey.errors import InputError, brief
from covey.spaces import kinds
from covey.spaces.kinds import leaves_of, parts_of
from covey.types import ActionSpec

HUGE_BOUND, ROUNDING = 1e12, 1e-6


def action_spec(space: kinds.Space) -> ActionSpec:
    boxes = [leaf for leaf in leaves_of(space) if isinstance(leaf, kinds.Box)]
    for box in boxes:
        if _has_huge_bounds(box):
            raise InputError(
                f"The action space {brief(box)} is unbounded, or as good as. Give it finite "
                "bounds: the range in which actions make sense."
            )
    return ActionSpec(
        heads=tuple(head for leaf in leaves_of(space) for head in heads_of(leaf)),
        low=tuple(float(bound) for box in boxes for bound in box.low.flat),
        high=tuple(float(bound) for box in boxes for bound in box.high.flat),
    )


def _has_huge_bounds(box: kinds.Box) -> bool:
    """Whether a bound is infinite, or only stands for that, as a dtype's largest number does."""
    bounds = abs(np.concatenate([box.low.ravel(), box.high.ravel()], dtype=float))
    return bool(((bounds >= HUGE_BOUND) | np.isin(bounds, [2**31 - 1, 2**31, 2**32 - 1])).any())


def heads_of(leaf: kinds.Space | None) -> list[int]:
    """The number of choices in each of a leaf's discrete heads."""
    match leaf:
        case kinds.Discrete():
            return [leaf.n]
        case kinds.MultiDiscrete():
            return leaf.nvec.ravel().tolist()
        case kinds.MultiBinary():
            return [2] * prod(leaf.shape)
    return []


class ActionCodec:
    """Translates one agent's actions. The continuous part is in the environment's own units.

    A built-in environment may give learners a finer view of a space than `action_spec` would: a
    Discrete cut into heads, the first varying fastest, or a Box whose tail holds one-hot heads.
    """

    def __init__(self, space: kinds.Space, spec: ActionSpec) -> None:
        self.space, self.spec = space, spec
        self._factored = isinstance(space, kinds.Discrete) and len(spec.heads) > 1
        self._one_hot_tail = isinstance(space, kinds.Box) and bool(spec.heads)

    def to_space(self, discrete: np.ndarray, continuous: np.ndarray) -> Any:
        """Build a new value of the space from an action's parts. Any axis of copies is kept."""
        heads = self.spec.heads
        if self._factored:
            discrete = np.ravel_multi_index(tuple(discrete.T), heads, order="F")[..., None]
        elif self._one_hot_tail:
            tail = [np.arange(n) == discrete[..., i, None] for i, n in enumerate(heads)]
            continuous = np.concatenate([continuous, *tail], -1)
        return _assemble(self.space, {"discrete": discrete, "continuous": continuous})

    def choices_in_space(self, choices: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """If the heads make up one Discrete, `combine` their numbers into one for each action."""
        if not self._factored:
            return choices
        return reduce(combine.outer, self.spec.by_head(choices)).ravel(order="F")

    @property
    def flat_size(self) -> int:
        return sum(prod(leaf.shape) for leaf in leaves_of(self.space))

    def flattened(self, value: Any) -> np.ndarray:
        """A value's numbers, with its parts end to end."""
        parts = [np.reshape(x, prod(leaf.shape)) for leaf, x in pair_leaves(self.space, value)]
        return np.concatenate(parts, dtype=float)

    def from_space(self, value: Any, clip: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Split a value into an action's parts. Beyond a Box, it is clipped or else refused."""
        discrete: list[Any] = []
        continuous: list[Any] = []
        for leaf, part in pair_leaves(self.space, value):
            own, outside = _read_leaf(leaf, np.reshape(part, prod(leaf.shape)))
            if outside.any() and not (clip and isinstance(leaf, kinds.Box)):
                raise ValueError(f"{part!r} is outside {leaf}")
            (continuous if isinstance(leaf, kinds.Box) else discrete).extend(own)
        return self._parts(np.array(discrete, int), np.array(continuous))

    def from_flat(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Split rows of `flattened` values into actions' parts, and flag any outside the space."""
        discrete, continuous, wrong = [rows[:, :0]], [rows[:, :0]], np.zeros(len(rows), bool)
        for leaf in leaves_of(self.space):
            given, rows = np.split(rows, [prod(leaf.shape)], 1)
            own, outside = _read_leaf(leaf, given)
            (continuous if isinstance(leaf, kinds.Box) else discrete).append(own)
            wrong |= outside.any(1)
        return *self._parts(np.hstack(discrete).astype(int), np.hstack(continuous)), wrong

    def _parts(self, discrete: np.ndarray, continuous: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._factored:
            discrete = np.stack(np.unravel_index(discrete[..., 0], self.spec.heads, order="F"), -1)
        elif self._one_hot_tail:
            continuous, tail = np.split(continuous, [self.spec.continuous], -1)
            discrete = np.stack([head.argmax(-1) for head in self.spec.by_head(tail)], -1)
        return discrete.astype(np.int32), continuous.astype(np.float32)


def _read_leaf(leaf: kinds.Leaf, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a Box's clipped numbers or a choice's indices, and which were outside the leaf."""
    if isinstance(leaf, kinds.Box):
        clipped = flat.clip(leaf.low.ravel(), leaf.high.ravel())
        slack = ROUNDING * (1 + abs(clipped) + np.ravel(leaf.high.astype(float) - leaf.low))
        return clipped, ~(abs(clipped - flat) <= slack)
    index = flat - np.ravel(getattr(leaf, "start", 0))
    outside = (index % 1 != 0) | (index < 0) | (index >= heads_of(leaf))
    return np.where(outside, 0, index), outside


def _assemble(space: kinds.Space, unused: dict[str, np.ndarray]) -> Any:
    """Each leaf takes its numbers from the front of the discrete or continuous ones in `unused`."""
    if isinstance(space, kinds.Dict):
        return {key: _assemble(part, unused) for key, part in space.items()}
    if isinstance(space, kinds.Tuple):
        return tuple(_assemble(part, unused) for part in space)
    which, size = "continuous" if isinstance(space, kinds.Box) else "discrete", prod(space.shape)
    values, unused[which] = unused[which][..., :size], unused[which][..., size:]
    values = values.reshape(values.shape[:-1] + space.shape)
    if isinstance(space, kinds.Discrete):
        return values.astype(np.int64) + space.start if values.ndim else int(values) + space.start
    if isinstance(space, kinds.Box):
        values = values if space.dtype.kind == "f" else values.round()
        return np.array(values.clip(space.low, space.high), space.dtype)
    return np.array(values + getattr(space, "start", 0), space.dtype)


def pair_leaves(space: kinds.Space, value: Any) -> list[tuple[kinds.Leaf, Any]]:
    """Pair each leaf of a space with its part of `value`, or with None if that is missing."""
    if not isinstance(space, kinds.Dict | kinds.Tuple):
        return [(space, value)]
    if isinstance(value, Mapping):
        return [p for key, part in parts_of(space) for p in pair_leaves(part, value.get(key))]
    values = [None] * len(space) if value is None else value
    return [p for key, part in parts_of(space) for p in pair_leaves(part, values[key])]
