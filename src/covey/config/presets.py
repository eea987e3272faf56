"""Settings that are known to learn, by algorithm and environment."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from covey.config.twins import mpe2_scenario
from covey.envs.battle.data import MAPS
from covey.envs.catalogue import BATTLE
from covey.learners.algorithms import find_algorithm
from covey.settings.text import Table, merge, read_toml

_CONDITIONS = ("algorithms", "environments", "when")


@cache
def _entries() -> list[Table]:
    return read_toml(Path(__file__).with_name("presets.toml"))["preset"]


def preset(algorithm: str, environment: str, given: Mapping[str, Any]) -> Table:
    """Every entry that applies, the later laid over the earlier. `given` is the user's config."""
    environment = _identity(environment)
    return merge(
        *(
            _settings_of(entry, algorithm)
            for entry in _entries()
            if algorithm in entry.get("algorithms", [algorithm])
            and any(fnmatchcase(environment, name) for name in entry.get("environments", ["*"]))
            and _holds(entry.get("when", {}), given)
        )
    )


def _identity(name: str) -> str:
    """What an environment is: a built-in one, a twin of one, or else only its kind."""
    if name in MAPS:
        return BATTLE + name
    if twin := mpe2_scenario(name):
        return f"pettingzoo:mpe2.{twin}"
    kind, colon, _ = name.partition(":")
    return kind + colon


def _settings_of(entry: Table, algorithm: str) -> Table:
    table = {key: value for key, value in entry.items() if key not in _CONDITIONS}
    if "algo" in table and "algorithms" not in entry:  # a registered one may lack these settings
        table["algo"] = find_algorithm(algorithm).settings_among(table["algo"])
    return table


def _holds(condition: Any, given: Any) -> bool:
    if isinstance(condition, dict):
        return all(
            isinstance(given, Mapping) and _holds(value, given.get(key))
            for key, value in condition.items()
        )
    return given in condition if isinstance(condition, list) else given == condition
