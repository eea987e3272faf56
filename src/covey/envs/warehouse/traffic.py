"""Decides which robots move when they want one another's cells."""

import jax.numpy as jnp
import numpy as np
from jax import Array


def who_moves(cell: Array, wanted: Array) -> Array:
    """Return which robots get from their `cell` to the one `wanted`. Cells are numbers.

    A queue moves up if its head does, and a ring rotates, but two robots can't swap. Of queues
    that want one cell, the longest moves.
    """
    n = len(cell)
    number, follows = np.arange(n), wanted[:, None] == cell  # [behind, ahead]
    length = jnp.zeros(n, jnp.int32)
    for _ in range(n):  # a ring's length grows each time, so it beats any queue that joins it
        length = (follows * (length[:, None] + 1)).max(0)
    # Between equals, rware prefers the cell that the lowest-numbered robot has or wants.
    first_named = jnp.minimum(number, jnp.where(follows, number[:, None], n).min(0))
    rank = length * n - first_named
    beaten = ((wanted[:, None] == wanted) & (rank > rank[:, None])).any(1)
    moves = ~beaten & ~(follows & follows.T).any(1)  # one that stays is swapping with itself
    for _ in range(n - 1):
        moves &= ~(follows & ~moves).any(1)
    return moves
