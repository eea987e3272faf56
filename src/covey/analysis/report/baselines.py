"""The policies that a report draws as level lines."""

from collections.abc import Mapping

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


@pinning()
def play_baselines(
    tasks: list[Task], baselines: Mapping[str, str]
) -> list[dict[str, Scores | str]]:
    """For each environment and label, the scores, or why that policy can't play there."""
    found: list[dict[str, Scores | str]] = [{} for _ in tasks]
    for label, policy in baselines.items():
        for task, own in zip(tasks, found, strict=True):
            try:
                own[label] = _play(task, policy)
            except InputError as error:
                own[label] = str(error)
        if not any(isinstance(own[label], dict) for own in found):
            reason = found[0][label] if found else "A baseline needs a run's environment."
            raise InputError(f"The baseline {label} can't play. {reason}")
    return found


def _play(task: Task, policy: str) -> Scores:
    run = task.variants[0].runs[0]
    stage = open_stage(
        [str(run.path.absolute())], None, flatten({"env": run.config.run.get("eval_env", {})})
    )
    if changed := versions.edited_environment(read_run_config(RunFolder(run.path))):
        raise InputError(f"{changed[0]} has changed since these runs were trained.")
    if all(column.startswith(AGAINST) for column in task.columns):
        raise InputError("Self-play is scored against random play. Use `covey rate`.")
    spec, settings = stage.policy.teams.spec, stage.settings
    result = play_on(
        stage, policy, max(settings.eval_episodes, FEWEST_EPISODES), 0, settings.eval_sample
    )
    names = (x.removeprefix("eval/return/") for x in task.columns if x.startswith("eval/return/"))
    teams = [team for name in names if (team := Team(spec, tuple(name.split(",")))).agents]
    return {f"eval/{key}": result.estimate(key, x) for key, x in result.scores(teams).items()}
