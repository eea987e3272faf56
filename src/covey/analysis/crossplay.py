"""Every run's team against every run's other team, on the same episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.analysis.stage import open_stage
from covey.config.inherit import read_alike
from covey.envs.source import Environment, Source
from covey.errors import InputError
from covey.learners.fixed import FrozenPolicy
from covey.learners.teams import StoredPolicy, Teams
from covey.play.evaluate import Played
from covey.play.opening import Dotted, Opened, Play, is_run, unlearnt
from covey.play.stepper import Policies
from covey.spaces.layout import with_roles
from covey.statistics import Estimate, mean
from covey.store.figures import new_figure, save
from covey.store.logs import metric_name
from covey.system.keys import Purpose
from covey.system.sources import pinning
from covey.types import EnvSpec, Team

Grid = list[list[Estimate]]


class Crossplay(NamedTuple):
    runs: list[str]
    episodes: int
    distinct_episodes: int  # in the cell that has fewest
    rows: str  # the team that each row's run supplies
    columns: str
    grids: dict[str, Grid]  # by "return/TEAM" or "metrics/NAME"
    own: dict[str, Estimate]  # likewise, the mean of the cells in which a run plays with itself
    strangers: dict[str, Estimate]  # and that of the others, if there are any
    strangers_by_row: list[dict[str, Estimate]]

    def as_json(self) -> dict[str, Any]:
        found = self._asdict() | {
            "own": _by_kind(self.own),
            "strangers": _by_kind(self.strangers),
            "strangers_by_row": [_by_kind(means) for means in self.strangers_by_row],
        }
        del found["grids"]
        return found | _by_kind(self.grids)


def _by_kind(by_name: Mapping[str, Estimate | Grid]) -> dict[str, Any]:
    found: dict[str, Any] = {"return": {}, "metrics": {}}
    for name, x in by_name.items():
        kind, _, subject = name.partition("/")
        if isinstance(x, Estimate):
            found[kind][subject] = x.as_json()
        else:
            found[kind][subject] = [[cell.as_json() for cell in row] for row in x]
    return found


@pinning()
def crossplay(
    runs: Sequence[str],
    episodes: int,
    seed: int,
    sample: bool | None,
    env: Environment | None = None,
    settings: Dotted | None = None,
) -> Crossplay:
    """Play every pairing of the runs, in `env` or else in the first run's environment."""
    asked = Play.parse({"episodes": episodes, "seed": seed})
    policies, teams, stage = open_together(runs, env, settings)
    spec, numbers = stage.source.spec, range(len(runs))
    if sample is None:  # greedy players would repeat one game, where there are turns and no chance
        sample = spec.turn_based
    cells: dict[tuple[int, int], Played] = {}
    with stage.evaluator(asked.episodes) as evaluator:
        for i, j in product(numbers, repeat=2):
            players: Policies = playing(teams[0], policies[i]), playing(teams[1], policies[j])
            if i == j:  # it plays whole, so that an ensemble's team-mates draw the same member
                players = (playing(Team(spec, spec.roles), policies[i]),)
            played = evaluator.play(players, asked.seed, Purpose.EVALUATE, sample)
            cells[i, j] = played._replace(teams=teams)
    scores = {at: played.scores() for at, played in cells.items()}
    names = [name for name in scores[0, 0] if all(name in each for each in scores.values())]
    independent = max(played.independent for played in cells.values())

    def grid(name: str) -> Grid:
        return [[cells[i, j].estimate(name, scores[i, j][name]) for j in numbers] for i in numbers]

    def mean_of(chosen: list[tuple[int, int]]) -> dict[str, Estimate]:
        """Each episode counts once, with its mean over these cells."""
        stacked = {k: np.ma.masked_invalid([scores[at][k] for at in chosen]) for k in names}
        return {
            name: mean(x.mean(0).compressed(), independent, metric_name(name))
            for name, x in stacked.items()
            if chosen
        }

    return Crossplay(
        runs=list(runs),
        episodes=asked.episodes,
        distinct_episodes=min(played.distinct for played in cells.values()),
        rows=teams[0].name,
        columns=teams[1].name,
        grids={name: grid(name) for name in names},
        own=mean_of([(i, i) for i in numbers]),
        strangers=mean_of([(i, j) for i, j in cells if i != j]),
        strangers_by_row=[mean_of([(i, j) for j in numbers if j != i]) for i in numbers],
    )


