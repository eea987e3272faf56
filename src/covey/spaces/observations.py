"""Observations of any supported space, as a float32 vector and any images.

`outer` is the shape of any leading axes: a batched simulator's values have its copies first.
"""

from collections.abc import Container, Iterator
from math import prod
from typing import Any

import numpy as np

from covey.spaces import kinds
from covey.spaces.kinds import Leaf, Space, flat_size, leaves_of, parts_of
from covey.spaces.text import from_text

MASK_KEY = "action_mask"
MASK_KEYS = (MASK_KEY, "action_masks", "avail_actions", "available_actions")
Shape = tuple[int, ...]


def without_mask(space: Space) -> Space:
    """The part of an observation space that networks see."""
    if isinstance(space, kinds.Dict):
        return kinds.Dict(item for item in space.items() if not _is_hidden(*item))
    return space


def _is_hidden(key: Any, part: Space) -> bool:
    """Whether a part is a mask to hide from networks: `action_mask`, or one that may hold -inf.

    Masks under the other names stay visible, since stored policies read them.
    """
    additive = isinstance(part, kinds.Box) and (part.high <= 0).all()
    return key == MASK_KEY or (key in MASK_KEYS and bool(additive))


def flatten(space: Space, value: Any, dtype: type = np.float32, outer: Shape = ()) -> np.ndarray:
    """Flatten a value to a vector. Discrete values become one-hot, and Dict parts go by name."""
    match space:
        case kinds.Box() | kinds.MultiBinary():
            found: np.ndarray = np.asarray(value, dtype)
            size = prod(space.shape)
            if found.size != prod(outer) * size or (outer and found.shape[:1] != outer):
                raise _wrong_shape(value, space, outer)
            return found.reshape(*outer, size)
        case kinds.Discrete():
            return _one_hot(space, value, np.array([space.n]), space.start, outer)
        case kinds.MultiDiscrete():
            return _one_hot(space, value, space.nvec.ravel(), space.start.ravel(), outer)
    parts = [flatten(part, value[key], dtype, outer) for key, part in parts_of(space)]
    return np.concatenate(parts, -1) if parts else np.zeros((*outer, 0), np.float32)


def split(
    space: Space, value: Any, images: Container[int], dtype: type = np.float32, outer: Shape = ()
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Flatten a value, but return the parts whose flat start is in `images` separately."""
    vector, apart, start = [np.zeros((*outer, 0), np.float32)], {}, 0
    for leaf, part in leaves_with_values(space, value):
        size, shape = flat_size(leaf), (*outer, *leaf.shape)
        if start in images and size:
            is_flat = np.ndim(part) <= len(outer) + 1
            if np.size(part) != prod(shape) or not (is_flat or _fits(np.shape(part), shape)):
                raise _wrong_shape(part, leaf, outer)
            apart[start] = np.reshape(np.asarray(part), shape)
        else:
            vector.append(flatten(leaf, part, dtype, outer))
        start += size
    return np.concatenate(vector, -1), apart


def within(space: Space, value: Any) -> bool:
    """Whether a value's numbers are within the space's bounds, whatever their dtype."""
    pairs = leaves_with_values(without_mask(space), value)
    boxes = [(leaf, np.ravel(np.asarray(x))) for leaf, x in pairs if isinstance(leaf, kinds.Box)]
    return all(((box.low.ravel() <= x) & (x <= box.high.ravel())).all() for box, x in boxes)


def leaves_with_values(space: Space, value: Any) -> list[tuple[Leaf, Any]]:
    if not isinstance(space, kinds.Dict | kinds.Tuple):
        return [(space, value)]
    return [pair for key, part in parts_of(space) for pair in leaves_with_values(part, value[key])]


def flat_layout(space_text: str) -> Iterator[tuple[int, Leaf]]:
    """Each leaf of a stored observation space, with its start in the flat observation."""
    start = 0
    for leaf in leaves_of(without_mask(from_text(space_text))):
        yield start, leaf
        start += flat_size(leaf)


def _fits(given: Shape, wanted: Shape) -> bool:
    return [side for side in given if side > 1] == [side for side in wanted if side > 1]


def _wrong_shape(value: Any, leaf: Leaf, outer: Shape) -> ValueError:
    each = f" for each of {outer[0]} copies" if outer else ""
    return ValueError(f"it has shape {np.shape(value)}, but its space has shape {leaf.shape}{each}")


def _one_hot(space: Leaf, value: Any, counts: np.ndarray, start: Any, outer: Shape) -> np.ndarray:
    # Gymnasium's own flatten would wrap a value below the start round to another one, silently.
    index = np.asarray(value, np.int64).reshape(*outer, -1) - start
    if index.shape[-1] != counts.size or (index < 0).any() or (index >= counts).any():
        raise ValueError(f"{value!r} is outside {space}")
    flat = np.zeros((*outer, counts.sum()), np.float32)
    rows = (np.arange(outer[0])[:, None],) if outer else ()
    flat[(*rows, counts.cumsum() - counts + index)] = 1
    return flat
