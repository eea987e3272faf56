"""Every run's team against every run's other team, on the same episodes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from covey.analysis.stage import open_stage
from covey.config.inherit import read_alike
from covey.envs.source import Environment, Source
from covey.errors import InputError
from covey.learners.fixed import FrozenPolicy
from covey.learners.teams import StoredPolicy, Teams
from covey.playable import Dotted, Opened, Play, is_run, unlearnt
from covey.spaces.layout import with_roles
from covey.statistics import Estimate, mean
from covey.store.figures import new_figure, save
from covey.store.files import check_suffix, make_folder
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
        def nested(by_name: Mapping[str, Any]) -> dict[str, Any]:
            found: dict[str, Any] = {"return": {}, "metrics": {}}
            for name, x in by_name.items():
                kind, _, subject = name.partition("/")
                found[kind][subject] = jax.tree.map(
                    Estimate.as_json, x, is_leaf=lambda each: isinstance(each, Estimate)
                )
            return found

        means = {"own": nested(self.own), "strangers": nested(self.strangers)}
        by_row = {"strangers_by_row": [*map(nested, self.strangers_by_row)]}
        plain = {key: x for key, x in self._asdict().items() if key != "grids"}
        return plain | nested(self.grids) | means | by_row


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
    rows, columns = ([playing(team, each) for each in policies] for team in teams)
    everyone = Team(stage.source.spec, stage.source.spec.roles)
    # Greedy players would repeat one game, where there are turns and no chance.
    size, sample = len(runs), stage.source.spec.turn_based if sample is None else sample
    # A run plays itself whole, so that an ensemble's team-mates draw the same member.
    pairings = [
        (playing(everyone, policies[i]),) if i == j else (rows[i], columns[j])
        for i, j in product(range(size), repeat=2)
    ]
    cells, estimates, distinct, independent = [], [], asked.episodes, 1
    with stage.evaluator(asked.episodes) as evaluator:
        for each in pairings:
            played = evaluator.play(each, asked.seed, Purpose.EVALUATE, sample)
            cells.append(played._replace(teams=teams).scores())
            estimates.append({name: played.estimate(name, x) for name, x in cells[-1].items()})
            distinct = min(distinct, played.distinct)
            independent = max(independent, played.independent)
    names = [name for name in cells[0] if all(name in cell for cell in cells)]
    grids = {
        name: [[cell[name] for cell in estimates[i * size : (i + 1) * size]] for i in range(size)]
        for name in names
    }

    def mean_of(chosen: list[dict[str, np.ndarray]]) -> dict[str, Estimate]:
        """Each episode counts once, with its mean over these cells."""
        scores = {k: np.ma.masked_invalid([x[k] for x in chosen]) for k in names if chosen}
        return {
            name: mean(x.mean(0).compressed(), independent, metric_name(name))
            for name, x in scores.items()
        }

    own = mean_of(cells[:: size + 1])
    strangers = mean_of([cell for i, cell in enumerate(cells) if i % (size + 1)])
    by_row = [mean_of([cells[i * size + j] for j in range(size) if j != i]) for i in range(size)]
    sides = teams[0].name, teams[1].name
    return Crossplay(list(runs), asked.episodes, distinct, *sides, grids, own, strangers, by_row)


def playing(team: Team, policy: StoredPolicy) -> FrozenPolicy:
    return FrozenPolicy(team, policy.of(team).policies, may_explore=True)


def open_together(
    names: Sequence[str], env: Environment | None, settings: Dotted | None
) -> tuple[list[StoredPolicy], tuple[Team, Team], Opened]:
    """Their policies, the two parts into which the agents split, and where they play."""
    stage = open_stage(names, env, settings)
    known, whole = stage.policy.teams, _laid_out(stage.source, stage.policy.teams.spec)
    if len(known.spec.roles) == 1 and not (whole.is_built_in or any(map(is_run, names))):
        apart = with_roles(known.spec, {agent: agent for agent in known.spec.agents})
        known = Teams(apart, ())  # as in self-play, each agent is a side
    elif len(known.spec.roles) == 1 < len(known.spec.agents):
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
    own = {name: getattr(like, name) for name in ("groups", "sides", "images", "origins")}
    return replace(source, spec=replace(source.spec, **own))


def _split(teams: Teams) -> tuple[Team, Team]:
    """The first side and the rest; failing that, the first team, or the first role."""
    spec = teams.spec
    for parts in (spec.sides, [m.roles for m in teams.players], [(role,) for role in spec.roles]):
        if len(parts) > 1:
            rest = tuple(role for role in spec.roles if role not in parts[0])
            return Team(spec, tuple(parts[0])), Team(spec, rest)
    raise InputError(
        "Playing runs with or against one another needs two agents, and there is one. To compare "
        "these runs, use `covey compare`."
    )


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
