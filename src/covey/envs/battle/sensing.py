"""SMAC's action masks, observations and state, for one copy."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.battle.data import SIDE, Map, kinds
from covey.envs.battle.game.combat import MOST_ENERGY
from covey.envs.battle.game.roster import Roster
from covey.envs.battle.game.terrain import MARGIN
from covey.envs.battle.game.units import Units
from covey.envs.battle.settings import BattleSettings
from covey.errors import InputError

STOP, FIRST_MOVE, FIRST_TARGET = 1, 2, 6  # 0 is the no-op
DIRECTIONS = np.array([(0, 1), (0, -1), (1, 0), (-1, 0)], np.float32)  # north, south, east, west
SIGHT, TARGETING = 9.0, 6.0


class Sensors:
    def __init__(self, battle: Map, roster: Roster, settings: BattleSettings) -> None:
        self.roster, self.settings, n = roster, settings, roster.allies
        self.actions = FIRST_TARGET + roster.enemies
        self.sides = self.allies, self.enemies = slice(0, n), slice(n, None)
        types = kinds(battle.allies), list(battle.enemy_types) or kinds(battle.enemies)
        if sorted(types[1]) != kinds(battle.enemies):
            raise InputError(f"enemy_types must order these: {', '.join(kinds(battle.enemies))}.")
        bits = max(map(len, types))
        numbers = [types[i >= n].index(name) for i, name in enumerate(roster.names)]
        self.types = np.eye(bits, dtype=np.float32)[numbers, : bits * (bits > 1)]
        # Whom each attack action is aimed at. A healer's are aimed at allies.
        slots = np.arange(roster.enemies)
        self.aims = np.where(roster.heals[:n], np.minimum(slots, n - 1), n + slots)
        self.aimable = ~roster.heals[:n] | ((slots < n) & ~roster.heals[self.aims, 0])
        self.others = np.array([[j for j in range(n) if j != i] for i in range(n)], int)

    def masks(self, units: Units) -> Array:
        x, y, alive = (part[self.allies, None] for part in (units.x, units.y, units.alive))
        moves = self.roster.terrain.is_walkable(x + DIRECTIONS[:, 0], y + DIRECTIONS[:, 1])
        near = (units.x[self.aims] - x) ** 2 + (units.y[self.aims] - y) ** 2 <= TARGETING**2
        attacks = near & units.alive[self.aims] & self.aimable
        return jnp.concatenate([~alive, alive, moves & alive, attacks & alive], -1)

    def observations(self, units: Units, masks: Array, last: Array, progress: Array) -> Array:
        s, n = self.settings, self.roster.allies
        everyone = np.broadcast_to(np.arange(n, self.roster.size), (n, self.roster.enemies))
        allies = self._traits(units, self.allies, s.obs_all_health)
        if s.obs_last_action:
            allies = jnp.concatenate([allies, self._one_hot(last)], -1)
        enemies = self._traits(units, self.enemies, s.obs_all_health)
        parts = [
            masks[:, FIRST_MOVE:FIRST_TARGET],
            self._seen(units, everyone, masks[:, FIRST_TARGET:], enemies[everyone - n]),
            self._seen(units, self.others, jnp.ones(self.others.shape), allies[self.others]),
            self._traits(units, self.allies, s.obs_all_health or s.obs_own_health),
        ]
        seen = jnp.where(units.alive[self.allies, None], jnp.concatenate(parts, -1), 0)
        if not s.obs_timestep_number:
            return seen
        blank = jnp.zeros((n, int(s.obs_timestep_blank)))
        return jnp.concatenate([seen, blank, jnp.full((n, 1), progress)], -1)

    def state(self, units: Units, last: Array, progress: Array) -> Array:
        roster, s = self.roster, self.settings
        cooldown = units.cooldown / roster.cooldown_scale[:, 0]
        readiness = jnp.where(roster.heals[:, 0], units.energy / MOST_ENERGY, cooldown)
        place = (jnp.stack([units.x, units.y], -1) - SIDE / 2) / (SIDE - 2 * MARGIN)
        blocks = []
        for side in self.sides:
            life, rest = jnp.split(self._traits(units, side, True), [1], -1)
            own = [readiness[side, None]] * (side == self.allies)
            block = jnp.concatenate([life, *own, place[side], rest], -1)
            blocks.append(jnp.where(units.alive[side, None], block, 0).ravel())
        blocks += [self._one_hot(last).ravel()] * s.state_last_action
        return jnp.concatenate(blocks + [progress[None]] * s.state_timestep_number)

    def _traits(self, units: Units, side: slice, health: bool) -> Array:
        """Life, shields if the side has any, and type."""
        roster = self.roster
        life = units.life[side, None] / roster.life[side]
        shields = units.shields[side, None] / np.maximum(roster.shields[side], 1e-6)
        shown = [life, shields][: health * (1 + roster.shields[side].any())]
        return jnp.concatenate([*shown, self.types[side]], -1)

    def _seen(self, units: Units, whom: np.ndarray, flag: Array, traits: Array) -> Array:
        dx, dy = ((part[whom] - part[self.allies, None]) / SIGHT for part in (units.x, units.y))
        distance = jnp.sqrt(dx**2 + dy**2)
        block = jnp.concatenate([jnp.stack([flag, distance, dx, dy], -1), traits], -1)
        visible = units.alive[whom] & (distance < 1)
        return jnp.where(visible[..., None], block, 0).reshape(len(whom), block[0].size)

    def _one_hot(self, actions: Array) -> Array:
        return jax.nn.one_hot(actions, self.actions)
