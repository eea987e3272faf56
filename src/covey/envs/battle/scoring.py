"""SMAC's end of an episode, and its reward."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from covey.envs.battle.game.roster import Roster
from covey.envs.battle.game.units import Units
from covey.envs.battle.settings import BattleSettings


class Result(NamedTuple):
    won: Array
    lost: Array
    over: Array  # also when both sides fall at once


def judge(roster: Roster, units: Units) -> Result:
    """Decide whether the battle is won or lost. A side with only healers left is beaten."""
    n = roster.field.allies
    fighting = units.alive & ~roster.heals[:, 0]
    allies, enemies = fighting[:n].any(), fighting[n:].any()
    lost = ~allies & (enemies | roster.heals[:n].any())
    return Result(won=allies & ~enemies, lost=lost, over=~(allies & enemies))


def reward(roster: Roster, s: BattleSettings, before: Units, after: Units, result: Result) -> Array:
    n = roster.field.allies
    harm = before.life + before.shields - after.life - after.shields
    harm += s.reward_death_value * (before.alive & ~after.alive)
    dealt = harm[n:].sum()
    if s.reward_sparse:
        raw = 1.0 * result.won - result.lost
    else:
        penalty = s.reward_negative_scale * harm[:n].sum()
        gain = abs(dealt) if s.reward_regeneration else jnp.maximum(dealt, 0)
        raw = gain if s.reward_only_positive else dealt - penalty
        raw += s.reward_win * result.won + s.reward_defeat * result.lost
    most = s.reward_win + (s.reward_death_value + roster.life + roster.shields)[n:].sum()
    return raw * (s.reward_scale_rate / most) if s.reward_scale else raw
