"""One loop of attacks, damage, healing and regeneration."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from covey.envs.battle.game.roster import LOOPS_PER_SECOND, Roster, may_be_set
from covey.envs.battle.game.units import LONG_AGO, NOBODY, Line, Units, of, offsets, towards
from covey.system.compiler import computed

ARC = 0.98  # the cosine between a unit's facing and its target, at which it may attack
LEAST_DAMAGE = 0.5
SHIELD_DELAY, SHIELD_RATE = 10 * LOOPS_PER_SECOND, 2 / LOOPS_PER_SECOND
HEAL_RATE, HEAL_COST = 9 / LOOPS_PER_SECOND, 0.33
ENERGY_RATE, MOST_ENERGY = 0.5625 / LOOPS_PER_SECOND, 200.0


def fight(roster: Roster, units: Units, delay: Array) -> Units:
    """Run one loop of combat. An attack that starts now adds `delay` to its weapon's period."""
    units = _recover(roster, _take_hits(roster, _attack(roster, units, delay)))
    lost = (units.target != NOBODY) & ~(units.alive & of(units.alive, units.target))
    units = retarget(units, jnp.where(lost, NOBODY, units.target))
    return units._replace(ordered=units.ordered & ~lost)


def retarget(units: Units, target: Array) -> Units:
    """Set the units' targets. A change cancels a wind-up, and gives back its cooldown."""
    return _cancel(units, target != units.target)._replace(target=target)


def _cancel(units: Units, where: Array) -> Units:
    cancelled = where & (units.winding < LONG_AGO)
    return units._replace(
        winding=jnp.where(cancelled, LONG_AGO, units.winding),
        cooldown=jnp.where(cancelled, 0, units.cooldown),
    )


def _attack(roster: Roster, units: Units, delay: Array) -> Units:
    way, gap = towards(roster, units, units.target)
    units = _cancel(units, gap > roster.range + roster.slack)
    faces = way.x * units.facing_x + way.y * units.facing_y > ARC
    # A cooldown that ran out within this loop passes its remainder on to the next attack.
    cooldown = jnp.where(units.cooldown > 0, units.cooldown - 1, 0)
    starts = (units.target != NOBODY) & ~roster.heals & (cooldown <= 0)
    starts &= (gap <= roster.range) & faces & (units.speed == 0)
    winding = jnp.where(units.winding < LONG_AGO, units.winding - 1, LONG_AGO)
    units = units._replace(
        cooldown=jnp.where(starts, cooldown + roster.period + delay, jnp.maximum(cooldown, 0)),
        winding=jnp.where(starts, roster.wind_up, winding),
    )
    units = _cancel(units, _would_be_wasted(roster, units))
    made = units.winding <= 0
    return units._replace(
        winding=jnp.where(made, LONG_AGO, units.winding),
        recovering=jnp.where(made, roster.backswing, jnp.maximum(units.recovering - 1, 0)),
        victim=jnp.where(made, units.target, units.victim),
        landed=jnp.where(made, -gap.clip(0) * roster.flight, (units.landed + 1).clip(max=LONG_AGO)),
    )


def _would_be_wasted(roster: Roster, units: Units) -> Array:
    """Which units hold their fire, since earlier units' instant hits already kill their target."""
    fires = roster.instant & (units.winding <= 0)
    if not may_be_set(roster.instant):
        return fires
    damage = roster.damage_to(of(units.kind, units.target))
    damage = fires * (damage - of(roster.armour * (units.shields <= 0), units.target))
    earlier = (roster.number < roster.number[:, None]) & (units.target == units.target[:, None])
    dealt = jnp.where(earlier, computed(damage), 0).sum(1)
    return fires & (dealt >= of(units.life + units.shields, units.target))


