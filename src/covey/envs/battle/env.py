"""A battle as a compiled environment."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.base import Env
from covey.envs.battle import names
from covey.envs.battle.army import Army, View, battle_spec, battle_step
from covey.envs.battle.data import Draft, Map
from covey.envs.battle.draw import draw, places_in_picture
from covey.envs.battle.game.clock import ROUNDS_PER_STEP, make_clock
from covey.envs.battle.game.roster import Roster
from covey.envs.battle.game.units import Units, new_units
from covey.envs.battle.settings import BattleSettings
from covey.envs.battle.spotting import Spotted
from covey.envs.battle.starts import make_start
from covey.types import Actions, TimeStep


class BattleState(NamedTuple):
    units: Units
    last_actions: Array
    time: Array
    spotted: Spotted | None


class BattleEnv(Env):
    def __init__(self, battle: Map | Draft, settings: BattleSettings) -> None:
        self.battle, self.settings = battle, settings
        self.army = Army(battle, settings)
        field = self.field = self.army.field
        self._is_ally = np.arange(field.size) < field.allies
        self._scripted = np.where(
            self._is_ally, settings.scripted_allies, settings.enemy == "script"
        )
        self._deploy = make_start(battle, field)
        self._advance = make_clock(battle, field, self._scripted[:, None])
        start = jax.eval_shape(self.start, jax.random.key(0))
        view = jax.eval_shape(self.view, start, start.units)
        self.spec = battle_spec({"agent": (self.army, view)})

    def reset(self, key: Array) -> tuple[BattleState, TimeStep]:
        state = self.start(key)
        return state, self._time_step(state, state.units)

    def step(
        self, state: BattleState, actions: Actions, key: Array
    ) -> tuple[BattleState, TimeStep]:
        after = self.advance(state, actions, key)
        return after, self._time_step(after, state.units)

    def advance(self, state: BattleState, actions: Actions, key: Array) -> BattleState:
        units, chosen = state.units, actions["agent"].discrete[:, 0]
        units = units if self.settings.scripted_allies else self.army.order(units, chosen)
        units = self._advance(units, jax.random.uniform(key, (self.field.size,)))
        spotted = self.army.spot(units, jax.random.fold_in(key, 1), state.spotted)
        return BattleState(units, chosen, state.time + 1, spotted)

    def draw(self, state: BattleState, enemy_numbers: Sequence[int] = ()) -> np.ndarray:
        numbers = [*range(self.field.allies), *(enemy_numbers or range(self.field.enemies))]
        return draw(self.field, state.units, f"step {state.time}/{self.battle.limit}", numbers)

    def places_in_picture(self, state: BattleState) -> np.ndarray:
        return places_in_picture(state.units)[: self.field.allies]

    def observation_names(self, agent: str) -> list[str]:
        return names.observation_names(self.army.sensors, self.spec.agents.index(agent))

    def action_names(self, agent: str) -> list[str]:
        return names.action_names(self.army.sensors)

    def start(self, key: Array) -> BattleState:
        deploy_key, other_key = jax.random.split(key)
        kind, place = self._deploy(deploy_key)
        draws = jax.random.uniform(other_key, (self.field.size + 1,))
        # An agent's unit scans for a target as soon as it has been told to stop.
        looks_at = (draws[1:] * ROUNDS_PER_STEP * self._scripted).astype(jnp.int32)
        roster = Roster(self.field, kind[:, None])
        units = new_units(roster, place, *self._march(place, draws[0]), looks_at)
        spotted = self.army.spot(units, jax.random.fold_in(other_key, 1))
        return BattleState(units, jnp.full(self.field.allies, -1, jnp.int32), jnp.int32(0), spotted)

    def _march(self, place: Array, draw: Array) -> tuple[Array, Array]:
        """Each unit's goal, and whether it has one. An army keeps its formation on the way."""
        order, n, is_ally = self.battle.attack_move, self.field.allies, self._is_ally
        marches = isinstance(order, tuple)
        ends = np.broadcast_to(np.array(order if marches else 0, np.float32), (2, 2))
        allies, enemies = place[:n].mean(0), place[n:].mean(0)
        point = ends[0] + draw * (ends[1] - ends[0])
        goal = place + jnp.where(is_ally[:, None], enemies - allies, point - enemies)
        return goal, jnp.asarray(self._scripted & (is_ally | marches))

    def view(self, state: BattleState, before: Units) -> View:
        return self.army.view(state.units, before, state.last_actions, state.time, state.spotted)

    def _time_step(self, state: BattleState, before: Units) -> TimeStep:
        views = {"agent": self.view(state, before)}
        return battle_step(self, views, truncated=state.time >= self.battle.limit)
