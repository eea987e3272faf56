"""`covey compare`: policies by settings, on the same episodes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from covey.analysis.comparison import Comparison, Row, describe, write_comparison
from covey.analysis.stage import lead, open_stage, play_on
from covey.envs.source import Environment, environment_name
from covey.errors import InputError, prefaced
from covey.play.opening import Dotted, Play, listed
from covey.play.result import Result
from covey.playable import Playable
from covey.settings.text import Table
from covey.statistics import Estimate
from covey.store.files import make_folder
from covey.store.folder import Place
from covey.studies.seeds import Seeds
from covey.system.compiler import single_precision
from covey.system.sources import pinning
from covey.types import EnvSpec, Team

EPISODES, MOST_POINTS = 200, 1000


def compare(
    policies: Sequence[Any],
    env: Environment | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    *,
    episodes: int = EPISODES,
    seed: int = 0,
    sample: bool = False,
    settings: Dotted | None = None,
    out: Place | None = None,
) -> dict[str, list[Row]]:
    """What `covey compare --json` prints: a row for each policy, at each combination of `vary`.

    A policy is a run, a folder of seeds, "random", or a rule or its name. They play in `env`, or
    else in the first run's environment. `out` is a folder for the table and its picture.
    """
    if out:
        make_folder(folder := Path(out).expanduser())
    found = measure(
        policies,
        env,
        vary or {},
        Play.parse({"episodes": episodes, "seed": seed}),
        sample,
        settings or {},
    )
    if out:
        write_comparison(folder, found)
    return {"rows": found.rows}


@single_precision()
@pinning()
def measure(
    policies: Sequence[Any],
    env: Environment | None,
    vary: Mapping[str, Sequence[Any]],
    asked: Play,
    sample: bool,
    settings: Dotted,
) -> Comparison:
    names, points, stages = listed(policies), _points(vary, settings), []
    env = env or next((x._env for x in policies if isinstance(x, Playable | Seeds)), None)
    for point in points:  # a wrong value is found before any is played
        with prefaced(f"With {describe(point)}:" if point else ""):
            stages.append(open_stage(names, env, {**settings, **point}))
    rows = []
    for point, stage in zip(points, stages, strict=True):
        results = [play_on(stage, name, asked.episodes, asked.seed, bool(sample)) for name in names]
        teams = _common_teams(stage.policy.teams.spec, results)
        first, *others = [(result, result.scores(teams)) for result in results]
        for name, (result, scores) in zip(names, [first, *others], strict=True):
            leads = {
                key: lead((result, x), (first[0], first[1][key]))
                for key, x in scores.items()
                if key in first[1] and result is not first[0]
            }
            row = {"policy": name.removesuffix("()"), "settings": point}
            row |= _by_kind({key: result.estimate(key, x) for key, x in scores.items()})
            rows.append(row | {"lead": _by_kind(leads) if leads else None} | _counts(result))
    return Comparison(environment_name(stages[0].source.name), bool(sample), rows)


def _points(vary: Mapping[str, Sequence[Any]], settings: Dotted) -> list[Table]:
    lists = {key: x.tolist() if isinstance(x, np.ndarray) else x for key, x in vary.items()}
    for key, values in lists.items():
        if not key.startswith("env."):
            raise InputError(f"Only the environment's settings can vary. Did you mean env.{key}?")
        if not (isinstance(values, list | tuple | range) and values):
            raise InputError(f"{key} needs a list of values to vary over, as in {key}=[3,5,8].")
        if key in settings:
            raise InputError(f"{key} is both set and varied. Leave one out.")
    if prod(map(len, lists.values())) > MOST_POINTS:
        raise InputError(f"Those values make over {MOST_POINTS:,} combinations. Vary fewer.")
    return [dict(zip(lists, values, strict=True)) for values in product(*lists.values())]


def _common_teams(spec: EnvSpec, results: Sequence[Result]) -> list[Team]:
    """Roles stay together if they are on one side, and no policy's run had them apart."""
    parts = [Team(spec, side) for side in spec.sides]
    parts += [team for result in results for team in result.each[0].teams]
    together = defaultdict(list)
    for role in spec.roles:
        together[tuple(Team(spec, (role,)).agents[0] in x.agents for x in parts)].append(role)
    return [Team(spec, tuple(roles)) for roles in together.values()]


def _by_kind(estimates: Mapping[str, Estimate | None]) -> dict[str, Any]:
    found: dict[str, Any] = {"return": {}, "metrics": {}}
    for key, each in estimates.items():
        kind, _, name = key.partition("/")
        found[kind] |= {name: each.as_json()} if each else {}
    return found


def _counts(result: Result) -> dict[str, Any]:
    return {
        "seeds": len(result.each) if result.are_seeds else None,
        "episodes": len(result.each[0].returns),
        "distinct_episodes": min(each.distinct for each in result.each),
        "episodes_cut": sum(each.cut for each in result.each),
    }
