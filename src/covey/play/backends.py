"""Chooses where an environment's copies run."""

from dataclasses import replace
from functools import partial

from covey.config.file import RunSettings
from covey.envs.adapted import adapted, can_adapt
from covey.envs.infos import keeping_infos
from covey.envs.source import Source
from covey.play.compiled import CompiledBackend
from covey.play.hosted import HostedBackend
from covey.play.stepped import SteppedBackend
from covey.play.stepper import Backend
from covey.types import EnvSpec
from covey.workers.pool import Pool


def runs_compiled(source: Source, spec: EnvSpec) -> bool:
    """Otherwise a compiled environment plays through PettingZoo's API."""
    return source.compiled is not None and can_adapt(source.compiled, spec)


def open_backend(
    source: Source,
    spec: EnvSpec,
    copies: int,
    run: RunSettings,
    in_halves: bool = False,
    traced: bool = True,
) -> Backend:
    """`spec` is that of the policies that will play. They can't be `traced` if any has a rule."""
    spec, workers = replace(spec, infos=run.infos), run.worker_settings
    if source.compiled and runs_compiled(source, spec):
        env = keeping_infos(source.compiled, run.infos)
        return (
            CompiledBackend(adapted(env, spec), copies)
            if traced
            else SteppedBackend(env, spec, copies)
        )
    workers = workers._replace(workers=0) if source.compiled else workers
    pool = partial(Pool, source.recipe, spec, copies, workers)
    return HostedBackend(pool, spec, copies, in_halves, source.recipe.seeds_episodes)
