"""The policies that a report draws as level lines."""

from collections.abc import Mapping
from typing import NamedTuple

from covey.analysis.report.runs import Task
from covey.analysis.stage import open_stage, play_on
from covey.config import versions
from covey.config.places import read_run_config
from covey.errors import InputError
from covey.settings.text import flatten
from covey.statistics import Estimate
from covey.store.folder import RunFolder
from covey.store.logs import AGAINST
from covey.system.sources import pinning
from covey.types import Team

FEWEST_EPISODES = 200
Scores = dict[str, Estimate]  # by column


class Baselines(NamedTuple):
    """How the baselines did in one environment, by their labels."""

    played: dict[str, Scores]
    unplayed: dict[str, str]  # why each of these can't play there


@pinning()
def play_baselines(tasks: list[Task], policies: Mapping[str, str]) -> list[Baselines]:
    """Play each policy in each task's environment. One that can play in none is refused."""
    found = [Baselines({}, {}) for _ in tasks]
    for label, policy in policies.items():
        for task, own in zip(tasks, found, strict=True):
            try:
                own.played[label] = _play(task, policy)
            except InputError as error:
                own.unplayed[label] = str(error)
        if not any(label in own.played for own in found):
            reason = found[0].unplayed[label] if found else "A baseline needs a run's environment."
            raise InputError(f"The baseline {label} can't play. {reason}")
    return found


def _play(task: Task, policy: str) -> Scores:
    run = task.variants[0].runs[0]
    evaluated_with = flatten({"env": run.config.run.get("eval_env", {})})
    stage = open_stage([str(run.path.absolute())], None, evaluated_with)
    if changed := versions.edited_environment(read_run_config(RunFolder(run.path))):
        raise InputError(f"{changed[0]} has changed since these runs were trained.")
    if all(column.startswith(AGAINST) for column in task.columns):
        raise InputError("Self-play is scored against random play. Use `covey rate`.")
    spec, settings = stage.policy.teams.spec, stage.settings
    episodes = max(settings.eval_episodes, FEWEST_EPISODES)
    result = play_on(stage, policy, episodes, 0, settings.eval_sample)
    names = (x.removeprefix("eval/return/") for x in task.columns if x.startswith("eval/return/"))
    teams = [team for name in names if (team := Team(spec, tuple(name.split(",")))).agents]
    return {f"eval/{key}": result.estimate(key, x) for key, x in result.scores(teams).items()}
