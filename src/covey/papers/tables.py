"""A paper's tables, and the runs that answer them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

SEEDS = 3
# Every run has these measures: all agents' return, the first agent's, and the time.
TEAM_RETURN, FIRST_RETURN, MINUTES = "team_return", "first_return", "minutes"


@dataclass(frozen=True)
class Experiment:
    """Some seeds of one training. Whatever it doesn't give is as `covey train` chooses."""

    name: str
    algorithm: str
    environment: str
    settings: dict[str, Any] = field(default_factory=dict)
    teams: dict[str, str] = field(default_factory=dict)
    seeds: int = SEEDS
    steps: int | None = None


Published = tuple[float | str | None, ...]  # for the table's first measures, where there are any


class Entry(NamedTuple):
    """A row of a table."""

    label: str
    paper: Published
    training: Experiment
    adversary: Experiment | str | None = None  # if not that run's own: another run's, or "random"
    settings: dict[str, Any] | None = None  # for scoring, where they differ from training's
    released: Published = ()  # what others got with the code that the authors released


class Table(NamedTuple):
    name: str
    title: str
    measures: dict[str, str]  # headings by metric; one that ends in % is a share of episodes
    rows: list[Entry]
    scored_in: str | None = None  # the runs' own scenario with more metrics, where those are needed


class Paper(NamedTuple):
    name: str  # as the command takes it
    title: str
    method: str  # what a reader must know, to compare the figures
    tables: list[Table]
