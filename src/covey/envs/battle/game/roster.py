"""What stays the same through a battle: each unit's figures, and where it starts."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from covey.envs.battle.data import SIDE, Map, Squad, Unit, Weapon
from covey.envs.battle.game.terrain import Terrain, terrain_of
from covey.errors import InputError

LOOPS_A_SECOND = 16
PACKING = 0.918  # the game creates units this many diameters apart, on a square grid
NO_WEAPON = Weapon(damage=1, period=1, wind_up=0, backswing=0, range=4)  # the range of healing


class Roster:
    """Allies come first. Figures are columns [units, 1], and times are in loops."""

    def __init__(self, battle: Map) -> None:
        self.terrain = terrain_of(tuple(battle.picture))
        allies = _deploy(battle, battle.allies, self.terrain, _spiral())
        # A mirror image, since of two like formations side by side, one has the better front.
        enemies = _deploy(battle, battle.enemies, self.terrain, _spiral() * [-1, 1])
        placed = sorted(allies) + enemies  # SMAC numbers allies by type, then x, then y
        self.allies, self.enemies, self.size = len(allies), len(enemies), len(placed)
        self.names = [name for name, _, _ in placed]
        self.start = np.array([place for _, *place in placed], np.float32)
        self._units = [battle.unit(name) for name in self.names]
        self.number = np.arange(self.size, dtype=np.int32)[:, None]
        self.is_ally = self.number < self.allies

        self.life = self._each(lambda u: u.life)
        self.shields = self._each(lambda u: u.shields)
        self.armour = self._each(lambda u: u.armour)
        self.regeneration = self._each(lambda u: u.regeneration / LOOPS_A_SECOND)
        self.radius = self._each(lambda u: u.radius)
        self.speed = self._each(lambda u: u.speed / LOOPS_A_SECOND)
        self.acceleration = self._each(lambda u: u.acceleration / LOOPS_A_SECOND**2)
        self.sight = self._each(lambda u: u.sight)
        self.cooldown_scale = self._each(lambda u: u.cooldown_scale)
        self.heals = self._each(lambda u: u.heals) > 0
        self.walks, self.strides, self.flies = (
            np.array([[unit.moves_by == way] for unit in self._units])
            for way in ("walking", "striding", "flying")
        )

        self.period = self._weapons(lambda w: w.period * LOOPS_A_SECOND)
        self.wind_up = self._weapons(lambda w: w.wind_up * LOOPS_A_SECOND)
        self.backswing = self._weapons(lambda w: w.backswing * LOOPS_A_SECOND)
        self.range = self._weapons(lambda w: w.range)
        self.slack = self._weapons(lambda w: w.slack)
        self.reach = self._weapons(lambda w: w.reach)
        self.blast = self._weapons(lambda w: w.blast)
        self.sweep_length = self._weapons(lambda w: w.sweep[0])
        self.sweep_width = self._weapons(lambda w: w.sweep[1])
        self.flight = self._weapons(lambda w: w.missile_speed and LOOPS_A_SECOND / w.missile_speed)
        self.hit_times = [
            self._weapons(lambda w, i=i: w.hits[i] * LOOPS_A_SECOND if w.hits[i:] else np.inf)  # type: ignore[misc]
            for i in range(max(len((unit.weapon or NO_WEAPON).hits) for unit in self._units))
        ]

        # [attacker, target, 1]
        self.opposed = self.is_ally[:, None] != self.is_ally
        self.other = self.number[:, None] != self.number
        self.damage = self._pairs(_damage) * self.opposed
        patient = self._pairs(lambda a, b: a.heals and "biological" in b.attributes) > 0
        self.may_target = (self.damage > 0) | (patient & ~self.opposed & self.other)
        self.touching = self.radius[:, None] + self.radius

    def _each(self, figure: Callable[[Unit], Any]) -> np.ndarray:
        return np.array([[figure(unit)] for unit in self._units], np.float32)

    def _weapons(self, figure: Callable[[Weapon], Any]) -> np.ndarray:
        return self._each(lambda unit: figure(unit.weapon or NO_WEAPON))

    def _pairs(self, figure: Callable[[Unit, Unit], Any]) -> np.ndarray:
        return np.array([[[figure(a, b)] for b in self._units] for a in self._units], np.float32)


def _damage(attacker: Unit, target: Unit) -> float:
    weapon = attacker.weapon
    if not weapon or (target.moves_by == "flying" and not weapon.hits_air):
        return 0
    return weapon.damage + sum(weapon.bonus.get(each, 0) for each in target.attributes)


def _deploy(
    battle: Map, squads: Sequence[Squad], terrain: Terrain, grid: np.ndarray
) -> list[tuple[str, float, float]]:
    """Each unit takes the first free place of a grid about its squad's point."""
    placed: list[tuple[str, float, float]] = []
    for squad in squads:
        unit = battle.unit(squad.unit)
        if not terrain.ground[int(squad.at[0]), int(squad.at[1])]:
            raise InputError(f"The {squad.unit} squad at {list(squad.at)} isn't on the ground.")
        places = squad.at + grid * 2 * unit.radius * PACKING
        for corner in [(-1, -1), (-1, 1), (1, -1), (1, 1)]:
            cells = (places + np.multiply(corner, unit.radius * 0.7)).clip(0, SIDE - 1).astype(int)
            on_map = ((places > 0) & (places < SIDE)).all(1)
            places = places[on_map & terrain.walkable[*cells.T]]
        for name, *place in placed:
            if (other := battle.unit(name)).moves_by == unit.moves_by:
                room = (unit.radius + other.radius) * PACKING - 1e-3
                places = places[np.linalg.norm(places - place, axis=1) > room]
        if len(places) < squad.count:
            raise InputError(f"There is no room for {squad.count} {squad.unit} on this terrain.")
        placed += [(squad.unit, x, y) for x, y in places[: squad.count].round(4).tolist()]
    return placed


def _spiral() -> np.ndarray:
    """Points of a grid, the nearest first, and those equally near anticlockwise from south."""
    points = np.indices((25, 25)).reshape(2, -1).T - 12
    angle = np.arctan2(points[:, 0], -points[:, 1]) % (2 * np.pi)
    return points[np.lexsort((angle, np.square(points).sum(1)))]
