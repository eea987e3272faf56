"""Compiled environments by name: the built-in ones, and users' own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from covey.envs.base import Env
from covey.envs.battle.data import BATTLES, DRAFTS, MAPS, read_map
from covey.envs.battle.env import BattleEnv
from covey.envs.battle.settings import BattleSettings, DraftSettings
from covey.envs.jaxmarl import make_jaxmarl
from covey.envs.particle.env import ParticleEnv
from covey.envs.particle.scenario import Scenario
from covey.envs.particle.scenarios import SCENARIOS
from covey.errors import InputError, unknown
from covey.importing import call_factory, find_factory
from covey.settings.base import Settings

BUILT_IN: dict[str, type[Settings]] = {
    **SCENARIOS,
    **dict.fromkeys(MAPS, BattleSettings),
    **dict.fromkeys(DRAFTS, DraftSettings),
}
BATTLE = "battle:"

_MPE2_ONLY = {
    "benchmark_data",
    "curriculum",
    "dynamic_rescaling",
    "knn_mode",
    "num_agent_neighbors",
    "num_landmark_neighbors",
    "radius",
    "terminate_on_success",
}


def make_compiled(name: str, arguments: Mapping[str, Any]) -> tuple[Env, dict[str, Any]]:
    """The environment, and its arguments with any defaults filled in."""
    if name in BATTLES or name.startswith(BATTLE):
        battle = BATTLES.get(name) or read_map(Path(name.removeprefix(BATTLE)))
        kind = DraftSettings if name in DRAFTS else BattleSettings
        settings = kind.parse(arguments, "env.")
        return BattleEnv(battle, settings), settings.model_dump()

    if name.startswith("jaxmarl:"):
        return make_jaxmarl(name.removeprefix("jaxmarl:"), arguments), dict(arguments)

    factory: Any
    if name.startswith("jax:"):
        factory = find_factory(name.removeprefix("jax:"), "make_env")
    elif name in BUILT_IN:
        factory = BUILT_IN[name]
    elif name.endswith((".py", ".toml")):
        form = f"pettingzoo:{name}:FACTORY" if name.endswith(".py") else BATTLE + name
        raise InputError(f"An environment in a file needs its kind first, as in {form}.")
    else:
        raise unknown("environment", name, BUILT_IN)

    if isinstance(factory, type) and issubclass(factory, Scenario):
        for key in sorted(_MPE2_ONLY.intersection(arguments).difference(factory.model_fields)):
            raise InputError(
                f"env.{key} is an argument of mpe2 that covey's compiled scenarios don't have. "
                "Leave it out, or train on mpe2's own environment with pettingzoo:mpe2.MODULE."
            )
        scenario = factory.parse(arguments, "env.")
        return ParticleEnv(scenario), scenario.model_dump()
    made = call_factory(factory, arguments)
    if isinstance(made, Scenario):
        made = ParticleEnv(made)
    if not isinstance(made, Env):
        raise InputError(
            f"{name} returned a {type(made).__name__}, not a covey.extend.Env or Scenario. "
            "For a PettingZoo environment, write pettingzoo: in place of jax:."
        )
    return made, dict(arguments)
