"""A battle as a compiled environment."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.base import Env
from covey.envs.battle import scoring
from covey.envs.battle.data import Map
from covey.envs.battle.draw import draw
from covey.envs.battle.game.clock import make_clock
from covey.envs.battle.game.combat import retarget
from covey.envs.battle.game.roster import Roster
from covey.envs.battle.game.units import NOBODY, Units, muster
from covey.envs.battle.sensing import DIRECTIONS, FIRST_MOVE, FIRST_TARGET, STOP, Sensors
from covey.envs.battle.settings import BattleSettings
from covey.spaces.layout import make_spec
from covey.spaces.smac import NO_OP, smac_spaces
from covey.types import Actions, TimeStep

MOVE = 2.0  # how far away the point is that a move heads for
SCATTER = 0.2  # the standard deviation of where each scripted unit starts


class BattleState(NamedTuple):
    units: Units
    last_actions: Array
    time: Array


class BattleEnv(Env):
    def __init__(self, battle: Map, settings: BattleSettings) -> None:
        self.battle, self.settings = battle, settings
        roster = self.roster = Roster(battle)
        self.sensors = Sensors(battle, roster, settings)
        self._scripted = ~roster.is_ally | settings.scripted_allies
        self._advance = make_clock(roster, self._scripted, hunts=battle.attack_move == "allies")
        observed, _, state = jax.eval_shape(lambda: self._sense(self._start(jax.random.key(0))))
        spec = make_spec(
            *smac_spaces(roster.allies, observed.shape[1], self.sensors.actions),
            state_size=state.size,
            position_size=2,
            max_steps=battle.limit,
        )
        self.spec = replace(spec, all_act=True, masked=True, dead_action=NO_OP)

    def reset(self, key: Array) -> tuple[BattleState, TimeStep]:
        state = self._start(key)
        return state, self._show(state, state.units)

    def step(
        self, state: BattleState, actions: Actions, key: Array
    ) -> tuple[BattleState, TimeStep]:
        chosen = actions["agent"].discrete[:, 0]
        units = state.units if self.settings.scripted_allies else self._order(state.units, chosen)
        units = self._advance(units, jax.random.uniform(key, (self.roster.size,)))
        after = BattleState(units, chosen, state.time + 1)
        return after, self._show(after, state.units)

    def draw(self, state: BattleState) -> np.ndarray:
        return draw(self.roster, state.units, f"step {state.time}/{self.battle.limit}")

    def _start(self, key: Array) -> BattleState:
        roster, order = self.roster, self.battle.attack_move
        goal_key, place_key = jax.random.split(key)
        marches = isinstance(order, tuple)
        ends = np.broadcast_to(np.array(order if marches else 0, np.float32), (2, 2))
        goal = ends[0] + jax.random.uniform(goal_key) * (ends[1] - ends[0])
        goals = jnp.where(roster.is_ally, jnp.array(self.battle.enemies[0].at), goal)
        marching = np.where(roster.is_ally[:, 0], self.settings.scripted_allies, marches)
        south = jnp.full(roster.size, -np.pi / 2, jnp.float32)
        units = muster(roster, south, marching, goals)
        scatter = SCATTER * (self._scripted & (roster.speed > 0))[:, 0]
        dx, dy = scatter * jax.random.normal(place_key, (2, roster.size))
        units = units._replace(x=units.x + dx, y=units.y + dy)
        return BattleState(units, jnp.full(roster.allies, -1, jnp.int32), jnp.int32(0))

    def _order(self, units: Units, chosen: Array) -> Units:
        """The game ignores an order that a unit can't carry out, such as shooting a flier."""
        roster, rest = self.roster, (0, self.roster.enemies)
        slot = chosen[:, None] - FIRST_TARGET == np.arange(roster.enemies)
        possible = np.take_along_axis(
            roster.may_target[: roster.allies, :, 0], self.sensors.aims, 1
        )
        attacks = (slot & possible & units.alive[self.sensors.aims]).any(1)
        aim = jnp.where(attacks, jnp.where(slot, self.sensors.aims, 0).sum(1), NOBODY)
        obeys = jnp.pad(attacks | ((chosen >= STOP) & (chosen < FIRST_TARGET)), rest) & units.alive
        heading = jnp.pad(chosen - FIRST_MOVE, rest, constant_values=-1)
        offset = MOVE * ((heading[:, None] == np.arange(4))[..., None] * DIRECTIONS).sum(1)
        target = jnp.where(obeys, jnp.pad(aim, rest), units.target)
        return retarget(units, target)._replace(
            recovering=jnp.where(obeys, 0, units.recovering),
            marching=jnp.where(obeys, offset.any(1), units.marching),
            goal_x=jnp.where(obeys, units.x + offset[:, 0], units.goal_x),
            goal_y=jnp.where(obeys, units.y + offset[:, 1], units.goal_y),
        )

    def _sense(self, state: BattleState) -> tuple[Array, Array, Array]:
        units, last, time = state
        masks, progress = self.sensors.masks(units), time / self.battle.limit
        observed = self.sensors.observations(units, masks, last, progress)
        return observed, masks, self.sensors.state(units, last, progress)

    def _show(self, state: BattleState, before: Units) -> TimeStep:
        units, n = state.units, self.roster.allies
        observed, masks, global_state = self._sense(state)
        result = scoring.judge(self.roster, units)
        return self.time_step(
            {"agent": observed},
            masks={"agent": masks},
            state=global_state,
            position=jnp.stack([units.x[:n], units.y[:n]], -1),
            reward=scoring.reward(self.roster, self.settings, before, units, result),
            terminated=result.over,
            truncated=state.time >= self.battle.limit,
            metrics={
                "win_rate": result.won,
                "dead_allies": (~units.alive[:n]).sum(),
                "dead_enemies": (~units.alive[n:]).sum(),
            },
        )
