"""Random keys, each of which derives from a run's seed, a purpose and a number."""

from enum import IntEnum

import jax
import numpy as np
from jax import Array

Integer = int | np.integer | Array


class Purpose(IntEnum):
    """What keys are for. Each has a stream, so evaluating more often can't change training."""

    START = 1
    COLLECT = 2
    LEARN = 3
    MONITOR = 4  # the evaluations during training
    EVALUATE = 5  # those after it, which therefore play other episodes


def key_for(seed: Integer, purpose: Purpose, number: Integer = 0) -> Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), int(purpose)), number)


def seeds_for(seed: int, purpose: Purpose, number: int, count: int, first: int = 0) -> list[int]:
    """Returns seeds for Python environments, from place `first` on, each by its place alone."""
    stream = np.random.PCG64([seed, purpose, number]).advance(first)
    return np.random.Generator(stream).integers(2**63, size=count).tolist()
