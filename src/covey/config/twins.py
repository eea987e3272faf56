"""Which of a run's `env.*` settings go with its policy to another environment."""

from collections.abc import Mapping
from typing import Any

from covey.envs.catalogue import built_in
from covey.envs.source import Environment, anchored, twin_of
from covey.envs.task import Task

_ONLY_COMPILED = {"walls", "discrete_messages", "arena", "physics"}  # particle worlds'
_ONLY_COMPILED |= {"reward_regeneration", "scripted_allies", "enemy"}  # battles'
_ONLY_COMPILED |= {"obs_timestep_blank", "obs_wipe_unspotted"}


def carried_arguments(
    trained_on: str, arguments: Mapping[str, Any], other: Environment
) -> dict[str, Any]:
    """Returns the `env.*` settings that go with a policy from `trained_on` to `other`.

    The same environment takes all, and a built-in one's twin takes those that it has. Another
    built-in one takes those that say what an agent observes.
    """
    if not isinstance(other, str):
        return dict(arguments) if trained_on.startswith("callable:") else {}
    if trained_on in (other, anchored(other)):
        return dict(arguments)
    if ":" not in trained_on + other and (task := built_in(other)):
        return observation_settings(arguments, task)
    scenario = twin_of(other)
    if ":" in scenario or scenario != twin_of(trained_on) or not (task := built_in(scenario)):
        return {}
    fields = task.settings.model_fields
    shared = {key: fields[key].default for key in fields if key not in _ONLY_COMPILED}
    return {key: value for key, value in arguments.items() if shared.get(key, value) != value}


def observation_settings(arguments: Mapping[str, Any], task: Task) -> dict[str, Any]:
    """Returns the run's settings that say what an agent observes, if `task` has them too."""
    fields = task.settings.model_fields
    return {key: x for key, x in arguments.items() if key.startswith("obs_") and key in fields}
