"""Trains the unfinished trials of a study, one to a core unless told how else."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from threading import Condition, Lock
from typing import Any

import jax

from covey.config import trust
from covey.config.places import read_run_config
from covey.errors import InputError, Interrupted, RunError
from covey.store.folder import RunFolder
from covey.studies.board import Board, Failures
from covey.studies.seeds_file import SeedsFile, write_seeds_file
from covey.studies.supervise import Listener, TrialLost, supervise
from covey.studies.trial import Trial
from covey.system import machine
from covey.system.sources import PINNED
from covey.training.progress import Display
from covey.training.session import Callback
from covey.training.signals import Stop, stop_requests

Runner = Callable[[Sequence[Trial], Board, Stop], None]  # it tells the board how each trial ends
RETRIES = 3
SHARING_SECONDS = 30  # to wait while other processes of a sweep write its lists of seeds
PROCESS_BYTES = 600 * 2**20  # of Python, JAX and the compiled programs


class Room:
    """The memory that trials share. One that is alone always gets in."""

    def __init__(self, size: int, stop: Stop) -> None:
        self._size, self._stop, self._taken, self._changed = size, stop, 0, Condition()

    @contextmanager
    def taking(self, size: int) -> Iterator[None]:
        with self._changed:
            while self._taken and self._taken + size > self._size and not self._stop.is_set():
                self._changed.wait(0.2)
            self._taken += size
        try:
            yield
        finally:
            with self._changed:
                self._taken -= size
                self._changed.notify_all()


def process_variables() -> list[dict[str, str]]:
    """Returns the variables of each process that may train at once: one to a core or a GPU."""
    if jax.default_backend() != "gpu":
        return [{}] * machine.cores()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = visible.split(",") if visible else map(str, range(jax.device_count()))
    return [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in gpus][: machine.cores()]


def in_processes(
    trials: Sequence[Trial], board: Board, stop: Stop, callback: Callback | None = None
) -> None:
    """Train each trial in a process of its own, as many at once as cores and memory allow."""
    lock, free = Lock(), SimpleQueue[dict[str, str]]()
    for variables in process_variables()[: max(machine.memory() // (2 * PROCESS_BYTES), 1)]:
        free.put(variables)
    room = Room(machine.memory() - free.qsize() * PROCESS_BYTES, stop)

    def call_back(figures: dict[str, Any]) -> bool:
        with lock:
            return bool(callback and callback(figures))

    def attempt(trial: Trial, lane: Display, variables: dict[str, str]) -> None:
        with ExitStack() as memory:
            listener = Listener(
                lane.update,
                call_back if callback else None,
                admit=lambda size: memory.enter_context(room.taking(size)),
            )
            supervise(trial, listener, stop, variables)

    def train(trial: Trial) -> None:
        if stop.is_set():
            return
        with trial.claimed() as is_ours:
            if not is_ours:
                board.skipped.add(trial.name)
                return
            variables = free.get()
            try:
                _with_retries(trial, partial(attempt, trial, board.lane(trial.name), variables))
            except RunError as error:
                board.failures[trial.name] = str(error)
            except BaseException:
                stop.set()
                raise
            finally:
                free.put(variables)
        if not stop.is_set():
            board.end(trial.name)

    with ThreadPoolExecutor(free.qsize()) as threads:
        list(threads.map(train, trials))


def _with_retries(trial: Trial, attempt: Callable[[], None]) -> None:
    """A process may be killed for no fault of its run, so a lost one is tried again."""
    for left in reversed(range(RETRIES + 1)):
        try:
            return attempt()
        except TrialLost:
            if trial.finished:
                return None
            if not left:
                raise


def run_study(
    path: Path, trials: Sequence[Trial], runner: Runner, again: str, quiet: bool = False
) -> Failures:
    """Train the unfinished trials, and return why any failed. A failure doesn't stop the rest.

    `again` is the command that goes on after an interruption. Trials that have claims are shared
    with any other process that runs the same study.
    """
    is_shared = any(trial.claim for trial in trials)
    with ExitStack() as lock, stop_requests() as stop:
        lock.enter_context(RunFolder(path).locked(SHARING_SECONDS if is_shared else 0))
        _store_seeds_files(trials)
        if is_shared:
            lock.close()
        due = [replace(trial, sources=dict(PINNED)) for trial in trials if not trial.finished]
        _check_code(due)
        with closing(Board(str(path), len(due), quiet)) as board:
            while due and not stop.is_set():  # the process that had a trial may have died since
                board.skipped.clear()
                runner(due, board, stop)
                due = [trial for trial in due if trial.name in board.skipped and trial.is_free]
    if stop.is_set():
        failed = f"These failed:{_reasons(board.failures)}\n" if board.failures else ""
        state = failed or "All that was trained is saved. "
        raise Interrupted(f"Interrupted. {state}Go on with: {again}")
    return board.failures


def _check_code(trials: Sequence[Trial]) -> None:
    """Trust the code that the user asked for, and refuse any other that a stored run names."""
    for config in {trial.path.parent: trial.config for trial in trials if trial.config}.values():
        trust.note_training(config)
    for folder in (RunFolder(trial.path) for trial in trials):
        try:
            config = read_run_config(folder)
        except InputError:  # it hasn't begun, or its own trial tells of the damage
            continue
        trust.require(folder, config, trust.code_of(config))
        trust.require_interpreter(folder, config)


def _store_seeds_files(trials: Sequence[Trial]) -> None:
    """List each variant's seeds in its folder, even if the study never reaches them."""
    by_variant = defaultdict(list)
    for trial in trials:
        if trial.config:
            by_variant[trial.path.parent].append(trial.config)
    for folder, configs in by_variant.items():
        write_seeds_file(folder, SeedsFile(configs[0], tuple(config.seed for config in configs)))


def raise_failures(failures: Failures, trials: int) -> None:
    if failures:
        raise RunError(f"{len(failures)} of {trials} runs failed.{_reasons(failures)}")


def _reasons(failures: Failures) -> str:
    return "".join(f"\n{name}: {reason}" for name, reason in sorted(failures.items()))
