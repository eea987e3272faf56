"""Chooses where an environment's copies run."""

from functools import partial

from covey.envs.adapted import adapted, can_adapt
from covey.envs.source import Source
from covey.hosts.pool import Pool, WorkerSettings
from covey.play.compiled import CompiledBackend
from covey.play.hosted import HostedBackend
from covey.play.stepped import SteppedBackend
from covey.play.stepper import Backend
from covey.types import EnvSpec


def runs_compiled(source: Source, spec: EnvSpec) -> bool:
    """Otherwise a compiled environment plays through PettingZoo's API."""
    return source.compiled is not None and can_adapt(source.compiled, spec)


def open_backend(
    source: Source,
    spec: EnvSpec,
    copies: int,
    workers: WorkerSettings,
    in_halves: bool = False,
    traced: bool = True,
) -> Backend:
    """`spec` is that of the policies that will play. They can't be `traced` if any has a rule."""
    if source.compiled and runs_compiled(source, spec):
        if not traced:
            return SteppedBackend(source.compiled, spec, copies)
        return CompiledBackend(adapted(source.compiled, spec), copies)
    workers = workers._replace(workers=0) if source.compiled else workers
    return HostedBackend(
        partial(Pool, source.recipe, spec, copies, workers), spec, copies, in_halves
    )
