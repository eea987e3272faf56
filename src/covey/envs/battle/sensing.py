"""SMAC's and SMACv2's action masks, observations and state, for one copy."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.battle.data import SIDE, Draft, Map
from covey.envs.battle.game.combat import MOST_ENERGY
from covey.envs.battle.game.roster import Field, Roster, may_be_set
from covey.envs.battle.game.units import LONG_AGO, Units, squared_distances
from covey.envs.battle.settings import BattleSettings
from covey.types import Entities

STOP, FIRST_MOVE, FIRST_TARGET = 1, 2, 6  # 0 is the no-op
DIRECTIONS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)], np.float32)  # north, south, east, west
SIGHT, TARGETING = 9.0, 6.0  # in SMAC. In SMACv2 each kind of unit has its own.


class Side(NamedTuple):
    rows: slice
    types: np.ndarray  # [kinds, bits]: their one-hots
    has_shields: bool


class Sensors:
    def __init__(self, battle: Map | Draft, field: Field, settings: BattleSettings) -> None:
        self.battle, self.field, self.settings, n = battle, field, settings, field.allies
        self.actions = FIRST_TARGET + field.enemies
        most_types = max(map(len, battle.types))
        bits = most_types if most_types > 1 else 0  # SMAC leaves out a one-hot of a single type

        def side(rows: slice, types: list[str]) -> Side:
            hot = [[name in types[i : i + 1] for i in range(bits)] for name in field.names]
            shields = any(battle.unit(name).shields for name in types)
            return Side(rows, np.array(hot, np.float32), shields)

        self.allies, self.enemies = map(side, (slice(0, n), slice(n, None)), battle.types)
        self.others = np.array([[j for j in range(n) if j != i] for i in range(n)], int)

    def aimed_at(self, roster: Roster, pairs: Any) -> Array:
        """From flags [allies, units], pick each attack action's target. A healer's are allies."""
        n, m = self.field.allies, self.field.enemies
        if not may_be_set(roster.heals):
            return pairs[:, n:]
        patients = jnp.pad(pairs[:, :n] & ~roster.heals[:n, 0], [(0, 0), (0, m)])[:, :m]
        return jnp.where(roster.heals[:n], patients, pairs[:, n:])

    def masks(self, roster: Roster, units: Units) -> Array:
        x, y, alive = (part[self.allies.rows, None] for part in (units.x, units.y, units.alive))
        moves = roster.terrain.is_walkable(x + DIRECTIONS[:, 0], y + DIRECTIONS[:, 1])
        near = squared_distances(units, self.field.allies) <= self.ranges(roster)[1] ** 2
        attacks = self.aimed_at(roster, near & units.alive)
        return jnp.concatenate([~alive, alive, moves & alive, attacks & alive], -1)

    def observations(
        self, roster: Roster, units: Units, masks: Array, shown: Any, last: Array, progress: Array
    ) -> Array:
        """Each ally's observation. An enemy in sight is left out unless it is `shown` to it."""
        s, n, own = self.settings, self.field.allies, self.allies.rows
        all_enemies = np.broadcast_to(np.arange(n, roster.size), (n, self.field.enemies))
        allies = self._unit_features(roster, units, self.allies, s.obs_all_health)
        if s.obs_last_action:
            allies = jnp.concatenate([allies, self._one_hot(last)], -1)
        enemies = self._unit_features(roster, units, self.enemies, s.obs_all_health)
        enemies = jnp.broadcast_to(enemies, (n, *enemies.shape))
        sight = self.ranges(roster)[0]
        place = jnp.stack([units.x[own], units.y[own]], -1) / SIDE
        parts = [
            masks[:, FIRST_MOVE:FIRST_TARGET],
            self._seen(units, sight, all_enemies, masks[:, FIRST_TARGET:], enemies, shown),
            self._seen(units, sight, self.others, jnp.ones(self.others.shape), allies[self.others]),
        ]
        if s.obs_all_health or s.obs_own_health:
            parts += self._health(roster, units, self.allies)
        if isinstance(self.battle, Draft):
            parts.append(place)
        parts.append(self._unit_features(roster, units, self.allies, health=False))
        seen = jnp.where(units.alive[own, None], jnp.concatenate(parts, -1), 0)
        if not s.obs_timestep_number:
            return seen
        blank = jnp.zeros((n, int(s.obs_timestep_blank)))
        return jnp.concatenate([seen, blank, jnp.full((n, 1), progress)], -1)

    def entities(self, observation_size: int) -> list[Entities]:
        """Where the enemies and the allies are in an observation."""
        s, n, m, bits = self.settings, *self.battle.sizes, self.allies.types.shape[1]
        enemy, ally = (
            4 + s.obs_all_health * (1 + side.has_shields) + bits
            for side in (self.enemies, self.allies)
        )
        ally += s.obs_last_action * self.actions
        enemies = Entities("enemies", len(DIRECTIONS), m, enemy, first_action=FIRST_TARGET)
        allies = Entities("allies", enemies.start + m * enemy, n - 1, ally)
        types = self.battle.types[0]
        healers = [i for i, name in enumerate(types) if self.battle.unit(name).heals]
        if bits and len(healers) == 1:
            end = observation_size - s.obs_timestep_number * (1 + s.obs_timestep_blank)
            allies = replace(allies, first_action=FIRST_TARGET, aimed_if=end - bits + healers[0])
        return [enemies, allies]

    def state(self, roster: Roster, units: Units, last: Array, progress: Array) -> Array:
        s = self.settings
        # The game starts a cooldown only when the wind-up is over.
        cooldown = units.cooldown * (units.winding >= LONG_AGO) / roster.cooldown_scale[:, 0]
        readiness = jnp.where(roster.heals[:, 0], units.energy / MOST_ENERGY, cooldown)
        place = (jnp.stack([units.x, units.y], -1) - SIDE / 2) / (SIDE - 2 * self.battle.margin)
        blocks = []
        for side in self.allies, self.enemies:
            life, rest = jnp.split(self._unit_features(roster, units, side, True), [1], -1)
            own = [readiness[side.rows, None]] if side is self.allies else []
            block = jnp.concatenate([life, *own, place[side.rows], rest], -1)
            blocks.append(jnp.where(units.alive[side.rows, None], block, 0).ravel())
        if s.state_last_action:
            blocks.append(self._one_hot(last).ravel())
        if s.state_timestep_number:
            blocks.append(progress[None])
        return jnp.concatenate(blocks)

    def ranges(self, roster: Roster) -> tuple[Any, Any]:
        """How far each ally sees, and how far it may be ordered to attack."""
        if isinstance(self.battle, Map):
            return SIGHT, TARGETING
        race, own = self.battle.race, self.allies.rows
        targeting = [race.targeting[race.units.index(name)] for name in self.field.names]
        return roster.sight[own], roster.by_kind(targeting)[own]

    def _health(self, roster: Roster, units: Units, side: Side) -> list[Array]:
        life = units.life[side.rows, None] / roster.life[side.rows]
        shields = units.shields[side.rows, None] / jnp.maximum(roster.shields[side.rows], 1e-6)
        return [life, shields] if side.has_shields else [life]

    def _unit_features(self, roster: Roster, units: Units, side: Side, health: bool) -> Array:
        """Each unit's one-hot type, after its life and any shields if `health` is set."""
        types = jnp.asarray(side.types)[units.kind[side.rows]]
        return jnp.concatenate([*self._health(roster, units, side), types], -1) if health else types

    def _seen(
        self,
        units: Units,
        sight: Any,
        whom: np.ndarray,
        flag: Array,
        traits: Array,
        shown: Any = True,
    ) -> Array:
        """Each ally's rows for the units in `whom`. Those that it can't see are zeros."""
        dx, dy = ((z[whom] - z[self.allies.rows, None]) / sight for z in (units.x, units.y))
        distance = jnp.sqrt(dx**2 + dy**2)
        block = jnp.concatenate([jnp.stack([flag, distance, dx, dy], -1), traits], -1)
        visible = units.alive[whom] & (distance < 1) & shown
        return jnp.where(visible[..., None], block, 0).reshape(len(whom), block[0].size)

    def _one_hot(self, actions: Array) -> Array:
        return jax.nn.one_hot(actions, self.actions)
