"""Runs the rules for the loops of one step."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from covey.envs.battle.game.combat import fight
from covey.envs.battle.game.movement import separate, steer, walk
from covey.envs.battle.game.roster import Roster
from covey.envs.battle.game.script import choose_targets
from covey.envs.battle.game.units import Units
from covey.types import Array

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

    return _copies_last(advance)


def _copies_last(function: Callable[..., Any]) -> Callable[..., Any]:
    """Offer a function of arrays [units, copies] as one of [units], for `vmap` to map."""

    @jax.custom_batching.custom_vmap
    def one(*arguments: Any) -> Any:
        result = function(*jax.tree.map(lambda x: x[:, None], arguments))
        return jax.tree.map(lambda x: x[:, 0], result)

    @one.def_vmap
    def many(copies: int, _: Any, *arguments: Any) -> tuple[Any, Any]:
        columns = jax.tree.map(lambda x: jnp.broadcast_to(x, (copies, x.shape[-1])).T, arguments)
        result = jax.tree.map(jnp.transpose, function(*columns))
        return result, jax.tree.map(lambda _: True, result)

    return one
