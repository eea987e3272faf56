"""How the game's own script chooses targets, for the units that it runs."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.battle.game.roster import Roster
from covey.envs.battle.game.units import LONG_AGO, NOBODY, Units, of, offsets, towards

LEAST_SCAN, PATIENT_SCAN = 5.0, 6.0
CALL_RADIUS, CALL_PERIOD = 4.0, 32.0
ARRIVED = 0.5
THREAT_MEMORY = 12.0  # loops for which a unit counts as a threat, once an attack of its lands
HARMLESS = 40.0  # further than any gap, so that every threat ranks before every other unit
FINE = 1024  # steps into which a unit of distance is cut, for ranking


def choose_targets(roster: Roster, units: Units, scripted: np.ndarray, hunts: bool) -> Units:
    """In rising order of priority, a unit answers a call for help, chases its target, takes the
    best that it notices, turns on its attacker, and keeps a target that is in range."""
    dx, dy = offsets(units)
    distances = jnp.sqrt(dx**2 + dy**2)
    threat = ((units.landed >= 0) & (units.landed < THREAT_MEMORY)) | roster.heals
    noticed = _notice(roster, units, distances - roster.touching, threat, hunts)

    provoked = units.attacker != NOBODY
    calls = provoked & (units.uncalled >= CALL_PERIOD)
    hears = ~roster.opposed & calls & (distances <= CALL_RADIUS)
    culprit = jnp.where(provoked, units.attacker, jnp.where(hears, units.attacker, NOBODY).max(1))
    answers = (culprit != NOBODY) & of(units.alive, culprit) & ~roster.heals
    answers &= jnp.asarray(roster.may_target[..., 0])[roster.number, culprit]

    _, gap = towards(roster, units, units.target)
    healed = roster.heals & (of(units.life - roster.life, units.target) >= 0)
    held = (units.target != NOBODY) & ~healed
    displaced = (noticed != NOBODY) & of(threat, noticed) & ~of(threat, units.target)
    busy = held & ((gap <= roster.range) | (units.winding < LONG_AGO)) & (~displaced | roster.heals)

    target = jnp.where(answers, culprit, NOBODY)
    target = jnp.where(held & (gap <= roster.sight), units.target, target)
    target = jnp.where(noticed != NOBODY, noticed, target)
    target = jnp.where(answers & provoked, culprit, target)
    target = jnp.where(busy | ~(scripted & units.alive), units.target, target)
    arrived = (units.goal_x - units.x) ** 2 + (units.goal_y - units.y) ** 2 < ARRIVED**2
    return units._replace(
        target=target,
        # Unlike an order, the script's change of target loses the cooldown of a cancelled attack.
        winding=jnp.where(target == units.target, units.winding, LONG_AGO),
        marching=units.marching & ~(scripted & arrived),
        attacker=jnp.full_like(units.attacker, NOBODY),
        uncalled=jnp.where(calls, 0, units.uncalled),
    )


def _notice(roster: Roster, units: Units, gaps: Array, threat: Array, hunts: bool) -> Array:
    """The nearest threat within a unit's scan, or else the nearest enemy, or hurt patient."""
    scan = np.where(roster.heals, PATIENT_SCAN, np.maximum(roster.range, LEAST_SCAN))
    scan = np.where(hunts & ~roster.is_ally, np.inf, scan)
    wanted = units.alive & (~roster.heals[:, None] | (units.life < roster.life))
    seen = roster.may_target & wanted & (gaps <= scan[:, None])
    return _nearest(roster, gaps + HARMLESS * (~threat & roster.opposed), seen)


def _nearest(roster: Roster, gaps: Array, eligible: Array) -> Array:
    # The rank holds the unit's number in its last places: one minimum is quicker than an argmin.
    rank = ((gaps + 8) * FINE).astype(jnp.int32) * roster.size + roster.number
    none = np.iinfo(np.int32).max
    best = jnp.where(eligible, rank, none).min(1)
    return jnp.where(best == none, NOBODY, best % roster.size)
