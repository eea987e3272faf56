"""Observations of any supported space, as a float32 vector and any images."""

from collections.abc import Container, Iterator, Mapping
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.spaces.text import from_text

MASK_KEY = "action_mask"
MASK_KEYS = (MASK_KEY, "action_masks", "avail_actions", "available_actions")


def without_mask(space: spaces.Space) -> spaces.Space:
    """The part of an observation space that networks see."""
    if isinstance(space, spaces.Dict) and any(_is_hidden(*item) for item in space.items()):
        return spaces.Dict([item for item in space.items() if not _is_hidden(*item)])
    return space


def _is_hidden(key: Any, part: spaces.Space) -> bool:
    """Whether a part is a mask to hide from networks: `action_mask`, or one that may hold -inf.

    Masks under the other names stay visible, since stored policies read them.
    """
    additive = isinstance(part, spaces.Box) and (part.high <= 0).all()
    return key == MASK_KEY or (key in MASK_KEYS and bool(additive))


def flatten(space: spaces.Space, value: Any, dtype: type = np.float32) -> np.ndarray:
    """Flatten a value to a vector. Discrete values become one-hot, and Dict parts go by name."""
    match space:
        case spaces.Box():
            pass  # the commonest, and each test of a space's class is slow
        case spaces.Dict() | spaces.Tuple():
            parts = [flatten(part, value[key], dtype) for key, part in parts_of(space)]
            return np.concatenate(parts) if parts else np.zeros(0, np.float32)
        case spaces.Discrete():
            return _one_hot(space, value, np.array([space.n]), space.start)
        case spaces.MultiDiscrete():
            return _one_hot(space, value, space.nvec.ravel(), space.start.ravel())
    flat: np.ndarray = np.asarray(value, dtype).ravel()
    if flat.size != prod(space.shape or ()):
        raise ValueError(f"it has shape {np.shape(value)}, but its space has shape {space.shape}")
    return flat


def split(
    space: spaces.Space, value: Any, images: Container[int], dtype: type = np.float32
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """Flatten a value, but return the parts whose flat start is in `images` separately."""
    vector, apart, start = [np.zeros(0, np.float32)], {}, 0
    for leaf, part in leaves_with_values(space, value):
        size = prod(leaf.shape) if isinstance(leaf, spaces.Box) else spaces.flatdim(leaf)
        if start in images and size:
            if np.size(part) != size or (np.ndim(part) > 1 and _squeezed(part) != _squeezed(leaf)):
                raise ValueError(
                    f"it has shape {np.shape(part)}, but its space has shape {leaf.shape}"
                )
            apart[start] = np.reshape(np.asarray(part), leaf.shape or ())
        else:
            vector.append(flatten(leaf, part, dtype))
        start += size
    return np.concatenate(vector), apart


def within(space: spaces.Space, value: Any) -> bool:
    """Whether a value's numbers are within the space's bounds, whatever their dtype."""
    pairs = leaves_with_values(without_mask(space), value)
    boxes = [(leaf, np.ravel(np.asarray(x))) for leaf, x in pairs if isinstance(leaf, spaces.Box)]
    return all(((box.low.ravel() <= x) & (x <= box.high.ravel())).all() for box, x in boxes)


def _squeezed(shaped: Any) -> list[int]:
    return [side for side in np.shape(shaped) if side > 1]


def leaves_with_values(space: spaces.Space, value: Any) -> list[tuple[spaces.Space, Any]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return [(space, value)]
    return [pair for key, part in parts_of(space) for pair in leaves_with_values(part, value[key])]


def _one_hot(space: spaces.Space, value: Any, counts: np.ndarray, start: Any) -> np.ndarray:
    # Gymnasium's own flatten would wrap a value below the start round to another one, silently.
    index = np.asarray(value, np.int64).ravel() - start
    if index.shape != counts.shape or (index < 0).any() or (index >= counts).any():
        raise ValueError(f"{value!r} is outside {space}")
    flat = np.zeros(counts.sum(), np.float32)
    flat[counts.cumsum() - counts + index] = 1
    return flat


def parts_of(space: spaces.Dict | spaces.Tuple) -> list[tuple[Any, spaces.Space]]:
    parts = space.spaces
    return list(parts.items() if isinstance(parts, Mapping) else enumerate(parts))


def flat_layout(space_text: str) -> Iterator[tuple[int, spaces.Space]]:
    """Each leaf of a stored observation space, with its start in the flat observation."""
    start = 0
    for leaf in leaves_of(without_mask(from_text(space_text))):
        yield start, leaf
        start += spaces.flatdim(leaf)


def leaves_of(space: spaces.Space) -> list[spaces.Space]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return [leaf for _, part in parts_of(space) for leaf in leaves_of(part)]
    return [space]
