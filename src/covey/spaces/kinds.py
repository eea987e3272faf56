"""The kinds of space that covey reads, named as Gymnasium names them.

A worker's Python may have any version of Gymnasium or Gym, or neither. So an environment's spaces
are read into these once, and nothing else needs that package.
"""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from covey.errors import InputError

_CURES = {
    "Text": "Turn the text into numbers, such as a MultiDiscrete of its characters",
    "Sequence": "Pad it to its greatest length, in a Box with a row for each item",
    "Graph": "Pad it to its greatest size, in a Box of nodes and a Box of links",
    "OneOf": "Make it a Dict, with a Discrete that says which part counts",
}


@dataclass(eq=False, repr=False)
class Box:
    low: np.ndarray
    high: np.ndarray

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.low.shape, self.low.dtype

    def __repr__(self) -> str:
        low, high = (compact(bound) for bound in (self.low, self.high))
        return f"Box({low}, {high}, {self.shape}, {self.dtype})"


@dataclass(repr=False)
class Discrete:
    n: int
    start: int = 0
    shape = ()

    def __repr__(self) -> str:
        return f"Discrete({self.n}, start={self.start})" if self.start else f"Discrete({self.n})"


@dataclass(eq=False, repr=False)
class MultiDiscrete:
    nvec: np.ndarray
    start: np.ndarray

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.nvec.shape, self.nvec.dtype

    def __repr__(self) -> str:
        start = f", start={self.start}" if self.start.any() else ""
        return f"MultiDiscrete({self.nvec}{start})"


@dataclass(repr=False)
class MultiBinary:
    n: int | list[int]
    dtype = np.dtype(np.int8)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n,) if isinstance(self.n, int) else tuple(self.n)

    def __repr__(self) -> str:
        return f"MultiBinary({self.n})"


class Tuple(tuple):
    def __repr__(self) -> str:
        return f"Tuple({', '.join(map(repr, self))})"


class Dict(dict):
    def __repr__(self) -> str:
        return f"Dict({', '.join(f'{key!r}: {part!r}' for key, part in self.items())})"


Leaf = Box | Discrete | MultiDiscrete | MultiBinary
Space = Leaf | Tuple | Dict


def is_a(thing: object, *class_names: str) -> bool:
    """As `isinstance`, for the classes of a package that may not be installed."""
    return any(kind.__name__ in class_names for kind in type(thing).__mro__)


def read(space: Any, where: str = "A space") -> Space:
    """One of Gymnasium's spaces, or of Gym's. `where` names it in an error."""
    if isinstance(space, Space):
        return space
    if is_a(space, "Box"):
        return box(space.low, space.high, space.shape, space.dtype)
    if is_a(space, "Discrete"):
        return Discrete(int(space.n), int(getattr(space, "start", 0)))
    if is_a(space, "MultiDiscrete"):
        counts = np.asarray(space.nvec, space.dtype)
        return MultiDiscrete(counts, np.zeros_like(counts) + getattr(space, "start", 0))
    if is_a(space, "MultiBinary"):
        return MultiBinary(np.array(space.n).tolist())
    if is_a(space, "Tuple"):
        return Tuple(read(part, f"{where}, at [{i}],") for i, part in enumerate(space.spaces))
    if is_a(space, "Dict"):
        return Dict({key: read(x, f"{where}, at [{key!r}],") for key, x in space.spaces.items()})
    cure = next((text for kind, text in _CURES.items() if is_a(space, kind)), None)
    cure = cure or "Use Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple of them"
    raise InputError(
        f"{where.replace(',, at ', '')} is a {type(space).__name__}, which covey can't use. "
        f"{cure}, or leave it out."
    )


def box(low: Any, high: Any, shape: tuple[int, ...], dtype: Any = np.float32) -> Box:
    return Box(np.full(shape, low, dtype), np.full(shape, high, dtype))


def compact(bound: np.ndarray) -> Any:
    """One number if all of its numbers are the same, and otherwise a list."""
    uniform = bound.size > 0 and (bound == bound.flat[0]).all()
    return bound.flat[0].item() if uniform else bound.tolist()


def flat_size(leaf: Leaf) -> int:
    """How many numbers a value has once it is flat, with its discrete parts one-hot."""
    if isinstance(leaf, Discrete):
        return leaf.n
    return int(leaf.nvec.sum()) if isinstance(leaf, MultiDiscrete) else prod(leaf.shape)


def parts_of(space: Dict | Tuple) -> list[tuple[Any, Space]]:
    return list(space.items() if isinstance(space, Dict) else enumerate(space))


def leaves_of(space: Space) -> list[Leaf]:
    if isinstance(space, Dict | Tuple):
        return [leaf for _, part in parts_of(space) for leaf in leaves_of(part)]
    return [space]
