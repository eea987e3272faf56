"""Runs the quick inspection before training, so that a faulty environment leaves no run."""

import warnings
from contextlib import closing
from functools import partial

from covey.config.file import RunSettings
from covey.envs.source import Source
from covey.errors import InputError
from covey.hosts.findings import Findings
from covey.hosts.inspection import Inspection
from covey.hosts.worker import InProcess, Worker, WorkerLost

SPARE_SECONDS = 5.0  # on top of a worker's time for one step


def inspect(source: Source, run: RunSettings, whole_episodes: bool) -> Findings:
    """Inspect it where its copies will run, so that a crash harms no more than in training."""
    apart = run.workers >= run.num_envs or source.compiled or source.heavy
    kind = Worker if run.workers and not (whole_episodes or source.compiled) else InProcess
    with closing(kind(partial(Inspection, source.recipe, source.spec), seed=0)) as inspector:
        inspector.call("open")
        inspector.answer(run.worker_timeout)
        inspector.call("run", not apart, whole_episodes)
        return inspector.answer(run.worker_timeout + SPARE_SECONDS)


def check_before_training(source: Source, run: RunSettings) -> Findings:
    if source.compiled or source.heavy:  # tracing checks the one, and the other is slow to start
        return Findings()
    try:
        found = inspect(source, run, whole_episodes=False)
    except WorkerLost as loss:
        warnings.warn(f"The worker that inspected the environment {loss}.", stacklevel=1)
        return Findings()
    for fault in found.faults.values():
        raise InputError(fault)
    for risk in found.risks.values():
        warnings.warn(risk, stacklevel=1)
    return found
