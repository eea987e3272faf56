"""Runs the quick inspection before training, so that a faulty environment leaves no run."""

import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial
from time import perf_counter

from covey.config.file import RunSettings
from covey.envs.source import Source
from covey.errors import InputError
from covey.hosts.findings import Findings
from covey.hosts.inspection import Inspection
from covey.workers.launcher import OPENING_SECONDS, Launcher
from covey.workers.worker import WorkerLost

SPARE_SECONDS = 5.0  # on top of a worker's time for one step


def inspect(source: Source, run: RunSettings, whole_episodes: bool) -> Findings:
    """Inspects the environment where its copies will run, so a crash is as contained as theirs."""
    recipe, spec = source.recipe, replace(source.spec, infos=run.infos)
    apart = run.workers >= run.num_envs or source.compiled or source.heavy or recipe.batched
    launcher = Launcher(recipe, 0 if whole_episodes or source.compiled else min(run.workers, 1))
    seconds = run.worker_timeout + (OPENING_SECONDS if whole_episodes else SPARE_SECONDS)
    started = perf_counter()
    with closing(launcher.start(partial(Inspection, recipe, spec), seed=0)) as inspector:
        inspector.call(run.worker_timeout, "open")()
        # It makes up to three more copies, which may be slow.
        seconds += 3 * (perf_counter() - started)
        return inspector.call(seconds, "run", not apart, whole_episodes)()


def check_before_training(source: Source, run: RunSettings) -> Findings:
    # Tracing checks a compiled one, and a heavy one is slow to start.
    if source.compiled or source.heavy or not source.name:
        return Findings()
    try:
        found = inspect(source, run, whole_episodes=False)
    except WorkerLost as loss:
        warnings.warn(f"The worker that inspected the environment {loss}.", stacklevel=1)
        return Findings()
    if found.faults:
        raise InputError(next(iter(found.faults.values())))
    for risk in found.risks.values():
        warnings.warn(risk, stacklevel=1)
    return found
