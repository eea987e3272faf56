"""The objects that a worker process serves, and how that process is set up."""

import os
import pickle
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from covey.hosts.batch import Batch
from covey.hosts.copies import Copies
from covey.hosts.recipe import Recipe
from covey.hosts.varied import VariedBatches, VariedCopies
from covey.system import sources
from covey.types import EnvSpec

_set_bit_generator: Any = getattr(np.random, "set_bit_generator", None)  # from NumPy 1.24 on


def set_up(
    make: bytes,
    seed: int,
    pinned: dict[str, bytes],
    parent: object,
    mirror: str = "",
    cwd: str = "",
) -> Any:
    """Prepare a new worker process, and return the result of the pickled function `make`.

    On another machine, `mirror` stands for the driver's root, and `cwd` for its working folder.
    """
    sources.pin(pinned)
    if mirror:
        sources.MIRROR.append(mirror)
        Path(cwd).mkdir(parents=True, exist_ok=True)
        os.chdir(cwd)
    random.seed(seed)  # for environments that draw from the global generators, even on import
    np.random.seed(seed)
    return pickle.loads(make)()


class Shares:
    """Holds a worker's shares: the sets of copies that one call steps.

    If they `interleave`, the order of their calls varies, so each has global generators of its own.
    """

    def __init__(
        self, recipe: Recipe, spec: EnvSpec, counts: Sequence[int], interleave: bool
    ) -> None:
        kind: Any = Batch if recipe.batched else Copies
        if recipe.vary:
            kind = VariedBatches if recipe.batched else VariedCopies
        self._shares = [kind(recipe, spec, count) for count in counts]
        self._generators = [_seeded_anew() for _ in counts if interleave and _set_bit_generator]

    def run(self, share: int, method: str, *arguments: Any) -> Any:
        if not self._generators:
            return getattr(self._shares[share], method)(*arguments)
        python, numpy = self._generators[share]
        random.setstate(python)
        _set_bit_generator(numpy)
        result = getattr(self._shares[share], method)(*arguments)
        self._generators[share] = random.getstate(), numpy
        return result

    def close(self) -> None:
        for share in self._shares:
            share.close()


def _seeded_anew() -> tuple[Any, Any]:
    seed = random.getrandbits(32)
    return random.Random(seed).getstate(), np.random.MT19937(seed)


class Function:
    """Serves one call of a function."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.run = function

    def close(self) -> None:
        pass
