"""What a worker holds."""

import os
import pickle
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.hosts.batch import Batch
from covey.hosts.copies import Copies
from covey.hosts.recipe import Recipe
from covey.hosts.varied import VariedBatches, VariedCopies
from covey.system import sources
from covey.types import EnvSpec

_set_bit_generator: Any = getattr(np.random, "set_bit_generator", None)  # from NumPy 1.24 on


class Setup(NamedTuple):
    """What a worker takes over from the process that trains."""

    seed: int
    pinned: dict[str, bytes]
    mirror: str = ""  # on another machine, the folder that stands for the driver's root
    folder: str = ""  # and there, the working folder


def set_up(make: bytes, setup: Setup, parent: object) -> Any:
    sources.pin(setup.pinned)
    if setup.mirror:
        sources.MIRROR.append(setup.mirror)
        Path(setup.folder).mkdir(parents=True, exist_ok=True)
        os.chdir(setup.folder)
    random.seed(setup.seed)  # for environments that draw from the global generators, even on import
    np.random.seed(setup.seed)
    return pickle.loads(make)()


class Shares:
    """Several groups of copies, which are stepped apart.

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
        random.setstate(self._generators[share][0])
        _set_bit_generator(bits := self._generators[share][1])
        result = getattr(self._shares[share], method)(*arguments)
        self._generators[share] = random.getstate(), bits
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
