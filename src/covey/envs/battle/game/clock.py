"""Runs the rules for the loops of one step."""

from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from covey.envs.batching import copies_last
from covey.envs.battle.game.combat import fight
from covey.envs.battle.game.movement import separate, steer, walk
from covey.envs.battle.game.roster import Field, Roster
from covey.envs.battle.game.script import choose_targets, hunt
from covey.envs.battle.game.units import Units

LOOPS_A_STEP = 8
LOOPS_A_THOUGHT = 2  # how often units choose targets, steer and push
THOUGHTS = LOOPS_A_STEP // LOOPS_A_THOUGHT
DELAYS = (-1.0, 2.0)  # the range of what is added to a weapon's period


def make_clock(field: Field, scripted: np.ndarray, hunts: bool) -> Callable[[Units, Array], Units]:
    """A function that advances one copy's units [units] by a step, given uniform noise [units]."""

    def advance(units: Units, noise: Array) -> Units:
        roster = Roster(field, units.kind)
        delay = DELAYS[0] + noise * (DELAYS[1] - DELAYS[0])

        def think(thought: Array, units: Units) -> Units:
            units = choose_targets(roster, units, scripted, thought)
            course = steer(roster, units)

            def loop(_: Array, units: Units) -> Units:
                return fight(roster, walk(roster, units, course), delay)

            return separate(roster, jax.lax.fori_loop(0, LOOPS_A_THOUGHT, loop, units), course)

        units = hunt(roster, units, scripted) if hunts else units
        return jax.lax.fori_loop(0, THOUGHTS, think, units)

    return copies_last(advance)
