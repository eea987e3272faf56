"""The closing words on a run that could have gone better."""

from covey import Run
from covey.config.file import RunSettings, read_config
from covey.errors import command, printable
from covey.settings.text import figure
from covey.store.folder import RunFolder
from covey.store.logs import excess, read_metrics
from covey.training.verdict import Symptom, judge


def advice(run: Run) -> list[str]:
    """Returns the lines to print. Rival learners get none, since their returns say little."""
    folder, summary = RunFolder(run.path), run.summary
    first, last = summary.get("first_episodes", {}), summary["evaluation"]
    if not last:
        return []
    if last.get("episodes_cut") == last["episodes"] and not any(last["return"].values()):
        [(setting, steps)] = last["cut_by"].items()
        return [
            f"Every evaluated episode was cut short after {steps:,} steps, before any reward. "
            f"More training won't show until you raise {setting}."
        ]
    config = read_config(folder.config)
    if recorded := summary.get("levels", {}).get("data"):
        teams = (f"{key.removeprefix('eval/return/')} {figure(x)}" for key, x in recorded.items())
        return [printable(f"In the data, an agent's return was: {', '.join(teams)}.")]
    if summary.get("over_limits"):
        return _over_limits(run, config.run["limits"])
    if len(first) != 1 or any(map(config.run.get, ("eval_env", "vary", "limits"))):
        return []
    [(team, start)] = first.items()
    settings, rows = RunSettings.parse(config.run, "run."), read_metrics(folder.metrics)
    same = config.algorithm, config.environment, "--config", folder.config
    horizon = () if settings.horizon == config.steps else ("--set", "run.horizon=0")
    longer = command("train", *same, "--steps", 3 * summary["steps"], *horizon)
    baseline = "its first episodes" if config.init else "random play"
    lines = []
    for found in judge(rows, team, start, settings.eval_episodes, settings.eval_sample):
        before, after = figure(found.before), figure(found.after)
        match found.symptom:
            case Symptom.NO_GAIN:
                lines.append(
                    f"It ended at {after}, not clearly above {baseline} ({before}). `covey tune` "
                    f"searches for better settings. First, train for longer:\n  {longer}"
                )
            case Symptom.STILL_IMPROVING:
                lines.append(
                    f"It was still improving: from {before} to {after} in its last third. "
                    f"Train for longer:\n  {longer}"
                )
            case Symptom.BETTER_SAMPLED:
                lines.append(
                    f"It earns {after} as it trains, drawing its actions, and only {before} acting "
                    "greedily. Greedy agents may get stuck, so play it by sampling:\n"
                    f"  {command('eval', run.path, '--sample')}"
                )
    return lines


def _over_limits(run: Run, limits: dict[str, float]) -> list[str]:
    summary, rows = run.summary, read_metrics(RunFolder(run.path).metrics)
    lines = [
        f"The last policy breaks a limit: its {name} is "
        f"{figure(summary['evaluation']['metrics'][name])}, and run.limits allows {limits[name]:g}."
        for name in summary["over_limits"]
    ]
    if any(not excess(row, limits) for row in rows):
        best = command("eval", f"{run.path}@best")
        lines.append(f"That of step {summary['best_steps']:,} kept every limit:\n  {best}")
    else:
        lines.append("No policy of this run kept the limits. They may be out of reach.")
    return [*map(printable, lines)]
