"""Runs a sweep, and lists how each trial stands."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from covey.config import versions
from covey.errors import command
from covey.store.folder import RunFolder
from covey.store.logs import read_metrics
from covey.store.tables import write_csv
from covey.studies.lockstep import by_shape
from covey.studies.study import Failures, raise_failures, run_study
from covey.studies.sweep.cluster import running
from covey.studies.sweep.file import plan_trials, read_sweep
from covey.studies.trial import Trial


def run_sweep(file: Path, out: Path, address: str | None, quiet: bool) -> tuple[int, int]:
    """Returns how many trials it has, and how many of them other processes are still training."""
    sweep, again = read_sweep(file), command("sweep", file, "--out", out)
    if address:
        again = command("sweep", file, "--out", out, "--ray", address)
    with running(address, sweep.ray, out, here=by_shape) as runner:
        points = plan_trials(sweep, out, quiet, on_ray=bool(address))
        if not address:
            points = [(_shared(trial, out), point) for trial, point in points]
        with versions.pinning(trial.config for trial, _ in points if trial.config):
            failures = run_study(out, [trial for trial, _ in points], runner, again, quiet)
    unfinished = [trial for trial, _ in points if not trial.finished]
    if elsewhere := [trial for trial in unfinished if not (trial.is_free or trial.finished)]:
        raise_failures(failures, len(points))
        return len(points), len(elsewhere)  # the last process to end lists them
    for trial in (trial for trial in unfinished if not trial.finished):
        failures.setdefault(trial.name, "It ended before its last step.")
    rows = list(_rows(sorted(points, key=lambda pair: pair[0].name), failures))
    columns = list(dict.fromkeys(key for row in rows for key in row))
    write_csv(out / "trials.csv", [columns, *([row.get(key) for key in columns] for row in rows)])
    raise_failures(failures, len(points))
    return len(points), 0


def _shared(trial: Trial, out: Path) -> Trial:
    return replace(trial, claim=out.absolute() / ".claims" / trial.name.replace("/", "-"))


def _rows(points: Sequence[tuple[Trial, dict]], failures: Failures) -> Iterator[dict[str, Any]]:
    for trial, point in points:
        row = {"trial": trial.name, "status": "failed" if trial.name in failures else "finished"}
        logged = [] if trial.name in failures else read_metrics(RunFolder(trial.path).metrics)
        scores = {k: x for last in logged[-1:] for k, x in last.items() if k.startswith("eval/")}
        yield row | point | scores
