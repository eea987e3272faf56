"""Runs a sweep, and lists how each trial stands."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from covey.config import versions
from covey.errors import command
from covey.settings.text import Table
from covey.store.folder import RunFolder
from covey.store.logs import read_metrics
from covey.store.tables import write_csv
from covey.studies.board import Failures
from covey.studies.lockstep import by_shape
from covey.studies.study import raise_failures, run_study
from covey.studies.sweep.cluster import open_runner
from covey.studies.sweep.file import plan_trials, read_sweep
from covey.studies.trial import Trial


def run_sweep(file: Path, out: Path, address: str | None, quiet: bool) -> tuple[int, int]:
    """Returns how many trials it has, and how many of them other processes are still training."""
    sweep = read_sweep(file)
    again = command("sweep", file, "--out", out, *(["--ray", address] if address else []))
    with open_runner(address, sweep.ray, out, here=by_shape) as runner:
        planned = plan_trials(sweep, out, quiet, on_ray=bool(address))
        trials = [trial if address else _shared(trial, out) for trial, _ in planned]
        with versions.pinning(trial.config for trial in trials if trial.config):
            failures = run_study(out, trials, runner, again, quiet)
    unfinished = [trial for trial in trials if not trial.finished]
    # Another process may finish one at any moment, so that is asked again.
    elsewhere = sum(not (trial.is_free or trial.finished) for trial in unfinished)
    if not elsewhere:  # the last process to end lists the trials
        ended_early = (trial.name for trial in unfinished if not trial.finished)
        failures = dict.fromkeys(ended_early, "It ended before its last step.") | failures
        _write_table(out / "trials.csv", planned, failures)
    raise_failures(failures, len(trials))
    return len(trials), elsewhere


def _shared(trial: Trial, out: Path) -> Trial:
    return replace(trial, claim=out.absolute() / ".claims" / trial.name.replace("/", "-"))


def _write_table(path: Path, planned: Sequence[tuple[Trial, Table]], failures: Failures) -> None:
    rows = []
    for trial, varied in sorted(planned, key=lambda pair: pair[0].name):
        row = {"trial": trial.name, "status": "failed" if trial.name in failures else "finished"}
        logged = [] if trial.name in failures else read_metrics(RunFolder(trial.path).metrics)
        scores = {k: x for last in logged[-1:] for k, x in last.items() if k.startswith("eval/")}
        rows.append(row | varied | scores)
    columns = list(dict.fromkeys(key for row in rows for key in row))
    write_csv(path, [columns, *([row.get(key) for key in columns] for row in rows)])
