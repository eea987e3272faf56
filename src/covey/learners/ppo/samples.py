"""What PPO learns from, and how it is split into minibatches."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.learners.epochs import Sequences
from covey.nn.layers import as_rows
from covey.nn.networks import ByGroup, Inputs
from covey.nn.noise import uniform


class Rows(NamedTuple):
    """What the agents saw and did, as [T, B, ...]."""

    inputs: Inputs
    critic_input: Any  # a `CriticInput`, unless the network gives the values
    masks: ByGroup
    draws: Any = None  # a `Draw` by group
    value: Any = None


class Samples(NamedTuple):
    """Rows with what PPO's losses need, as [T, B, ...].

    In `Sequences`, their carries are a pair: the network's, and the critic's.
    """

    rows: Rows
    advantage: Array
    target: Array  # on the critic's own scale
    old_value: Array  # likewise
    valid: Array


def single_steps(carries_by_row: tuple, samples: Samples) -> Sequences:
    """Make every row of every copy a sequence of its own."""
    return Sequences(
        as_rows(carries_by_row, 2), jax.tree.map(lambda x: x[None], as_rows(samples, 2))
    )


def minibatch_indices(
    sequences: int, copies: int, epochs: int, minibatches: int, key: Array
) -> Array:
    """The sequences of every minibatch of every epoch. Any left over sit an epoch out.

    Sorting them all would take a sixth of the update. So the copies are shuffled, and shifted
    by a random amount at each step: a minibatch takes an equal, random share of every step.
    """
    steps = sequences // copies
    draws = uniform(key, epochs, copies + steps)
    shuffled, shifts = draws[:, :copies].argsort(), (draws[:, copies:] * copies).astype(int)
    orders = (shuffled[:, :, None] + shifts[:, None]) % copies + copies * jnp.arange(steps)
    size = max(sequences // minibatches, 1)
    taken = np.arange(size * minibatches) % sequences  # held rows may be fewer than needed
    return orders.reshape(epochs, -1)[:, taken].reshape(-1, size)
