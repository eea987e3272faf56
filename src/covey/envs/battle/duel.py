"""A battle in which agents command both armies. The enemies see it turned half round."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.base import Env
from covey.envs.battle import names
from covey.envs.battle.army import Army, View, battle_spec, battle_step
from covey.envs.battle.data import SIDE, Draft, Map
from covey.envs.battle.draw import places_in_picture
from covey.envs.battle.env import BattleEnv, BattleState
from covey.envs.battle.game.units import NOBODY, Units
from covey.envs.battle.settings import BattleSettings
from covey.envs.battle.spotting import Spotted
from covey.types import Actions, TimeStep

# The fields of `Units` that `Army.order` changes.
_ORDERS = "target", "ordered", "recovering", "marching", "goal_x", "goal_y", "cooldown", "winding"


class DuelState(NamedTuple):
    battle: BattleState
    order: Array  # the units as the enemies number them: their own first
    last_actions: Array  # the enemies'
    spotted: Spotted | None  # by the enemies


class Duel(Env):
    def __init__(self, battle: Map | Draft, settings: BattleSettings) -> None:
        self.home, self.away = BattleEnv(battle, settings), Army(_other_side(battle), settings)
        start = jax.eval_shape(self._start, jax.random.key(0))
        home, away = jax.eval_shape(self._views, start, start)
        spec = battle_spec({"agent": (self.home.army, home), "enemy": (self.away, away)})
        allies, enemies = battle.types
        self.spec = replace(spec, symmetric=set(allies) == set(enemies))

    def reset(self, key: Array) -> tuple[DuelState, TimeStep]:
        state = self._start(key)
        return state, self._time_step(state, state)

    def step(self, state: DuelState, actions: Actions, key: Array) -> tuple[DuelState, TimeStep]:
        units, chosen = state.battle.units, actions["enemy"].discrete[:, 0]
        ordered = turned(self.away.order(turned(units, state.order), chosen), state.order.argsort())
        units = units._replace(**{name: getattr(ordered, name) for name in _ORDERS})
        battle = self.home.advance(state.battle._replace(units=units), actions, key)
        seen = turned(battle.units, state.order)
        spotted = self.away.spot(seen, jax.random.fold_in(key, 2), state.spotted)
        after = DuelState(battle, state.order, chosen, spotted)
        return after, self._time_step(after, state)

    def draw(self, state: DuelState) -> np.ndarray:
        """Each unit shows the number of the agent that commands it."""
        numbers = np.argsort(state.order)[self.home.field.allies :]
        return self.home.draw(state.battle, numbers.tolist())

    def places_in_picture(self, state: DuelState) -> np.ndarray:
        places, (allies, enemies) = places_in_picture(state.battle.units), self.home.battle.sizes
        return np.concatenate([places[:allies], places[state.order[:enemies]]])

    def observation_names(self, agent: str) -> list[str]:
        return names.observation_names(self._army(agent).sensors, int(agent.rpartition("_")[2]))

    def action_names(self, agent: str) -> list[str]:
        return names.action_names(self._army(agent).sensors)

    def _army(self, agent: str) -> Army:
        return self.home.army if agent in self.home.spec.agents else self.away

    def _start(self, key: Array) -> DuelState:
        """The enemies number themselves by type and place, and their opponents at random."""
        start_key, order_key = jax.random.split(key)
        battle, (n, m) = self.home.start(start_key), self.home.battle.sizes
        units = battle.units
        own = n + jnp.lexsort((-units.y[n:], -units.x[n:], units.kind[n:]))
        order = jnp.concatenate([own, jax.random.permutation(order_key, n)])
        spotted = self.away.spot(turned(units, order), jax.random.fold_in(order_key, 1))
        return DuelState(battle, order, jnp.full(m, -1, jnp.int32), spotted)

    def _views(self, state: DuelState, before: DuelState) -> tuple[View, View]:
        home = self.home.view(state.battle, before.battle.units)
        units, earlier = (turned(each.battle.units, state.order) for each in (state, before))
        away = self.away.view(units, earlier, state.last_actions, state.battle.time, state.spotted)
        return home, away

    def _time_step(self, state: DuelState, before: DuelState) -> TimeStep:
        home, away = self._views(state, before)
        home = home._replace(metrics=home.metrics | {"enemy_win_rate": away.metrics["win_rate"]})
        truncated = state.battle.time >= self.home.battle.limit
        return battle_step(self, {"agent": home, "enemy": away}, truncated)


def turned(units: Units, order: Array) -> Units:
    """Renumber the units, and turn the map half round. `order.argsort()` turns them back."""
    units, numbers = jax.tree.map(lambda x: x[order], units), order.argsort()
    named = {name: getattr(units, name) for name in ("target", "attacker", "victim")}
    return units._replace(
        **{name: SIDE - getattr(units, name) for name in ("x", "y", "goal_x", "goal_y")},
        **{name: -getattr(units, name) for name in ("facing_x", "facing_y")},
        **{name: jnp.where(x == NOBODY, x, numbers[x]) for name, x in named.items()},
    )


def _other_side(battle: Map | Draft) -> Map | Draft:
    """The battle as the enemies see it. It serves their observations, and can't be started."""
    terrain = "\n".join(row[::-1] for row in battle.picture)  # a picture is written from the north
    changes = {"allies": battle.enemies, "enemies": battle.allies, "terrain": terrain}
    if isinstance(battle, Map) and battle.types[0] != sorted(battle.types[1]):
        changes["enemy_types"] = ()
    return battle.model_copy(update=changes)
