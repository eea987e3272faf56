"""Action masks, as environments write them."""

from collections.abc import Mapping
from itertools import count, islice
from math import prod
from typing import Any

import numpy as np

from covey.spaces import kinds
from covey.spaces.actions import ActionCodec, action_spec, heads_of, pair_leaves
from covey.spaces.batches import pick
from covey.spaces.kinds import leaves_of, parts_of
from covey.spaces.observations import MASK_KEYS

MASKED_LOGIT = -100.0  # in an additive mask, this or less marks an illegal action
CURE = "Give a flag for each action, 1 where it is legal, and not a list of the legal ones"


def find_mask(observation: Any, info: Mapping[str, Any]) -> Any:
    for holder in (observation, info) if isinstance(observation, Mapping) else (info,):
        for key in MASK_KEYS:
            if (mask := holder.get(key)) is not None:
                return mask
    return None


def flatten_mask(
    space: kinds.Space, mask: Any, choices: int, order: tuple[int, ...] = ()
) -> np.ndarray:
    """Return a flag for each choice, from a mask that is flat or nested as `Space.sample` takes.

    `order` is the `mask_order` of the environment's own action space.
    """
    nested = isinstance(space, kinds.Dict | kinds.Tuple) and _is_nested(mask)
    if nested:
        _check_keys(space, mask)
    pairs = pair_leaves(space, mask) if nested else [(space, mask)]
    flat = np.concatenate([_flatten_leaf(leaf, part) for leaf, part in pairs])
    if flat.size != choices:
        cure = "Nest it as the action space is" if _has_switches(space) and not nested else CURE
        raise ValueError(f"it has {flat.size} entries for {choices} choices. {cure}")
    return flat[list(order)] if order and not nested else flat


def flatten_masks(
    space: kinds.Space, masks: Any, choices: int, order: tuple[int, ...], copies: int
) -> np.ndarray:
    """Return flags [copies, choices], from a batched simulator's masks."""
    is_table = isinstance(masks, np.ndarray) and masks.dtype != object
    if is_table and masks.shape == (copies, choices) and not (order or _has_switches(space)):
        return masks if masks.dtype == bool else _flags(masks)
    each = (pick(masks, copy, copies) for copy in range(copies))
    legal = np.ones(choices, bool)
    return np.array([legal if x is None else flatten_mask(space, x, choices, order) for x in each])


def first_legal(space: kinds.Space, mask: Any) -> Any:
    """An action that a mask allows, in the environment's own space."""
    spec = action_spec(space)
    legal = np.ones(spec.choices, bool) if mask is None else flatten_mask(space, mask, spec.choices)
    discrete = np.array([head.argmax() for head in spec.by_head(legal)], int)
    return ActionCodec(space, spec).to_space(discrete, np.array(spec.low))


def mask_order(space: kinds.Space) -> tuple[int, ...]:
    """Each choice's index in the environment's flat mask, or () if its Dict keys are sorted."""
    indices = count()

    def places(part: kinds.Space) -> list[int]:
        if not isinstance(part, kinds.Dict | kinds.Tuple):
            return list(islice(indices, sum(heads_of(part))))
        found = {key: places(inner) for key, inner in parts_of(part)}
        keys = sorted(found, key=str) if isinstance(part, kinds.Dict) else list(found)
        return [place for key in keys for place in found[key]]

    order = places(space)
    return () if order == sorted(order) else tuple(order)


def _has_switches(space: kinds.Space) -> bool:
    return any(isinstance(leaf, kinds.MultiBinary) for leaf in leaves_of(space))


def switch_heads(space: kinds.Space) -> list[bool]:
    """For each head, whether it is a MultiBinary's."""
    return [_has_switches(leaf) for leaf in leaves_of(space) for _ in heads_of(leaf)]


def _check_keys(space: kinds.Space, mask: Any) -> None:
    """Refuse unknown keys. A part may have no mask, so a misspelt key would leave it unmasked."""
    if isinstance(space, kinds.Dict | kinds.Tuple) and isinstance(mask, Mapping):
        parts = dict(parts_of(space))
        for key, own in mask.items():
            if key not in parts:
                raise ValueError(f"it has the key {key!r}, and the action's parts are {[*parts]}")
            _check_keys(parts[key], own)


def _is_nested(mask: Any) -> bool:
    if isinstance(mask, list | tuple):
        return not all(np.isscalar(part) for part in mask)
    return isinstance(mask, Mapping)


def _flatten_leaf(leaf: kinds.Space | None, mask: Any) -> np.ndarray:
    if mask is None or isinstance(leaf, kinds.Box):
        return np.ones(sum(heads_of(leaf)), bool)
    if _is_nested(mask):
        return np.concatenate([_flatten_leaf(None, part) for part in mask])
    flat = np.ravel(mask)
    if isinstance(leaf, kinds.MultiBinary) and flat.size == prod(leaf.shape):
        if _is_additive(flat) or not np.isin(flat, (0, 1, 2)).all():
            flat = _flags(flat)
        # Booleans say which may be on. Gymnasium's 0 or 1 fixes a switch, and its 2 leaves it free.
        may_be_off = np.ones_like(flat) if flat.dtype == bool else flat != 1
        return np.stack([may_be_off, flat != 0], -1).ravel()
    return flat if flat.dtype == bool else _flags(flat)


def _flags(numbers: np.ndarray) -> np.ndarray:
    if numbers.dtype.kind not in "iuf":
        raise ValueError(f"it isn't numbers. {CURE}")
    if _is_additive(numbers):
        return numbers > MASKED_LOGIT
    if not (flags := (numbers >= 0) & (numbers <= 1)).all():
        raise ValueError(f"it holds {numbers[~flags][0]}. {CURE}")
    return numbers > 0


def _is_additive(numbers: np.ndarray) -> bool:
    """Whether a mask is meant to be added to logits: 0 if legal, and very negative if not."""
    if numbers.dtype.kind not in "if" or not numbers.size or not numbers.max() <= 0:
        return False
    return numbers.min() <= MASKED_LOGIT or (numbers.min() == 0 and numbers.dtype.kind == "f")
