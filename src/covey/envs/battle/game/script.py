"""How the game chooses targets, for the units that are not carrying out an order."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.battle.game.roster import Roster, may_be_set
from covey.envs.battle.game.units import LONG_AGO, NOBODY, Units, of, offsets, towards
from covey.system.compiler import computed

LEAST_SCAN, SCAN_MARGIN, PATIENT_SCAN = 5.0, 1.25, 6.0
CALL_RADIUS, CALL_PERIOD = 4.0, 32.0
ARRIVED = 0.5
FAR = 64.0  # further than any gap, so that a threat ranks first at any distance
RANK_STEPS = 1024  # steps into which a unit of distance is cut, for ranking


def choose_targets(roster: Roster, units: Units, scripted: np.ndarray, this_round: Array) -> Units:
    """Choose targets. A unit scans once a step, and in every round while it chases.

    It takes the nearest threat within its scan, or else the nearest enemy. A unit that can move
    keeps a target that is in range. But any unit leaves a harmless target for a threat, and it
    learns of a far threat from a hit or a call for help.
    """
    dx, dy = offsets(units)
    distances, acts_alone = jnp.sqrt(dx**2 + dy**2), scripted | roster.acts_unordered
    threats = _is_threat(acts_alone, units.target, to=roster.number[:, None])
    noticed = _notice(roster, units, distances - roster.touching, threats)
    calls = (units.attacker != NOBODY) & (units.uncalled >= CALL_PERIOD)
    hears = ~roster.opposed & calls & (distances <= CALL_RADIUS)
    culprit = _attacker_to_answer(roster, units, hears)

    def worth(whom: Array) -> Array:
        """2 for a threat, 1 for another unit, and 0 for nobody."""
        is_threat = _is_threat(of(acts_alone, whom), of(units.target, whom), to=roster.number)
        return (whom != NOBODY) * (1 + (is_threat & ~roster.heals))

    healed = roster.heals & (of(units.life - roster.life, units.target) >= 0)
    target = jnp.where(healed, NOBODY, units.target)
    _, gap = towards(roster, units, target)
    engaged = (target != NOBODY) & ((gap <= roster.range) | (units.winding < LONG_AGO))
    scans = (units.looks_at == this_round) | ((target != NOBODY) & ~engaged)
    keeps = engaged & (roster.speed > 0)
    target = jnp.where(scans & (worth(noticed) >= worth(target) + keeps), noticed, target)
    target = jnp.where(worth(culprit) > worth(target), culprit, target)
    body = (of(each, target)[:, None] for each in (units.x, units.y, roster.radius))
    target = jnp.where(_in_reach(roster, units, *body)[:, 0], target, NOBODY)

    free = acts_alone & units.alive & (~units.ordered | healed)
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


def hunt(roster: Roster, units: Units, hunters: np.ndarray, until_dead: bool) -> Units:
    """Send `hunters` without a target at the nearest enemy. A healer only follows it.

    They fight whoever they meet on the way, unless they are to attack that one `until_dead`.
    """
    dx, dy = offsets(units)
    prey = roster.opposed & units.alive & (roster.may_target | roster.heals[:, None])
    prey &= _in_reach(roster, units, units.x, units.y, roster.radius)
    nearest = _nearest(roster, jnp.sqrt(dx**2 + dy**2), prey)
    idle = hunters & units.alive & (units.target == NOBODY) & (nearest != NOBODY)
    attacks, follows = idle & ~roster.heals, idle & roster.heals
    return units._replace(
        target=jnp.where(attacks, nearest, units.target),
        ordered=units.ordered | (attacks & until_dead),
        marching=units.marching | follows,
        goal_x=jnp.where(follows, of(units.x, nearest), units.goal_x),
        goal_y=jnp.where(follows, of(units.y, nearest), units.goal_y),
    )


def _notice(roster: Roster, units: Units, gaps: Array, threats: Array) -> Array:
    """The best target within each unit's scan. A healer's is the ally who is worst hurt."""
    scan = jnp.maximum(roster.range, LEAST_SCAN) + SCAN_MARGIN
    scan = jnp.where(roster.heals, PATIENT_SCAN, scan)
    wanted = units.alive & (~roster.heals[:, None] | (units.life < roster.life))
    seen = roster.may_target & wanted & (gaps <= scan[:, None])
    seen &= _in_reach(roster, units, units.x, units.y, roster.radius)
    ranks = gaps + FAR * ~threats
    if may_be_set(roster.heals):
        ranks = jnp.where(roster.heals[:, None], FAR * units.life / roster.life, ranks)
    return _nearest(roster, ranks, seen)


def _is_threat(acts_alone: Array, target: Array, to: np.ndarray) -> Array:
    """A unit is a threat to the one that it aims at, and to all if it chooses its own targets."""
    return acts_alone | (target == to)


def _in_reach(roster: Roster, units: Units, x: Array, y: Array, radius: Array) -> Array:
    """Whether the ground lets each unit come within range of each body, as [unit, body, copies]."""
    shortfall = roster.terrain.shortfall(units.x[:, None], units.y[:, None], x, y)
    return ~roster.walks[:, None] | (shortfall <= roster.range[:, None] + radius)


def _attacker_to_answer(roster: Roster, units: Units, hears: Array) -> Array:
    """The enemy that hit each unit, or hit an ally calling for help, if the unit can attack it."""
    heard = computed(jnp.where(hears, units.attacker, NOBODY)).max(1)
    culprit = jnp.where(units.attacker != NOBODY, units.attacker, heard)
    answers = (roster.damage_to(of(units.kind, culprit)) > 0) & of(units.alive, culprit)
    answers &= (roster.speed > 0) | (towards(roster, units, culprit)[1] <= roster.range)
    return jnp.where(answers, culprit, NOBODY)


def _nearest(roster: Roster, gaps: Array, eligible: Array) -> Array:
    # The rank holds the unit's number in its last places: one minimum is quicker than an argmin.
    rank = ((gaps + 8) * RANK_STEPS).astype(jnp.int32) * roster.size + roster.number
    none = np.iinfo(np.int32).max
    best = computed(jnp.where(eligible, rank, none)).min(1)
    return jnp.where(best == none, NOBODY, best % roster.size)
