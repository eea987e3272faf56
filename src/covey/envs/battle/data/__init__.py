"""Units, terrains and maps: the TOML files beside this one, and a user's in the same form."""

from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from covey.errors import InputError, prefaced, unknown
from covey.settings.base import Count, NonNegative, Positive, Settings
from covey.settings.text import Table, read_toml

SIDE = 32  # cells across a map
MOST_UNITS = 128  # in a squad
Coordinate = Annotated[NonNegative, Field(lt=SIDE)]
Point = tuple[Coordinate, Coordinate]
Attribute = Literal["light", "armoured", "biological", "mechanical", "massive", "structure"]


class Weapon(Settings):
    damage: Positive
    bonus: dict[Attribute, NonNegative] = Field(default_factory=dict)
    hits: Annotated[tuple[NonNegative, ...], Field(min_length=1)] = (0,)  # when, after the wind-up
    period: Positive
    wind_up: NonNegative
    backswing: NonNegative
    range: NonNegative  # from edge to edge
    slack: NonNegative = 1  # what a target may gain during the wind-up
    hits_air: bool = False
    missile_speed: NonNegative = 0  # 0 for a hit that takes no time
    reach: NonNegative = 0  # of a blade: a hit fails beyond it, or if the attacker has left
    sweep: tuple[NonNegative, NonNegative] = (0, 0)  # a strip across the line of fire
    blast: NonNegative = 0  # the radius in which the unit explodes, when it attacks or dies


class Unit(Settings):
    life: Positive
    shields: NonNegative = 0
    armour: NonNegative = 0
    regeneration: NonNegative = 0
    radius: Annotated[Positive, Field(le=2)]
    speed: Annotated[NonNegative, Field(le=6)]
    acceleration: Positive = 1000
    sight: Positive = 9
    moves_by: Literal["walking", "striding", "flying"] = "walking"
    attributes: tuple[Attribute, ...] = ()
    cooldown_scale: Positive = 16  # what SMAC's state divides the weapon's cooldown by
    weapon: Weapon | None = None
    heals: bool = False

    @model_validator(mode="after")
    def _has_one_job(self) -> Self:
        if self.heals == bool(self.weapon):
            raise ValueError("should have either a weapon or heals = true")
        return self


class Squad(Settings):
    unit: str
    count: Annotated[Count, Field(le=MOST_UNITS)] = 1
    at: Point


class Map(Settings):
    terrain: str = "flat"  # a name, or a picture
    limit: Count
    allies: Annotated[tuple[Squad, ...], Field(min_length=1)]
    enemies: Annotated[tuple[Squad, ...], Field(min_length=1)]
    attack_move: Point | tuple[Point, Point] | Literal["allies"] | None = None
    enemy_types: tuple[str, ...] = ()  # their order in the one-hot, if not alphabetical
    units: dict[str, Unit] = Field(default_factory=dict)

    def unit(self, name: str) -> Unit:
        known = _table("units")
        if name not in self.units and name not in known:
            raise unknown("unit", name, [*known, *self.units])
        return self.units.get(name) or Unit.parse(known[name])

    @property
    def picture(self) -> list[str]:
        """The terrain's rows, from south to north."""
        known = _table("terrains")
        if self.terrain not in known and "." not in self.terrain:
            raise unknown("terrain", self.terrain, known)
        rows = known.get(self.terrain, self.terrain).split()
        if [len(row) for row in rows] != [SIDE] * SIDE or set("".join(rows)) - set(".^#"):
            raise InputError(f"A terrain's picture must be {SIDE} rows of {SIDE} of . ^ and #.")
        return rows[::-1]

    @property
    def summary(self) -> str:
        sides = (
            ", ".join(f"{sum(s.count for s in side if s.unit == u)} {u}" for u in kinds(side))
            for side in (self.allies, self.enemies)
        )
        return " against ".join(sides).replace("_", " ") + "."


def kinds(squads: tuple[Squad, ...]) -> list[str]:
    return sorted({squad.unit for squad in squads})


@cache
def _table(name: str) -> Table:
    return read_toml(Path(__file__).with_name(f"{name}.toml"))


MAPS = {name: Map.parse(table) for name, table in _table("maps").items()}


def read_map(path: Path) -> Map:
    table = read_toml(path)
    with prefaced(f"In {path}:"):
        return Map.parse(table)
