"""Compiled environments by name: the built-in ones, and users' own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from covey.envs.base import Env
from covey.envs.battle.data import read_map
from covey.envs.battle.tasks import STARCRAFT, task_of
from covey.envs.foraging.tasks import FORAGING
from covey.envs.jaxmarl import make_jaxmarl
from covey.envs.particle.env import ParticleEnv
from covey.envs.particle.scenario import Scenario
from covey.envs.particle.tasks import PARTICLES
from covey.envs.task import Task
from covey.envs.warehouse.tasks import WAREHOUSE
from covey.errors import InputError, unknown
from covey.system.importing import call_factory, find_factory

FAMILIES = PARTICLES, STARCRAFT, FORAGING, WAREHOUSE
LISTED = [name for family in FAMILIES for name in family.listed]
BATTLE = "battle:"

_MPE2_ONLY = {
    "benchmark_data",
    "curriculum",
    "dynamic_rescaling",
    "knn_mode",
    "radius",
    "terminate_on_success",
}


def built_in(name: str) -> Task | None:
    if name.startswith(BATTLE):
        return task_of(read_map(Path(name.removeprefix(BATTLE)).expanduser()))
    return next(filter(None, (family.find(name) for family in FAMILIES)), None)


def make_compiled(name: str, arguments: Mapping[str, Any]) -> tuple[Env, dict[str, Any]]:
    """The environment, and its arguments with any defaults filled in."""
    if task := built_in(name):
        return _make(task, arguments)
    if name.startswith("jaxmarl:"):
        return make_jaxmarl(name.removeprefix("jaxmarl:"), arguments), dict(arguments)
    if name.startswith("jax:"):
        return _make_own(name, arguments)
    if name.endswith((".py", ".toml")):
        form = f"pettingzoo:{name}:FACTORY" if name.endswith(".py") else BATTLE + name
        raise InputError(f"An environment in a file needs its kind first, as in {form}.")
    raise unknown("environment", name, LISTED)


def _make(task: Task, arguments: Mapping[str, Any]) -> tuple[Env, dict[str, Any]]:
    if issubclass(task.settings, Scenario):
        for key in sorted(_MPE2_ONLY.intersection(arguments) - task.settings.model_fields.keys()):
            raise InputError(
                f"env.{key} is an argument of mpe2 that covey's compiled scenarios don't have. "
                "Leave it out, or train on mpe2's own environment with pettingzoo:mpe2.MODULE."
            )
    settings = task.settings.parse(arguments, "env.")
    return task.make(settings), settings.model_dump()


def _make_own(name: str, arguments: Mapping[str, Any]) -> tuple[Env, dict[str, Any]]:
    factory = find_factory(name.removeprefix("jax:"), "make_env")
    if isinstance(factory, type) and issubclass(factory, Scenario):
        return _make(Task("", factory, ParticleEnv), arguments)
    made = call_factory(factory, arguments)
    if isinstance(made, Scenario):
        made = ParticleEnv(made)
    if not isinstance(made, Env):
        raise InputError(
            f"{name} returned a {type(made).__name__}, not a covey.extend.Env or Scenario. "
            "For a PettingZoo environment, write pettingzoo: in place of jax:."
        )
    return made, dict(arguments)
