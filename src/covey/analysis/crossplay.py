"""Every run's team against every run's other team, on the same episodes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from covey.analysis.stage import open_stage
from covey.config.inherit import read_alike
from covey.envs.source import Environment
from covey.errors import InputError
from covey.learners.fixed import FrozenPolicy
from covey.learners.teams import StoredPolicy, Teams
from covey.play.evaluate import Played
from covey.playable import Dotted, Opened, Play, is_run, unlearnt
from covey.spaces.layout import with_roles
from covey.statistics import Estimate
from covey.store.figures import new_figure, save
from covey.store.files import check_suffix, make_folder
from covey.system.keys import Purpose
from covey.system.sources import pinning
from covey.types import Team

Grid = list[list[Estimate]]


class Crossplay(NamedTuple):
    runs: list[str]
    episodes: int
    distinct_episodes: int  # in the cell that has fewest
    rows: str  # the team that each row's run supplies
    columns: str
    grids: dict[str, Grid]  # by "return/TEAM" or "metrics/NAME"

    def as_json(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"return": {}, "metrics": {}}
        for name, grid in self.grids.items():
            kind, _, subject = name.partition("/")
            figures[kind][subject] = [[cell.as_json() for cell in row] for row in grid]
        return {key: x for key, x in self._asdict().items() if key != "grids"} | figures


@pinning()
def crossplay(
    runs: Sequence[str],
    episodes: int,
    seed: int,
    sample: bool | None,
    env: Environment | None = None,
    settings: Dotted | None = None,
) -> Crossplay:
    """They play in `env`, or else in the first run's environment."""
    asked = Play.parse({"episodes": episodes, "seed": seed})
    policies, teams, stage = open_together(runs, env, settings)
    rows, columns = (
        [FrozenPolicy(team, each.only(team.roles).policies, may_explore=True) for each in policies]
        for team in teams
    )
    # Greedy players would repeat one game, where there are turns and no chance.
    size, sample = len(runs), stage.source.spec.turn_based if sample is None else sample
    # A run plays itself whole, so that an ensemble's team-mates draw the same member.
    pairings = [
        policies[i].policies if i == j else (rows[i], columns[j])
        for i, j in product(range(size), repeat=2)
    ]
    cells, distinct = [], asked.episodes
    with stage.evaluator(asked.episodes) as evaluator:
        for each in pairings:
            played = evaluator.play(each, asked.seed, Purpose.EVALUATE, sample)
            cells.append(_scores(played, teams))
            distinct = min(distinct, played.distinct)
    grids = {
        name: [[cell[name] for cell in cells[i * size : (i + 1) * size]] for i in range(size)]
        for name in cells[0]
        if all(name in cell for cell in cells)
    }
    return Crossplay(list(runs), asked.episodes, distinct, teams[0].name, teams[1].name, grids)


def open_together(
    names: Sequence[str], env: Environment | None, settings: Dotted | None
) -> tuple[list[StoredPolicy], tuple[Team, Team], Opened]:
    """Their policies, the two parts into which the agents split, and where they play."""
    stage = open_stage(names, env, settings)
    known, source = stage.policy.teams, stage.source
    if len(known.spec.roles) == 1 and not (source.is_built_in or any(map(is_run, names))):
        apart = with_roles(known.spec, {agent: agent for agent in known.spec.agents})
        known = Teams(apart, ())  # as in self-play, each agent is a side
    teams = _split(known)
    own = {name: getattr(known.spec, name) for name in ("groups", "sides", "images", "origins")}
    source = replace(source, spec=replace(source.spec, **own))
    parts = [team.roles for team in teams]
    policies = [
        read_alike(x, source) if is_run(x) else unlearnt(x, source.spec, parts) for x in names
    ]
    everyone = Teams(source.spec, tuple(x for each in policies for x in each.teams.players))
    return policies, teams, Opened(StoredPolicy(everyone, (), 0), source, stage.settings)


def _split(teams: Teams) -> tuple[Team, Team]:
    """The first side and the rest; failing that, the first team, or the first role."""
    spec = teams.spec
    for parts in (spec.sides, [m.roles for m in teams.players], [(role,) for role in spec.roles]):
        if len(parts) > 1:
            rest = tuple(role for role in spec.roles if role not in parts[0])
            return Team(spec, tuple(parts[0])), Team(spec, rest)
    raise InputError(
        f"Playing runs against one another needs two roles, and all agents here are "
        f"{spec.roles[0]}. To compare these runs, use `covey compare`."
    )


def _scores(played: Played, teams: tuple[Team, Team]) -> dict[str, Estimate]:
    scores = played._replace(teams=teams).scores().items()
    return {key: played.estimate(key, x) for key, x in scores}


def check_picture(path: Path) -> None:
    check_suffix(path, ".png")
    make_folder(path.parent)


def write_heat_map(path: Path, result: Crossplay) -> None:
    """A panel for each team's return."""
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
