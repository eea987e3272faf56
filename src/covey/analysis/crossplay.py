"""Every run's team against every run's other team, on the same episodes."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.analysis.statistics import Estimate, mean
from covey.config.file import RunSettings
from covey.config.inherit import read_alike
from covey.envs.source import Source
from covey.errors import InputError
from covey.learners.fixed import FrozenPolicy
from covey.learners.teams import StoredPolicy, Teams
from covey.play.evaluate import Evaluator, Played
from covey.run import Play, open_for_play
from covey.store.files import check_suffix, make_folder, replacing
from covey.system.keys import Purpose
from covey.types import Team

Grid = list[list[Estimate]]


class Crossplay(NamedTuple):
    runs: list[str]
    episodes: int
    rows: str  # the team that each row's run supplies
    columns: str
    grids: dict[str, Grid]  # by "return/TEAM" or "metrics/NAME"

    def as_json(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"return": {}, "metrics": {}}
        for name, grid in self.grids.items():
            kind, _, subject = name.partition("/")
            figures[kind][subject] = [[cell.as_json() for cell in row] for row in grid]
        return {key: x for key, x in self._asdict().items() if key != "grids"} | figures


def crossplay(runs: Sequence[str], episodes: int, seed: int, sample: bool | None) -> Crossplay:
    """They play in the first run's environment."""
    asked = Play.parse({"episodes": episodes, "seed": seed})
    if asked.episodes < 3:
        raise InputError("Cross-play needs at least 3 episodes for its intervals.")
    policies, teams, source, settings = open_together(runs)
    rows, columns = (
        [FrozenPolicy(team, each.only(team.roles).policies, may_explore=True) for each in policies]
        for team in teams
    )
    size, sample = len(runs), samples(sample, source)
    # A run plays itself whole, so that an ensemble's team-mates draw the same member.
    pairings = [
        policies[i].policies if i == j else (rows[i], columns[j])
        for i, j in product(range(size), repeat=2)
    ]
    with closing(Evaluator(source, source.spec, settings, asked.episodes)) as evaluator:
        cells = [
            _scores(evaluator.play(each, asked.seed, Purpose.EVALUATE, sample), teams)
            for each in pairings
        ]
    grids = {
        name: [[cell[name] for cell in cells[i * size : (i + 1) * size]] for i in range(size)]
        for name in cells[0]
        if all(name in cell for cell in cells)
    }
    return Crossplay(list(runs), asked.episodes, teams[0].name, teams[1].name, grids)


def open_together(
    runs: Sequence[str],
) -> tuple[list[StoredPolicy], tuple[Team, Team], Source, RunSettings]:
    """Their policies, the two parts into which the agents split, and the first's environment."""
    first, source, settings = open_for_play(runs[0])
    teams = _split(first.teams)
    own = {name: getattr(first.teams.spec, name) for name in ("groups", "images", "origins")}
    source = replace(source, spec=replace(source.spec, **own))
    return [read_alike(run, source) for run in runs], teams, source, settings


def samples(asked: bool | None, source: Source) -> bool:
    """Greedy players would repeat one game, where there are turns and no chance."""
    return source.spec.turn_based if asked is None else asked


def _split(teams: Teams) -> tuple[Team, Team]:
    """The first side and the rest; failing that, the first team, or the first role."""
    spec = teams.spec
    for parts in (spec.sides, [m.roles for m in teams.players], [(role,) for role in spec.roles]):
        if len(parts) > 1:
            rest = tuple(role for role in spec.roles if role not in parts[0])
            return Team(spec, tuple(parts[0])), Team(spec, rest)
    raise InputError(
        f"Playing runs against one another needs two roles, and all agents here are "
        f"{spec.roles[0]}. To compare these runs, use `covey report`."
    )


def _scores(played: Played, teams: Sequence[Team]) -> dict[str, Estimate]:
    scores = {f"return/{team.name}": mean(team.take(played.returns).mean(-1)) for team in teams}
    metrics = {name: values[np.isfinite(values)] for name, values in played.metrics.items()}
    return scores | {f"metrics/{name}": mean(x) for name, x in metrics.items() if x.size}


def check_picture(path: Path) -> None:
    check_suffix(path, ".png")
    make_folder(path.parent)


def write_heat_map(path: Path, result: Crossplay) -> None:
    """A panel for each team's return."""
    from matplotlib.figure import Figure

    size = len(result.runs)
    side = 2.6 + 0.7 * size
    figure = Figure(figsize=(2 * side + 1.5, side + 0.2 * size), layout="constrained")
    numbers = [str(i + 1) for i in range(size)]
    for axes, team in zip(figure.subplots(1, 2), (result.rows, result.columns), strict=True):
        grid = result.grids[f"return/{team}"]
        image = axes.imshow([[cell.value for cell in row] for row in grid], cmap="Blues")
        for i, j in product(range(size), repeat=2):
            value, _, high = grid[i][j]
            colour = "white" if image.norm(value) > 0.55 else "black"
            text = f"{value:.1f}\n±{high - value:.1f}"
            axes.text(j, i, text, ha="center", va="center", color=colour, fontsize=9)
        axes.set_xticks(range(size), numbers)
        axes.set_yticks(range(size), numbers)
        axes.set_ylabel(f"{result.rows} from run", parse_math=False)
        axes.set_xlabel(f"{result.columns} from run", parse_math=False)
        axes.set_title(f"episode return of one {team}", fontsize=10, parse_math=False)
    legend = "\n".join(f"{number}: {run}" for number, run in zip(numbers, result.runs, strict=True))
    figure.supxlabel(legend, x=0.02, ha="left", fontsize=9, parse_math=False)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)
