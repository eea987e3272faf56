"""How units turn, walk, steer round one another and push."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.battle.game.roster import PACKING, Roster
from covey.envs.battle.game.units import (
    LONG_AGO,
    NOBODY,
    Line,
    Units,
    line,
    of,
    offsets,
    towards,
)
from covey.system.compiler import computed

LOOK_AHEAD = 0.5  # how near an obstacle must be for a unit to steer round it
HEAD_ON = -0.5  # the cosine between two headings, below which allies swerve round each other
RIGHT_OF_WAY = 0.75  # of two allies that meet head on, the later one swerves only this much
GENTLE = 0.4  # the part of an overlap that one push undoes, unless both units are walking
HARDEST_PUSH = 0.4
FIRM, PASSING, IDLE = 1e-3, 1e-2, 10.0  # how readily a unit is pushed; 1 if it walks into another


def steer(roster: Roster, units: Units) -> Line:
    """Each unit's heading and the distance left, round walls and units that won't give way."""
    chasing = units.target != NOBODY
    x = jnp.where(chasing, of(units.x, units.target), units.goal_x)
    y = jnp.where(chasing, of(units.y, units.target), units.goal_y)
    left = line(x - units.x, y - units.y).length
    x, y = roster.terrain.next_stop(units.x, units.y, x, y, roster.walks)
    way = line(x - units.x, y - units.y)

    dx, dy = offsets(units)
    ahead = dx * way.x[:, None] + dy * way.y[:, None]
    aside = dy * way.x[:, None] - dx * way.y[:, None]  # positive on the left
    squared, room = dx**2 + dy**2 + 1e-6, computed(_clearance(roster, units, way))
    in_the_way = (
        (squared < (room + LOOK_AHEAD) ** 2)
        & (ahead > 0)
        & (ahead < left[:, None])
        & (abs(aside) < room)
    )
    leaning = computed(jnp.where(in_the_way, aside + 1e-4, 0)).sum(1)  # to the right, if in doubt
    side = -jnp.sign(leaning)
    tangent = jnp.sqrt(jnp.maximum(squared - room**2, 0))
    cosines = (ahead * tangent - side[:, None] * aside * room) / jnp.maximum(squared, room**2)
    cos = computed(jnp.where(in_the_way, cosines, 1)).min(1).clip(0)
    sin = side * jnp.sqrt(jnp.maximum(1 - cos**2, 0))
    return Line(way.x * cos - way.y * sin, way.y * cos + way.x * sin, left)


def walk(roster: Roster, units: Units, course: Line) -> Units:
    """Move units for one loop. A unit whose target is in range stands, and turns to face it."""
    way, gap = towards(roster, units, units.target)
    walks, chasing = _walks(roster, units, gap), units.target != NOBODY
    speed = jnp.where(walks, jnp.minimum(units.speed + roster.acceleration, roster.speed), 0)
    stride = jnp.minimum(speed, course.length)
    x = jnp.where(walks, course.x, jnp.where(chasing, way.x, units.facing_x))
    y = jnp.where(walks, course.y, jnp.where(chasing, way.y, units.facing_y))
    return _turn(roster, units, x, y)._replace(
        x=units.x + stride * course.x, y=units.y + stride * course.y, speed=speed
    )


def separate(roster: Roster, units: Units, course: Line) -> Units:
    """Push overlapping units apart. A walker gives way to any unit but an idle ally."""
    dx, dy = offsets(units)
    apart = line(dx + 1e-4 * np.sign(roster.number - roster.number[:, None]), dy)
    firm = (units.target != NOBODY) | (roster.speed == 0)

    def yielding(moving: Array, approach: Array, firm: Array) -> Array:
        standing = jnp.where(firm | roster.opposed, FIRM, IDLE)
        return jnp.where(moving, PASSING + jnp.maximum(approach, 0), standing)

    moving = units.speed > 0
    approach = course.x[:, None] * apart.x + course.y[:, None] * apart.y
    own = yielding(moving[:, None], approach, firm[:, None])
    others = yielding(moving, -(course.x * apart.x + course.y * apart.y), firm)
    overlap = jnp.maximum(PACKING * roster.touching - apart.length, 0)
    overlap *= jnp.where(moving & moving[:, None], 1, GENTLE)
    force = computed(jnp.where(roster.collides & units.alive, overlap * own / (own + others), 0))
    push = line((force * apart.x).sum(1), (force * apart.y).sum(1))
    length = jnp.minimum(push.length, HARDEST_PUSH) * (units.alive & (roster.speed > 0))
    x, y = units.x - length * push.x, units.y - length * push.y
    x, y = roster.terrain.confine(x, y, roster.radius, roster.strides, roster.flies)
    return units._replace(x=x, y=y)


def _walks(roster: Roster, units: Units, gap: Array) -> Array:
    closes = (gap > roster.range) & (units.winding >= LONG_AGO) & (units.recovering <= 0)
    wants = jnp.where(units.target != NOBODY, closes, units.marching)
    return wants & units.alive & (roster.speed > 0)


def _clearance(roster: Roster, units: Units, way: Line) -> Array:
    """How far each unit steers clear of each other's centre, or 0, as [unit, other]."""
    walks = _walks(roster, units, towards(roster, units, units.target)[1])
    head_on = (way.x[:, None] * way.x + way.y[:, None] * way.y < HEAD_ON) & ~roster.opposed
    passing = head_on * np.where(roster.number[:, None] > roster.number, RIGHT_OF_WAY, 1)
    stands_firm = roster.opposed | (units.target != NOBODY) | (roster.speed == 0)
    solid = roster.collides & units.alive & (roster.number != units.target[:, None])
    return solid * jnp.where(walks, passing, PACKING * stands_firm) * roster.touching


def _turn(roster: Roster, units: Units, x: Array, y: Array) -> Units:
    old_x, old_y, cos = units.facing_x, units.facing_y, roster.turn_cos
    there = old_x * x + old_y * y > cos
    sin = jnp.where(old_x * y > old_y * x, roster.turn_sin, -roster.turn_sin)
    return units._replace(
        facing_x=jnp.where(there, x, old_x * cos - old_y * sin),
        facing_y=jnp.where(there, y, old_y * cos + old_x * sin),
    )
