"""How the game chooses targets, for the units that are not carrying out an order."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.battle.game.roster import Roster
from covey.envs.battle.game.units import LONG_AGO, NOBODY, Units, of, offsets, towards
from covey.system.compiler import computed

LEAST_SCAN, SCAN_MARGIN, PATIENT_SCAN = 5.0, 0.5, 6.0
CALL_RADIUS, CALL_PERIOD = 4.0, 32.0
ARRIVED = 0.5
THREAT_MEMORY = 15.0  # loops for which an attack, on anyone, makes a unit more of a threat
GREATEST_THREAT = 3  # healers always have this threat level
FAR = 64.0  # further than any gap, so that a greater threat ranks first at any distance
RANK_STEPS = 1024  # steps into which a unit of distance is cut, for ranking


def choose_targets(roster: Roster, units: Units, scripted: np.ndarray, this_round: Array) -> Units:
    """Choose targets. A unit scans once a step, and in every round while its target is in range.

    It takes the greatest threat within its scan, and of those the nearest. It keeps a target that
    is in range from all but a greater threat. Without any, it answers a hit or a call for help.
    """
    dx, dy = offsets(units)
    distances = jnp.sqrt(dx**2 + dy**2)
    noticed = _notice(roster, units, distances - roster.touching)
    calls = (units.attacker != NOBODY) & (units.uncalled >= CALL_PERIOD)
    hears = ~roster.opposed & calls & (distances <= CALL_RADIUS)
    culprit = _attacker_to_answer(roster, units, hears)

    healed = roster.heals & (of(units.life - roster.life, units.target) >= 0)
    target = jnp.where(healed, NOBODY, units.target)
    _, gap = towards(roster, units, target)
    engaged = (target != NOBODY) & ((gap <= roster.range) | (units.winding < LONG_AGO))
    greater = _threat_of(roster, units, noticed) > _threat_of(roster, units, target)
    switches = jnp.where(engaged, greater & ~roster.heals, units.looks_at == this_round)
    target = jnp.where(switches & (noticed != NOBODY), noticed, target)
    target = jnp.where(target == NOBODY, culprit, target)

    free = (scripted | roster.acts_unordered) & units.alive & (~units.ordered | healed)
    target = jnp.where(free & (units.winding > 1), target, units.target)
    arrived = (units.goal_x - units.x) ** 2 + (units.goal_y - units.y) ** 2 < ARRIVED**2
    return units._replace(
        target=target,
        # Unlike an order, this change of target loses the cooldown of the wind-up that it cancels.
        winding=jnp.where(target == units.target, units.winding, LONG_AGO),
        ordered=units.ordered & ~healed,
        marching=units.marching & ~(scripted & arrived),
        attacker=jnp.full_like(units.attacker, NOBODY),
        uncalled=jnp.where(calls, 0, units.uncalled),
    )


def hunt(roster: Roster, units: Units, hunters: np.ndarray) -> Units:
    """Order `hunters` without a target to attack the nearest enemy. A healer only follows it."""
    dx, dy = offsets(units)
    prey = roster.opposed & units.alive & (roster.may_target | roster.heals[:, None])
    nearest = _nearest(roster, jnp.sqrt(dx**2 + dy**2), prey)
    idle = hunters & units.alive & (units.target == NOBODY) & (nearest != NOBODY)
    attacks, follows = idle & ~roster.heals, idle & roster.heals
    return units._replace(
        target=jnp.where(attacks, nearest, units.target),
        ordered=units.ordered | attacks,
        marching=units.marching | follows,
        goal_x=jnp.where(follows, of(units.x, nearest), units.goal_x),
        goal_y=jnp.where(follows, of(units.y, nearest), units.goal_y),
    )


def _threat(aims_at_it: Array, since_attack: Array, heals: Any) -> Array:
    return jnp.where(heals, GREATEST_THREAT, 2 * aims_at_it + (since_attack < THREAT_MEMORY))


def _threat_of(roster: Roster, units: Units, whom: Array) -> Array:
    aims_at_it = of(units.target, whom) == roster.number
    return _threat(aims_at_it, of(units.since_attack, whom), of(roster.heals, whom))


def _notice(roster: Roster, units: Units, gaps: Array) -> Array:
    """The best target within each unit's scan. A healer's is the nearest hurt ally."""
    scan = jnp.maximum(roster.range, LEAST_SCAN) + SCAN_MARGIN
    scan = jnp.where(roster.heals, PATIENT_SCAN, scan)
    wanted = units.alive & (~roster.heals[:, None] | (units.life < roster.life))
    seen = roster.may_target & wanted & (gaps <= scan[:, None])
    threat = _threat(units.target == roster.number[:, None], units.since_attack, roster.heals)
    return _nearest(roster, gaps + FAR * (GREATEST_THREAT - threat * roster.opposed), seen)


def _attacker_to_answer(roster: Roster, units: Units, hears: Array) -> Array:
    """The enemy that hit each unit, or hit an ally calling for help, if the unit can attack it."""
    heard = computed(jnp.where(hears, units.attacker, NOBODY)).max(1)
    culprit = jnp.where(units.attacker != NOBODY, units.attacker, heard)
    answers = ((culprit[:, None] == roster.number) & roster.may_target & units.alive).any(1)
    return jnp.where(answers, culprit, NOBODY)


def _nearest(roster: Roster, gaps: Array, eligible: Array) -> Array:
    # The rank holds the unit's number in its last places: one minimum is quicker than an argmin.
    rank = ((gaps + 8) * RANK_STEPS).astype(jnp.int32) * roster.size + roster.number
    none = np.iinfo(np.int32).max
    best = computed(jnp.where(eligible, rank, none)).min(1)
    return jnp.where(best == none, NOBODY, best % roster.size)
