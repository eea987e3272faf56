"""A paper's tables, and the runs that answer them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

SEEDS = 3
TEAM_RETURN, MINUTES = "team_return", "minutes"  # measures that every run has, beside its metrics


@dataclass(frozen=True)
class Experiment:
    """All else is what `covey train` chooses."""

    name: str
    algorithm: str
    environment: str
    settings: dict[str, Any] = field(default_factory=dict)
    teams: dict[str, str] = field(default_factory=dict)
    seeds: int = SEEDS
    steps: int | None = None


class Entry(NamedTuple):
    label: str
    paper: tuple[float, ...]  # a figure for each of the table's first measures, or none
    training: Experiment
    adversary: Experiment | str | None = None  # if not that run's own: another run's, or "random"
    settings: dict[str, Any] | None = None  # for scoring, where they differ from training's


class Table(NamedTuple):
    name: str
    title: str
    measures: dict[str, str]  # headings by metric; one that ends in % is a share of episodes
    rows: list[Entry]


class Paper(NamedTuple):
    name: str  # as the command takes it
    title: str
    method: str  # what a reader must know, to compare the figures
    tables: list[Table]
