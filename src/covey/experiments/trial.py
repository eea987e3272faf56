"""One run of a study, trained in a process of its own, on one core's worth of threads."""

import os
import queue
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from covey.config.file import Config, read_config
from covey.envs.source import Environment
from covey.errors import CoveyError, InputError, RunError
from covey.hosts.interpreter import Interpreter
from covey.learners.algorithms import ALGORITHMS
from covey.nn.mixers import MIXERS
from covey.nn.networks import NETWORKS
from covey.store.folder import RunFolder
from covey.training.loop import Callback
from covey.training.progress import Display
from covey.training.recorder import read_summary
from covey.training.signals import Stop

REGISTRIES: tuple[dict[str, Any], ...] = (ALGORITHMS, MIXERS, NETWORKS)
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

    @property
    def finished(self) -> bool:
        folder = RunFolder(self.path)
        with suppress(CoveyError, KeyError):
            summary, total = read_summary(folder), read_config(folder.config).steps
            return summary["status"] == "finished" and summary["steps"] >= total
        return False


def seed_trial(out: Path, variant: str, config: Config, seed: int) -> Trial:
    name = f"{variant}/seed-{seed}"
    return Trial(name, out.absolute() / name, config.model_copy(update={"seed": seed}))


def supervise(trial: Trial, display: Display, callback: Callback | None, stop: Stop) -> None:
    """Train to the end, or until `stop`. If this process dies, the trial saves and ends too."""
    try:
        job = cloudpickle.dumps((trial, REGISTRIES, bool(callback)))
    except Exception as error:
        raise InputError(f"The run can't be sent to a process of its own ({error}).") from error
    process = Interpreter(["-m", "covey.experiments.child"], os.environ | ONE_CORE)
    try:
        process.tell((sys.path, job))
        while True:
            if stop.at_once:
                process.kill()
            elif stop.is_set():
                process.hang_up()  # it then saves and ends
            try:
                message = process.inbox.get(timeout=0.2)
            except queue.Empty:
                continue
            match message:
                case ("progress", history, total):
                    display.update(history, total)
                case ("evaluation", figures) if callback:
                    process.tell(bool(callback(figures)))
                case ("end", None):
                    return
                case ("end", failure):
                    raise RunError(failure)
                case None if stop.is_set():
                    return
                case None:
                    raise TrialLost(f"Its process died with exit status {process.wait()}.")
    finally:
        process.hang_up()
        process.wait()
