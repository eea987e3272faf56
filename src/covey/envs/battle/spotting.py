"""The enemies that SMACv2 leaves out of an observation, although they are in sight.

Its code notes which ally first saw each enemy, and forgets that when either dies. As it fills an
agent's rows, each enemy without such a spotter wipes all the rows before its own. The agents take
their turns in a random order, so one may miss what the next then spots.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.battle.game.units import NOBODY, Units, squared_distances


class Spotted(NamedTuple):
    spotters: Array  # for each enemy, the ally who saw it first
    wiped: Array  # for each ally, how many of the first enemies' rows are empty


def nothing_spotted(allies: int, enemies: int) -> Spotted:
    return Spotted(jnp.full(enemies, NOBODY, jnp.int32), jnp.zeros(allies, jnp.int32))


def spot(before: Spotted, units: Units, sight: Array, key: Array) -> Spotted:
    """Update the spotters and the wiped rows after a step. A dead enemy is seen where it fell."""
    n, m = len(before.wiped), len(before.spotters)
    kept = (before.spotters != NOBODY) & units.alive[before.spotters] & units.alive[n:]
    sees = units.alive[:n, None] & (squared_distances(units, n)[:, n:] < sight**2)
    turn = jax.random.uniform(key, (n, 1))
    seen_at = jnp.where(sees, turn, np.inf)
    known = kept | (turn >= seen_at.min(0))
    spotters = jnp.where(sees.any(0), seen_at.argmin(0), NOBODY)
    wiped = (~known * np.arange(1, m + 1)).max(1)
    return Spotted(jnp.where(kept, before.spotters, spotters), wiped)
