"""Action masks, as environments write them."""

from collections.abc import Mapping
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.spaces.actions import heads_of, pair_leaves
from covey.spaces.observations import MASK_KEY, leaves_of, parts_of

MASK_KEYS = (MASK_KEY, "action_masks", "avail_actions", "available_actions")
BARRING_LOGIT = -100.0  # and all below it
FORMS = "Give a flag for each action, 1 where it is legal, and not a list of the legal ones"


def find_mask(observation: Any, info: Mapping[str, Any]) -> Any:
    for holder in (observation, info) if isinstance(observation, Mapping) else (info,):
        for key in MASK_KEYS:
            if (mask := holder.get(key)) is not None:
                return mask
    return None


def flatten_mask(
    space: spaces.Space, mask: Any, choices: int, order: tuple[int, ...] = ()
) -> np.ndarray:
    """One flag a choice, from a mask that is flat already or nested as `Space.sample` takes.

    `order` is from `mask_order`, of the space as its environment has it.
    """
    nested = isinstance(space, spaces.Dict | spaces.Tuple) and _is_nested(mask)
    pairs = pair_leaves(space, mask) if nested else [(space, mask)]
    flat = np.concatenate([_of_leaf(leaf, part) for leaf, part in pairs])
    if flat.size != choices:
        raise ValueError(f"it has {flat.size} entries for {choices} choices. {FORMS}")
    return flat[list(order)] if order and not nested else flat


def mask_order(space: spaces.Space) -> tuple[int, ...]:
    """Where a flat mask has each choice, if a Dict's own order isn't covey's sorted one."""

    def places(part: spaces.Space, start: int) -> list[int]:
        if not isinstance(part, spaces.Dict | spaces.Tuple):
            return list(range(start, start + sum(heads_of(part))))
        parts = parts_of(part)
        starts = accumulate((len(places(inner, 0)) for _, inner in parts), initial=start)
        found = {key: places(inner, at) for (key, inner), at in zip(parts, starts, strict=False)}
        keys = sorted(found, key=str) if isinstance(part, spaces.Dict) else list(found)
        return [place for key in keys for place in found[key]]

    order = places(space, 0)
    return () if order == sorted(order) else tuple(order)


def has_switches(space: spaces.Space) -> bool:
    return any(isinstance(leaf, spaces.MultiBinary) for leaf in leaves_of(space))


def _is_nested(mask: Any) -> bool:
    if isinstance(mask, list | tuple):
        return not all(np.isscalar(part) for part in mask)
    return isinstance(mask, Mapping)


def _of_leaf(leaf: spaces.Space | None, mask: Any) -> np.ndarray:
    if mask is None or isinstance(leaf, spaces.Box):
        return np.ones(sum(heads_of(leaf)), bool)
    if _is_nested(mask):
        return np.concatenate([_of_leaf(None, part) for part in mask])
    flat = np.ravel(mask)
    if isinstance(leaf, spaces.MultiBinary) and flat.size == prod(leaf.shape):
        # Booleans say which may be on. Gymnasium's 0 or 1 fixes a switch, and its 2 leaves it free.
        may_be_off = np.ones_like(flat) if flat.dtype == bool else flat != 1
        return np.stack([may_be_off, flat != 0], -1).ravel()
    return flat if flat.dtype == bool else _flags(flat)


def _flags(numbers: np.ndarray) -> np.ndarray:
    if numbers.dtype.kind not in "iuf":
        raise ValueError(f"it isn't numbers. {FORMS}")
    low, high = (numbers.min(), numbers.max()) if numbers.size else (0, 0)
    if high <= 0 and (low <= BARRING_LOGIT or (low == 0 and numbers.dtype.kind == "f")):
        return numbers > BARRING_LOGIT  # it is for adding to logits
    if not low >= 0 or (high > 1 and np.array_equal(numbers, np.arange(numbers.size))):
        raise ValueError(f"it holds {low if low < 0 else high}. {FORMS}")
    return numbers > 0
