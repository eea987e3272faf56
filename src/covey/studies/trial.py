"""One run of a study, trained in a process of its own, on one core's worth of threads."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from subprocess import TimeoutExpired
from typing import Any, NamedTuple

import cloudpickle

from covey.config.file import Config, read_config
from covey.envs.source import Environment
from covey.errors import CoveyError, InputError, RunError
from covey.store.folder import RunFolder
from covey.store.logs import read_metrics
from covey.store.policies import steps_of
from covey.studies.child import PATIENCE, REGISTRIES, Trainee
from covey.system.processes.child import Child, Died, Failed, Silent
from covey.training.recorder import History, read_summary
from covey.training.signals import Stop

# NPROC sizes XLA's thread pool, on which the order of its sums depends.
ONE_CORE = {"NPROC": "1", "OMP_NUM_THREADS": "1"}


class TrialLost(RunError):
    """The process died without a word. Its run can go on from the last checkpoint."""


@dataclass(frozen=True)
class Trial:
    name: str
    path: Path
    config: Config | None = None  # what to start, if the folder holds no run yet
    environment: Environment | None = None  # a callable, which no config can name
    sources: dict[str, bytes] = field(default_factory=dict)  # see `config.code.pinning`

    def to_start(self) -> Config | None:
        """It is asked in the trial's own process, just before that starts."""
        return self.config

    def stops(self, figures: dict[str, Any]) -> bool:
        """Whether to give up, at an evaluation. It too is asked in that process."""
        return False

    @property
    def finished(self) -> bool:
        """And whole: resuming it would write its policy and its log anew."""
        folder = RunFolder(self.path)
        with suppress(CoveyError, KeyError):
            summary, total = read_summary(folder), read_config(folder.config).steps
            done = summary["status"] == "finished" and summary["steps"] >= total
            rows = read_metrics(folder.metrics)[-1:] if done else []
            return any(row["steps"] == summary["steps"] == steps_of(folder.policy) for row in rows)
        return False


def seed_trial(out: Path, variant: str, config: Config, seed: int) -> Trial:
    name = f"{variant}/seed-{seed}"
    return Trial(name, out.absolute() / name, config.model_copy(update={"seed": seed}))


class Listener(NamedTuple):
    """What a trial's process may call in its parent."""

    update: Callable[[History, int], None]
    call_back: Callable[[dict[str, Any]], bool] | None = None
    admit: Callable[[int], None] = lambda size: None  # returns once so many bytes are free


def supervise(trial: Trial, listener: Listener, stop: Stop, variables: Mapping[str, str]) -> None:
    """Train to the end, or until `stop`. If this process dies, the trial saves and ends too."""
    try:
        make = cloudpickle.dumps(partial(Trainee, trial, REGISTRIES))
    except Exception as error:
        raise InputError(f"The run can't be sent to a process of its own ({error}).") from error
    child = Child(Trainee.__module__, make, {**os.environ, **ONE_CORE, **variables}, PATIENCE)
    try:
        child.call("train", bool(listener.call_back))
        while not stop.at_once:
            if stop.is_set():
                child.hang_up()
            with suppress(Silent):
                if (interruption := child.answer(0.2, listener)) and not stop.is_set():
                    raise RunError(interruption)
                return
    except Died as death:
        if not stop.is_set():
            raise TrialLost(f"Its process {death}.") from None
    except Failed as failure:
        raise RunError(str(failure)) from None
    finally:
        child.hang_up()  # it then saves and ends
        while child.poll() is None and not stop.at_once:
            with suppress(TimeoutExpired):
                child.wait(0.2)
        child.kill()