def playing(team: Team, policy: StoredPolicy) -> FrozenPolicy:
    """Returns the part of a stored policy that plays `team`."""
    return FrozenPolicy(team, policy.of(team).policies, may_explore=True)


def open_together(
    names: Sequence[str], env: Environment | None, settings: Dotted | None
) -> tuple[list[StoredPolicy], tuple[Team, Team], Opened]:
    """Returns the policies, the two teams into which the agents split, and where they play."""
    stage = open_stage(names, env, settings)
    known, whole = stage.policy.teams, _laid_out(stage.source, stage.policy.teams.spec)
    if len(known.spec.roles) == 1 and not (whole.is_built_in or any(map(is_run, names))):
        apart = with_roles(known.spec, {agent: agent for agent in known.spec.agents})
        known = Teams(apart, ())  # as in self-play, each agent is a side
    elif len(known.spec.roles) == 1 and len(known.spec.agents) > 1:
        first, second, *more = known.spec.agents
        known = Teams(with_roles(known.spec, {first: first, "others" if more else second: "*"}), ())
    teams, source = _split(known), _laid_out(whole, known.spec)
    parts = [team.roles for team in teams]
    policies = [
        read_alike(x, whole, whole.spec.roles) if is_run(x) else unlearnt(x, source.spec, parts)
        for x in names
    ]
    everyone = Teams(source.spec, tuple(x for each in policies for x in each.teams.players))
    return policies, teams, Opened(StoredPolicy(everyone, (), 0), source, stage.settings)


def _laid_out(source: Source, like: EnvSpec) -> Source:
    """Returns the source with its agents grouped, and its observations read, as in `like`."""
    own = {name: getattr(like, name) for name in ("groups", "sides", "images", "origins")}
    return replace(source, spec=replace(source.spec, **own))


def _split(teams: Teams) -> tuple[Team, Team]:
    """Split off the first side from the rest, or failing that the first team or role."""
    spec = teams.spec
    for parts in (spec.sides, [m.roles for m in teams.players], [(role,) for role in spec.roles]):
        if len(parts) > 1:
            rest = tuple(role for role in spec.roles if role not in parts[0])
            return Team(spec, tuple(parts[0])), Team(spec, rest)
    raise InputError(
        "Playing runs with or against one another needs two agents, and there is one. To compare "
        "these runs, use `covey compare`."
    )


def write_heat_map(path: Path, result: Crossplay) -> None:
    """Write a picture with a panel for each team's return."""
    size = len(result.runs)
    side, numbers = 2.6 + 1.0 * size, [str(i + 1) for i in range(size)]
    with new_figure(2 * side + 1.5, side + 0.2 * size) as figure:
        for axes, team in zip(figure.subplots(1, 2), (result.rows, result.columns), strict=True):
            grid = result.grids[f"return/{team}"]
            image = axes.imshow([[cell.value for cell in row] for row in grid], cmap="Blues")
            for i, j in product(range(size), repeat=2):
                colour = "white" if image.norm(grid[i][j].value) > 0.55 else "black"
                text = grid[i][j].text().replace(" ", "\n", 1)
                axes.text(j, i, text, ha="center", va="center", color=colour, fontsize=8)
            axes.set_xticks(range(size), numbers)
            axes.set_yticks(range(size), numbers)
            axes.set_ylabel(f"{result.rows} from policy")
            axes.set_xlabel(f"{result.columns} from policy")
            axes.set_title(f"episode return of one {team}", fontsize=10)
        legend = "\n".join(f"{n}: {run}" for n, run in zip(numbers, result.runs, strict=True))
        figure.supxlabel(legend, x=0.02, ha="left", fontsize=9)
        save(figure, path)
