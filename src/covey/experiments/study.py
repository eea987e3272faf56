"""Trains the unfinished trials of a study, one to a core unless told how else."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Lock
from typing import Any

from covey.errors import Interrupted, RunError
from covey.experiments.board import Board
from covey.experiments.trial import Trial, supervise
from covey.store.folder import RunFolder
from covey.training.loop import Callback
from covey.training.signals import Stop, stop_requests

Failures = dict[str, str]  # by the trial's name
Runner = Callable[[Sequence[Trial], Board, Stop], Failures]


def in_processes(
    trials: Sequence[Trial], board: Board, stop: Stop, callback: Callback | None = None
) -> Failures:
    failures, turn = {}, Lock()

    def call_back(figures: dict[str, Any]) -> Any:
        with turn:
            return callback and callback(figures)

    def train(trial: Trial) -> None:
        if stop.is_set():
            return
        try:
            supervise(trial, board.lane(trial.name), call_back if callback else None, stop)
        except RunError as error:
            failures[trial.name] = str(error)
        except BaseException:
            stop.set()
            raise
        if not stop.is_set():
            board.end(trial.name, "FAILED" if trial.name in failures else "done")

    with ThreadPoolExecutor(cores()) as threads:
        list(threads.map(train, trials))
    return failures


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def conduct(
    path: Path, trials: Sequence[Trial], runner: Runner, again: str, quiet: bool = False
) -> Failures:
    """A failed trial doesn't stop the rest. `again` is the command that goes on."""
    with stop_requests() as stop, RunFolder(path).locked():
        due = [trial for trial in trials if not trial.finished]
        with closing(Board(str(path), len(due), quiet)) as board:
            failures = runner(due, board, stop) if due else {}
    if stop.is_set():
        raise Interrupted(f"Interrupted, with checkpoints saved. Go on with: {again}")
    return failures


def raise_failures(failures: Failures, trials: int) -> None:
    if failures:
        reasons = "".join(f"\n{name}: {reason}" for name, reason in sorted(failures.items()))
        raise RunError(f"{len(failures)} of {trials} runs failed.{reasons}")
