"""Spaces as JSON text, so that a stored policy knows them without running any code."""

import json
from typing import Any

import numpy as np

from covey.spaces import kinds


def to_text(space: kinds.Space) -> str:
    return json.dumps(_describe(space))


def from_text(text: str) -> kinds.Space:
    return _rebuild(json.loads(text))


def _describe(space: kinds.Space) -> list[Any]:
    match space:
        case kinds.Box():
            low, high = kinds.compact(space.low), kinds.compact(space.high)
            return ["Box", low, high, space.shape, str(space.dtype)]
        case kinds.Discrete():
            return ["Discrete", space.n, space.start]
        case kinds.MultiDiscrete():
            return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist(), str(space.dtype)]
        case kinds.MultiBinary():
            return ["MultiBinary", space.n]
        case kinds.Tuple():
            return ["Tuple", [_describe(part) for part in space]]
    # Sorted, so that the order in which an environment lists its keys never matters.
    return ["Dict", [[key, _describe(space[key])] for key in sorted(space, key=str)]]


def _rebuild(description: list[Any]) -> kinds.Space:
    match description:
        case ["Box", low, high, shape, dtype]:
            return kinds.box(low, high, shape, dtype)
        case ["Discrete", n, start]:
            return kinds.Discrete(n, start)
        case ["MultiDiscrete", counts, start, dtype]:
            return kinds.MultiDiscrete(np.array(counts, dtype), np.array(start, dtype))
        case ["MultiBinary", shape]:
            return kinds.MultiBinary(shape)
        case ["Tuple", parts]:
            return kinds.Tuple(_rebuild(part) for part in parts)
        case ["Dict", parts]:
            return kinds.Dict((key, _rebuild(part)) for key, part in parts)
    raise ValueError(f"not a space: {description}")
