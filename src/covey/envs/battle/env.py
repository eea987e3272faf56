"""A battle as a compiled environment."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.base import Env
from covey.envs.battle import scoring
from covey.envs.battle.data import Draft, Map
from covey.envs.battle.draw import draw
from covey.envs.battle.game.clock import THOUGHTS, make_clock
from covey.envs.battle.game.combat import retarget
from covey.envs.battle.game.roster import Field, Roster
from covey.envs.battle.game.units import NOBODY, Units, muster
from covey.envs.battle.sensing import DIRECTIONS, FIRST_MOVE, FIRST_TARGET, STOP, Sensors
from covey.envs.battle.settings import BattleSettings
from covey.envs.battle.starts import make_start
from covey.spaces.layout import make_spec
from covey.spaces.smac import NO_OP, smac_spaces
from covey.types import Actions, TimeStep

MOVE = 2.0  # how far away the point is that a move heads for


class BattleState(NamedTuple):
    units: Units
    last_actions: Array
    time: Array


class BattleEnv(Env):
    def __init__(self, battle: Map | Draft, settings: BattleSettings) -> None:
        self.battle, self.settings = battle, settings
        field = self.field = Field(battle)
        self.sensors = Sensors(battle, field, settings)
        self._is_ally = np.arange(field.size) < field.allies
        self._scripted = ~self._is_ally | settings.scripted_allies
        self._deploy = make_start(battle, field)
        self._advance = make_clock(field, self._scripted[:, None], battle.attack_move == "allies")
        observed, _, state = jax.eval_shape(lambda: self._sense(self._start(jax.random.key(0))))
        spec = make_spec(
            *smac_spaces(field.allies, observed.shape[1], self.sensors.actions),
            state_size=state.size,
            position_size=2,
            max_steps=battle.limit,
            entities={"agent": self.sensors.entities(observed.shape[1])},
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
        units = self._advance(units, jax.random.uniform(key, (self.field.size,)))
        after = BattleState(units, chosen, state.time + 1)
        return after, self._show(after, state.units)

    def draw(self, state: BattleState) -> np.ndarray:
        caption = f"step {state.time}/{self.battle.limit}"
        return draw(self.field, state.units, caption)

    def roster(self, units: Units) -> Roster:
        return Roster(self.field, units.kind[:, None])

    def _start(self, key: Array) -> BattleState:
        deploy_key, other_key = jax.random.split(key)
        kind, place = self._deploy(deploy_key)
        draws = jax.random.uniform(other_key, (self.field.size + 1,))
        # An agent's unit looks round as soon as it has been told to stop.
        looks_at = (draws[1:] * THOUGHTS * self._scripted).astype(jnp.int32)
        roster = Roster(self.field, kind[:, None])
        units = muster(roster, place, *self._march(place, draws[0]), looks_at)
        return BattleState(units, jnp.full(self.field.allies, -1, jnp.int32), jnp.int32(0))

    def _march(self, place: Array, draw: Array) -> tuple[Array, Array]:
        """Each unit's goal, and whether it has one. An army keeps its formation on the way."""
        order, n, is_ally = self.battle.attack_move, self.field.allies, self._is_ally
        marches = isinstance(order, tuple)
        ends = np.broadcast_to(np.array(order if marches else 0, np.float32), (2, 2))
        allies, enemies = place[:n].mean(0), place[n:].mean(0)
        point = ends[0] + draw * (ends[1] - ends[0])
        goal = place + jnp.where(is_ally[:, None], enemies - allies, point - enemies)
        return goal, jnp.where(is_ally, self.settings.scripted_allies, marches)

    def _order(self, units: Units, chosen: Array) -> Units:
        """The game ignores an order that a unit can't carry out, such as shooting a flier."""
        roster, (n, m) = self.roster(units), self.battle.sizes
        rest, slot = (0, m), chosen - FIRST_TARGET
        possible = self.sensors.aimed_at(roster, roster.may_target[:n, :, 0] & units.alive)
        attacks = ((slot[:, None] == np.arange(m)) & possible).any(1)
        aim = jnp.where(attacks, slot + n * ~roster.heals[:n, 0], NOBODY)
        obeys = jnp.pad(attacks | ((chosen >= STOP) & (chosen < FIRST_TARGET)), rest) & units.alive
        heading = jnp.pad(chosen - FIRST_MOVE, rest, constant_values=-1)
        offset = MOVE * ((heading[:, None] == np.arange(4))[..., None] * DIRECTIONS).sum(1)
        target = jnp.where(obeys, jnp.pad(aim, rest), units.target)
        return retarget(units, target)._replace(
            ordered=jnp.where(obeys, jnp.pad(chosen != STOP, rest), units.ordered),
            recovering=jnp.where(obeys, 0, units.recovering),
            marching=jnp.where(obeys, offset.any(1), units.marching),
            goal_x=jnp.where(obeys, units.x + offset[:, 0], units.goal_x),
            goal_y=jnp.where(obeys, units.y + offset[:, 1], units.goal_y),
        )

    def _sense(self, state: BattleState) -> tuple[Array, Array, Array]:
        units, last, time = state
        roster, progress = self.roster(units), time / self.battle.limit
        masks = self.sensors.masks(roster, units)
        observed = self.sensors.observations(roster, units, masks, last, progress)
        return observed, masks, self.sensors.state(roster, units, last, progress)

    def _show(self, state: BattleState, before: Units) -> TimeStep:
        units, n, roster = state.units, self.field.allies, self.roster(state.units)
        observed, masks, global_state = self._sense(state)
        result = scoring.judge(roster, units)
        return self.time_step(
            {"agent": observed},
            masks={"agent": masks},
            state=global_state,
            position=jnp.stack([units.x[:n], units.y[:n]], -1),
            reward=scoring.reward(roster, self.settings, before, units, result),
            terminated=result.over,
            truncated=state.time >= self.battle.limit,
            metrics={
                "win_rate": result.won,
                "dead_allies": (~units.alive[:n]).sum(),
                "dead_enemies": (~units.alive[n:]).sum(),
            },
        )