def _take_hits(roster: Roster, units: Units) -> Units:
    explodes = roster.blast > 0
    landing: Any = sum(_is_due(units.landed - time) for time in roster.hit_times)
    way, gap = towards(roster, units, units.victim)
    if may_be_set(roster.reach):
        swings = (gap <= roster.reach) & (units.target == units.victim)
        landing *= swings | (roster.reach == 0)
    struck = units.victim[:, None] == roster.number
    if may_be_set(explodes):
        dx, dy = offsets(units)
        blasted = dx**2 + dy**2 <= (roster.blast[:, None] + roster.radius) ** 2
        struck = jnp.where(explodes[:, None], blasted, struck)
    hits = jnp.where(struck, computed(landing)[:, None], 0)
    for side in roster.field.sweeping_sides:
        sweeps = roster.sweep_length[side, None] > 0
        hits = hits.at[side].set(jnp.where(sweeps, _beams(roster, units, way, side), hits[side]))
    hits = computed(jnp.where(roster.damage > 0, hits, 0))

    count, raw = hits.sum(0), (hits * roster.damage).sum(0)
    # Shields take damage without armour. Armour counts once for each hit that gets through them.
    through = jnp.maximum(raw - units.shields, 0)
    piercing = jnp.ceil(count * through / jnp.maximum(raw, 1) - 1e-4)
    wound = jnp.maximum(through - piercing * roster.armour, piercing * LEAST_DAMAGE)
    life = jnp.where(explodes & (landing > 0), 0, jnp.maximum(units.life - wound, 0))
    killed_unexploded = explodes & units.alive & (life <= 0) & (landing == 0)
    return units._replace(
        life=life,
        shields=jnp.where(life > 0, jnp.maximum(units.shields - raw, 0), 0),
        unhurt=jnp.where(count > 0, 0, units.unhurt),
        attacker=jnp.maximum(
            units.attacker, jnp.where(hits > 0, roster.number[:, None], NOBODY).max(0)
        ),
        landed=jnp.where(killed_unexploded, -1, units.landed),  # so it goes off in the next loop
    )


def _is_due(time: Array) -> Array:
    """1 in the loop in which a count of loops passes 0, and 0 in any other."""
    return ((time >= 0) & (time < 1)).astype(int)


def _beams(roster: Roster, units: Units, way: Line, side: slice) -> Array:
    """How many beams of each unit of `side` pass over each unit now. They start at either end."""
    dx, dy = (z[side] for z in offsets(units))
    x, y, far, length, width, pace = (
        z[side, None] for z in (*way, roster.sweep_length, roster.sweep_width, roster.sweep_pace)
    )
    half = jnp.maximum(length - width, 0) / 2
    along, across = dx * x + dy * y - far, dy * x - dx * y
    passes = across.clip(-half, half)
    swept = along**2 + (across - passes) ** 2 <= (width / 2 + roster.radius) ** 2
    return swept * sum(
        _is_due((units.landed - time)[side, None] - (half + (-1) ** i * passes) * pace)
        for i, time in enumerate(roster.hit_times)
    )


def _recover(roster: Roster, units: Units) -> Units:
    gain, energy = roster.regeneration, units.energy
    if may_be_set(roster.heals):
        _, gap = towards(roster, units, units.target)
        heals = roster.heals & units.alive & (units.target != NOBODY) & (gap <= roster.range)
        need = of(roster.life - units.life, units.target)
        given = heals * jnp.minimum(jnp.minimum(HEAL_RATE, need), energy / HEAL_COST)
        gain += jnp.where(units.target[:, None] == roster.number, given[:, None], 0).sum(0)
        energy = jnp.minimum(energy - given * HEAL_COST + ENERGY_RATE * roster.heals, MOST_ENERGY)
    recharged = units.shields + SHIELD_RATE * (units.unhurt >= SHIELD_DELAY)
    return units._replace(
        life=jnp.minimum(units.life + gain, roster.life) * units.alive,
        shields=jnp.minimum(recharged, roster.shields) * units.alive,
        energy=energy,
        unhurt=jnp.minimum(units.unhurt + 1, LONG_AGO),
        uncalled=jnp.minimum(units.uncalled + 1, LONG_AGO),
    )
