"""Runs the quick inspection before training, so that a faulty environment leaves no run."""

import warnings
from contextlib import closing, suppress
from functools import partial

from covey.config.file import RunSettings
from covey.envs.source import Source
from covey.errors import InputError
from covey.hosts import density
from covey.hosts.findings import Findings
from covey.hosts.inspection import Inspection
from covey.hosts.worker import InProcess, Worker, WorkerLost

SPARE_SECONDS = 5.0  # on top of a worker's time for one step


def inspect(source: Source, run: RunSettings, whole_episodes: bool) -> Findings:
    """Where the copies will run, so that a crash takes no more with it than in training."""
    apart = run.workers >= run.num_envs or source.is_ours
    kind = Worker if run.workers and not (whole_episodes or source.compiled) else InProcess
    with closing(kind(partial(Inspection, source.recipe, source.spec), seed=0)) as inspector:
        inspector.call("open")
        inspector.answer(run.worker_timeout)
        inspector.call("run", not apart, whole_episodes)
        return inspector.answer(run.worker_timeout + SPARE_SECONDS)


def vet(source: Source, run: RunSettings) -> Findings:
    if source.is_ours:  # tracing checks a compiled one, and the real game takes minutes to start
        return Findings(dense_length=_dense_length(source, run))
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


def _dense_length(source: Source, run: RunSettings) -> int:
    """Of a compiled environment. The presets already know the built-in ones."""
    limit = source.spec.max_steps or density.LONGEST
    is_known = source.is_built_in and run.presets
    if is_known or not source.compiled or not density.SHORTEST <= limit <= density.LONGEST:
        return 0
    # Tracing comes next, and names a fault better.
    with suppress(Exception), closing(Inspection(source.recipe, source.spec)) as inspection:
        inspection.open()
        return inspection.dense_length()
    return 0
