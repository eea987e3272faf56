"""What changes in a battle, and the geometry that the rules share."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.battle.game.roster import Roster

NOBODY = -1
LONG_AGO = 1e4
FIRST_ENERGY = 50.0


class Units(NamedTuple):
    """Times are in loops."""

    x: Array
    y: Array
    facing_x: Array
    facing_y: Array
    speed: Array
    side: Array  # 1 or -1 while going round an obstacle by its left or right, and otherwise 0
    life: Array
    shields: Array
    energy: Array
    unhurt: Array  # for how long
    uncalled: Array  # the time since it called for help

    target: Array  # whom it attacks or heals
    attacker: Array  # who has hit it since it last thought
    marching: Array  # whether it goes to its goal when it has no target
    goal_x: Array
    goal_y: Array

    cooldown: Array
    winding: Array  # the time left until the attack is made, or LONG_AGO when none is under way
    recovering: Array  # the backswing that is left
    victim: Array  # of the last attack that was made
    landed: Array  # the time since that attack arrived; negative while a missile flies

    @property
    def alive(self) -> Array:
        return self.life > 0


def muster(roster: Roster, facing: Array, marching: Array | np.ndarray, goal: Array) -> Units:
    """One copy's units at the start, as arrays [units]."""
    zero, never = jnp.zeros(roster.size), jnp.full(roster.size, LONG_AGO, jnp.float32)
    nobody = jnp.full(roster.size, NOBODY, jnp.int32)
    x, y = jnp.asarray(roster.start.T)
    return Units(
        x=x,
        y=y,
        facing_x=jnp.cos(facing),
        facing_y=jnp.sin(facing),
        speed=zero,
        side=zero,
        life=zero + roster.life[:, 0],
        shields=zero + roster.shields[:, 0],
        energy=zero + FIRST_ENERGY * roster.heals[:, 0],
        unhurt=never,
        uncalled=never,
        target=nobody,
        attacker=nobody,
        marching=jnp.asarray(marching),
        goal_x=goal[:, 0],
        goal_y=goal[:, 1],
        cooldown=zero,
        winding=never,
        recovering=zero,
        victim=nobody,
        landed=never,
    )


class Line(NamedTuple):
    """A unit vector and a length."""

    x: Array
    y: Array
    length: Array


def line(dx: Array, dy: Array) -> Line:
    length = jnp.sqrt(dx**2 + dy**2 + 1e-12)
    return Line(dx / length, dy / length, length)


def offsets(units: Units) -> tuple[Array, Array]:
    """[from, to, copies]"""
    return units.x - units.x[:, None], units.y - units.y[:, None]


def of(values: Array | np.ndarray, whom: Array) -> Array:
    """For each unit, the value of the unit that it names. Of nobody, it is the first unit's."""
    values = jnp.broadcast_to(values, whom.shape)
    return jnp.take_along_axis(
        values, jnp.maximum(whom, 0), 0, mode="promise_in_bounds", wrap_negative_indices=False
    )


def towards(roster: Roster, units: Units, whom: Array) -> tuple[Line, Array]:
    """The line from each unit to the one that it names, and the gap between their edges."""
    way = line(of(units.x, whom) - units.x, of(units.y, whom) - units.y)
    return way, way.length - roster.radius - of(roster.radius, whom)
