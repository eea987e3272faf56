"""How units turn, walk, steer round one another and push."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.battle.game.roster import LOOPS_A_SECOND, Roster
from covey.envs.battle.game.units import LONG_AGO, NOBODY, Units, line, of, offsets, towards

TURN = np.radians(1000 / LOOPS_A_SECOND)
LOOK_AHEAD = 0.1  # how near an obstacle must be for a unit to steer round it
STIFFNESS = 0.4  # how much of an overlap one push undoes
HARDEST_PUSH = 0.4


class Course(NamedTuple):
    """The direction in which each unit would walk, and how far it has left to go."""

    x: Array
    y: Array
    left: Array


def steer(roster: Roster, units: Units) -> tuple[Units, Course]:
    """Head for the target or goal, by the terrain's way, and round units that won't give way."""
    chasing = units.target != NOBODY
    x = jnp.where(chasing, of(units.x, units.target), units.goal_x)
    y = jnp.where(chasing, of(units.y, units.target), units.goal_y)
    left = line(x - units.x, y - units.y).length
    x, y = roster.terrain.next_stop(units.x, units.y, x, y, roster.walks)
    way = line(x - units.x, y - units.y)

    dx, dy = offsets(units)
    ahead = dx * way.x[:, None] + dy * way.y[:, None]
    aside = dy * way.x[:, None] - dx * way.y[:, None]  # positive on the left
    squared, room = dx**2 + dy**2 + 1e-6, roster.touching
    in_the_way = (
        _collide(roster)
        & units.alive
        & (roster.opposed | _stands_firm(roster, units))
        & (roster.number != units.target[:, None])
        & (squared < (room + LOOK_AHEAD) ** 2)
        & (ahead > 0)
        & (ahead < left[:, None])
        & (abs(aside) < room)
    )
    # A unit keeps to one side until it is past, or it would dither between two obstacles.
    lean = jnp.where(in_the_way, aside + 1e-4, 0).sum(1)
    side = jnp.where((units.side != 0) & (lean != 0), units.side, -jnp.sign(lean))
    tangent = jnp.sqrt(jnp.maximum(squared - room**2, 0))
    turns = (ahead * tangent - side[:, None] * aside * room) / jnp.maximum(squared, room**2)
    cos = jnp.where(in_the_way, turns, 1).min(1)
    sin = side * jnp.sqrt(jnp.maximum(1 - cos**2, 0))
    course = Course(way.x * cos - way.y * sin, way.y * cos + way.x * sin, left)
    return units._replace(side=side), course


def walk(roster: Roster, units: Units, course: Course) -> Units:
    """One loop. A unit whose target is in range stands, and turns to face it."""
    chasing = units.target != NOBODY
    way, gap = towards(roster, units, units.target)
    engaged = chasing & ((gap <= roster.range) | (units.winding < LONG_AGO))
    walks = jnp.where(chasing, ~engaged & (units.recovering <= 0), units.marching) & units.alive
    speed = jnp.where(walks, jnp.minimum(units.speed + roster.acceleration, roster.speed), 0)
    stride = jnp.minimum(speed, course.left)
    aims = engaged | (roster.speed == 0)
    x = jnp.where(walks & ~aims, course.x, jnp.where(chasing, way.x, units.facing_x))
    y = jnp.where(walks & ~aims, course.y, jnp.where(chasing, way.y, units.facing_y))
    return _turn(units, x, y)._replace(
        x=units.x + stride * course.x, y=units.y + stride * course.y, speed=speed
    )


def separate(roster: Roster, units: Units) -> Units:
    """Overlapping units part. One that is fighting stands firm, and enemies can't push."""
    give = jnp.where(_stands_firm(roster, units), 1e-3, 1)
    give_to_enemy = jnp.where(units.speed > 0, 1, 1e-3)
    share = jnp.where(
        roster.opposed,
        give_to_enemy[:, None] / (give_to_enemy[:, None] + give_to_enemy),
        give[:, None] / (give[:, None] + give),
    )
    dx, dy = offsets(units)
    apart = line(dx + 1e-4 * np.sign(roster.number - roster.number[:, None]), dy)
    overlap = jnp.maximum(roster.touching - apart.length, 0)
    force = jnp.where(_collide(roster) & units.alive, overlap * share * STIFFNESS, 0)
    push = line((force * apart.x).sum(1), (force * apart.y).sum(1))
    length = jnp.minimum(push.length, HARDEST_PUSH) * (units.alive & (roster.speed > 0))
    x, y = units.x - length * push.x, units.y - length * push.y
    x, y = roster.terrain.confine(x, y, roster.radius, roster.strides, roster.flies)
    return units._replace(x=x, y=y)


def _collide(roster: Roster) -> np.ndarray:
    alike = (roster.flies[:, None] == roster.flies) & (roster.strides[:, None] == roster.strides)
    return alike & roster.other


def _stands_firm(roster: Roster, units: Units) -> Array:
    return ((units.target != NOBODY) & (units.speed == 0)) | (roster.speed == 0)


def _turn(units: Units, x: Array, y: Array) -> Units:
    old_x, old_y = units.facing_x, units.facing_y
    there = old_x * x + old_y * y > np.cos(TURN)
    sin = jnp.where(old_x * y > old_y * x, np.sin(TURN), -np.sin(TURN))
    return units._replace(
        facing_x=jnp.where(there, x, old_x * np.cos(TURN) - old_y * sin),
        facing_y=jnp.where(there, y, old_y * np.cos(TURN) + old_x * sin),
    )
