"""Runs the rules for the loops of one step."""

from collections.abc import Callable

import jax
import numpy as np
from jax import Array

from covey.envs.batching import copies_last
from covey.envs.battle.game.combat import fight
from covey.envs.battle.game.movement import separate, steer, walk
from covey.envs.battle.game.roster import Roster
from covey.envs.battle.game.script import choose_targets
from covey.envs.battle.game.units import Units

LOOPS_A_STEP = 8
LOOPS_A_THOUGHT = 2  # how often units look for targets, steer and push
DELAYS = (-1.0, 2.0)  # the range of what is added to a weapon's period


def make_clock(
    roster: Roster, scripted: np.ndarray, hunts: bool
) -> Callable[[Units, Array], Units]:
    """A function that advances one copy's units [units] by a step, given uniform noise [units]."""

    def advance(units: Units, noise: Array) -> Units:
        delay = DELAYS[0] + noise * (DELAYS[1] - DELAYS[0])

        def think(_: Array, units: Units) -> Units:
            units, course = steer(roster, choose_targets(roster, units, scripted, hunts))

            def loop(_: Array, units: Units) -> Units:
                return fight(roster, walk(roster, units, course), delay)

            return separate(roster, jax.lax.fori_loop(0, LOOPS_A_THOUGHT, loop, units))

        return jax.lax.fori_loop(0, LOOPS_A_STEP // LOOPS_A_THOUGHT, think, units)

    return copies_last(advance)
