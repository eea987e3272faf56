"""Trains a trial in a process of its own, on one core's worth of threads. Both ends are here."""

import os
import shutil
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from subprocess import TimeoutExpired
from time import monotonic
from typing import Any, NamedTuple

import cloudpickle
import gymnasium

from covey.config import trust
from covey.config.places import look_where_started, read_run_config
from covey.config.plan import plan_run
from covey.envs.source import registered
from covey.errors import InputError, Interrupted, RunError, warning_line
from covey.hosts.rules import GIVEN
from covey.learners.algorithms import ALGORITHMS
from covey.learners.parts import PARTS
from covey.store.folder import RunFolder
from covey.studies.trial import Trial
from covey.system.compiler import single_precision
from covey.system.processes.child import Child, Died, Failed, Silent
from covey.system.processes.serve import Parent
from covey.system.sources import pin
from covey.system.stopping import SIGNAL_SECONDS
from covey.training import launch
from covey.training.loop import train_alone
from covey.training.progress import Display
from covey.training.recorder import History
from covey.training.signals import Stop, owning_the_process, stop_requests

# NPROC sizes XLA's thread pool, on which the order of its sums depends.
ONE_CORE = {"NPROC": "1", "OMP_NUM_THREADS": "1"}
REPORT_SECONDS = 0.5
PATIENCE = 300  # seconds for a process that lost its parent to save this trial, and let go


class TrialLost(RunError):
    """The process died without a word. Its run can go on from the last checkpoint."""


class Listener(NamedTuple):
    """What a trial's process may call in its parent."""

    update: Callable[[History, int], None]
    call_back: Callable[[dict[str, Any]], bool] | None = None
    admit: Callable[[int], None] = lambda size: None  # returns once so many bytes are free


def supervise(trial: Trial, listener: Listener, stop: Stop, variables: Mapping[str, str]) -> None:
    """Train to the end, or until `stop`. If this process dies, the trial saves and ends too."""
    try:
        registries = ALGORITHMS, PARTS, GIVEN, _registered(trial)
        make = cloudpickle.dumps(partial(TrialProcess, trial, *registries))
    except Exception as error:
        raise InputError(f"The run can't be sent to a process of its own ({error}).") from error
    child = Child(TrialProcess.__module__, make, {**os.environ, **ONE_CORE, **variables}, PATIENCE)
    try:
        child.call("train", bool(listener.call_back))
        while not stop.at_once:
            if stop.is_set():
                child.hang_up()
            with suppress(Silent):
                interruption = child.answer(0.2, listener)
                if interruption and not stop.wait(SIGNAL_SECONDS):  # it alone was signalled
                    raise RunError(interruption)
                return
    except Died as death:
        if not stop.wait(SIGNAL_SECONDS):
            raise TrialLost(f"Its process {death}.") from None
    except Failed as failure:
        raise RunError(str(failure)) from None
    finally:
        child.hang_up()  # it then saves and ends
        while child.poll() is None and not stop.at_once:
            with suppress(TimeoutExpired):
                child.wait(0.2)
        child.kill()


def _registered(trial: Trial) -> dict[str, Any]:
    """Returns the entry of Gymnasium's registry for the trial's environment, if there is one."""
    with suppress(InputError):
        name = (trial.config or read_run_config(RunFolder(trial.path))).environment
        if not isinstance(entry := registered(name.removeprefix("gymnasium:")), str):
            return {entry.id: entry}
    return {}


class TrialProcess(Display):
    """What the trial's process serves. It takes over all that its parent had registered."""

    def __init__(
        self, trial: Trial, algorithms: dict, parts: dict, rules: dict, ids: dict, parent: Parent
    ) -> None:
        self._trial, self._parent, self._reported = trial, parent, 0.0
        # Many trials write to one terminal, so a warning says whose it is.
        warnings.formatwarning = lambda x, *_, **__: warning_line(f"{trial.name}: {x}") + "\n"
        pin(trial.sources)
        gymnasium.registry.update(ids)
        GIVEN.update(rules)
        ALGORITHMS.update(algorithms)
        PARTS.update(parts)

    @single_precision()
    def train(self, calls_back: bool) -> str | None:
        """Returns where the run stands, if it was interrupted."""
        trial, parent = self._trial, self._parent
        folder, admit = RunFolder(trial.path), partial(parent.ask, "admit")
        with suppress(InputError), folder.locked(PATIENCE):
            pass  # this only waits for any earlier process of the trial to let go
        if trial.afresh and trial.was_killed:
            shutil.rmtree(folder.path)
        # The parent has checked the code, and this may be another machine.
        if not folder.config.exists() and (config := trial.to_start()):
            trust.note_training(config)
            look_where_started(config)
            plan = plan_run(config.algorithm, config.environment, config.model_dump())
            opening = launch.starting(plan, trial.path, admit)
        else:
            trust.note_training(read_run_config(folder))
            opening = launch.resuming(folder, None, trial.environment, admit=admit)
        # Until the loop starts there is nothing to save, so the parent's end is the child's too.
        with (
            opening as session,
            owning_the_process(partial(parent.send, "result")),
            stop_requests() as stop,
        ):
            parent.when_gone = stop.set
            try:
                callback = partial(parent.ask, "call_back") if calls_back else trial.stops
                train_alone(session, self, callback, stop)
            except Interrupted as interruption:
                return str(interruption)
        return None

    def update(self, history: History, total: int) -> None:
        if monotonic() - self._reported > REPORT_SECONDS or history.logged_steps >= total:
            self._reported, latest = monotonic(), replace(history, rows=history.rows[-1:], sums={})
            self._parent.send("tell", "update", (latest, total))
