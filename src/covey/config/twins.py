"""Which of a run's `env.*` settings go with its policy to another environment."""

import re
from collections.abc import Mapping
from typing import Any

from covey.envs.catalogue import built_in
from covey.envs.source import Environment, anchored

_ONLY_COMPILED = (
    "walls",
    "discrete_messages",
    "reward_regeneration",
    "scripted_allies",
    "enemy",
    "obs_timestep_blank",
)


def carried_arguments(
    trained_on: str, arguments: Mapping[str, Any], other: Environment
) -> dict[str, Any]:
    """All for the same environment, those in common for a built-in one's twin, or else none."""
    if not isinstance(other, str):
        return dict(arguments) if trained_on.startswith("callable:") else {}
    if trained_on in (other, anchored(other)):
        return dict(arguments)
    scenario = _scenario(other)
    if scenario != _scenario(trained_on) or not (task := built_in(scenario)):
        return {}
    fields = task.settings.model_fields
    shared = {key: fields[key].default for key in fields if key not in _ONLY_COMPILED}
    return {key: value for key, value in arguments.items() if shared.get(key, value) != value}


def mpe2_scenario(name: str) -> str | None:
    twin = re.fullmatch(r"pettingzoo:(?:mpe2|pettingzoo\.mpe)\.(\w+)_v\d+(:\w+)?", name)
    return twin[1] if twin else None


def _scenario(name: str) -> str:
    return mpe2_scenario(name) or name.removeprefix("smac:")
