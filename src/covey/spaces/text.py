"""Gymnasium spaces as JSON text, so that a stored policy knows them without running any code."""

import json
from typing import Any

import numpy as np
from gymnasium import spaces

from covey.errors import InputError


def to_text(space: spaces.Space) -> str:
    return json.dumps(_describe(space))


def from_text(text: str) -> spaces.Space:
    return _rebuild(json.loads(text))


def _describe(space: spaces.Space) -> list[Any]:
    match space:
        case spaces.Box():
            return ["Box", _bound(space.low), _bound(space.high), space.shape, str(space.dtype)]
        case spaces.Discrete():
            return ["Discrete", int(space.n), int(space.start)]
        case spaces.MultiDiscrete():
            return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist(), str(space.dtype)]
        case spaces.MultiBinary():
            return ["MultiBinary", np.array(space.n).tolist()]
        case spaces.Tuple():
            return ["Tuple", [_describe(part) for part in space.spaces]]
        case spaces.Dict():
            # Sorted, so that the order in which an environment lists its keys never matters.
            return ["Dict", [[key, _describe(space[key])] for key in sorted(space, key=str)]]
    raise InputError(
        f"covey can't use a {type(space).__name__} space. "
        "Use Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them."
    )


def _bound(values: np.ndarray) -> Any:
    uniform = values.size > 0 and (values == values.flat[0]).all()
    return values.flat[0].item() if uniform else values.tolist()


def _rebuild(description: list[Any]) -> spaces.Space:
    match description:
        case ["Box", low, high, shape, dtype]:
            low, high = np.full(shape, low, dtype), np.full(shape, high, dtype)
            return spaces.Box(low, high, tuple(shape), dtype)
        case ["Discrete", n, start]:
            return spaces.Discrete(n, start=start)
        case ["MultiDiscrete", counts, start, dtype]:
            return spaces.MultiDiscrete(counts, dtype, start=start)
        case ["MultiBinary", shape]:
            return spaces.MultiBinary(shape)
        case ["Tuple", parts]:
            return spaces.Tuple([_rebuild(part) for part in parts])
        case ["Dict", parts]:
            return spaces.Dict([(key, _rebuild(part)) for key, part in parts])
    raise ValueError(f"not a space: {description}")
