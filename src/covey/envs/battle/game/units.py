"""What changes in a battle, and the geometry that the rules share."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.battle.game.roster import Roster

NOBODY = -1
LONG_AGO = 1e4
FIRST_ENERGY = 50.0


class Units(NamedTuple):
    """The state of every unit. Times are in game loops."""

    kind: Array
    x: Array
    y: Array
    facing_x: Array
    facing_y: Array
    speed: Array
    life: Array
    shields: Array
    energy: Array
    unhurt: Array  # the time since it was last hit
    uncalled: Array  # the time since it called for help

    target: Array  # whom it attacks or heals
    ordered: Array  # whether it is carrying out an order, which the script leaves alone
    looks_at: Array  # the round of each step in which it scans for a target
    attacker: Array  # who has hit it since the last round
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


def new_units(roster: Roster, place: Array, goal: Array, marching: Array, looks_at: Array) -> Units:
    """One copy's units at the start, as arrays [units]. Marching ones have moved for one loop."""
    zero, never = jnp.zeros(roster.size), jnp.full(roster.size, LONG_AGO, jnp.float32)
    nobody = jnp.full(roster.size, NOBODY, jnp.int32)
    way = line(*(goal - place).T)
    marching &= way.length > 1e-3
    stride = roster.speed[:, 0] * marching
    return Units(
        kind=roster.kind[:, 0],
        x=place[:, 0] + stride * way.x,
        y=place[:, 1] + stride * way.y,
        facing_x=jnp.where(marching, way.x, 0),
        facing_y=jnp.where(marching, way.y, -1),
        speed=zero,
        life=zero + roster.life[:, 0],
        shields=zero + roster.shields[:, 0],
        energy=zero + FIRST_ENERGY * roster.heals[:, 0],
        unhurt=never,
        uncalled=never,
        target=nobody,
        ordered=jnp.zeros(roster.size, bool),
        looks_at=looks_at,
        attacker=nobody,
        marching=marching,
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
    """The x and y offsets between each pair of units, as [from, to, copies]."""
    return units.x - units.x[:, None], units.y - units.y[:, None]


def squared_distances(units: Units, first: int) -> Array:
    """The squared distance from each of one copy's `first` units to every unit."""
    return (units.x - units.x[:first, None]) ** 2 + (units.y - units.y[:first, None]) ** 2


def of(values: Any, whom: Array) -> Any:
    """For each unit, the value of the unit in `whom`. NOBODY gives the first unit's value."""
    if isinstance(values, np.ndarray) and (values == values[0]).all():
        return values
    values = jnp.broadcast_to(values, whom.shape)
    return jnp.take_along_axis(
        values, jnp.maximum(whom, 0), 0, mode="promise_in_bounds", wrap_negative_indices=False
    )


def towards(roster: Roster, units: Units, whom: Array) -> tuple[Line, Array]:
    """The line from each unit to the one in `whom`, and the gap between their edges."""
    way = line(of(units.x, whom) - units.x, of(units.y, whom) - units.y)
    return way, way.length - roster.radius - of(roster.radius, whom)
