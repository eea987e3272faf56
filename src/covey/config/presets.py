"""Settings that are known to learn, by algorithm and environment."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from covey.config.twins import mpe2_scenario
from covey.envs.battle.data import BATTLES
from covey.envs.catalogue import BATTLE
from covey.learners.algorithms import find_algorithm
from covey.settings.text import Table, merge, read_toml

_CONDITIONS = ("algorithms", "environments", "when")


@cache
def _entries() -> list[Table]:
    return read_toml(Path(__file__).with_name("presets.toml"))["preset"]


def preset(algorithm: str, environment: str, given: Mapping[str, Any]) -> Table:
    """Every entry that applies, the later laid over the earlier. `given` is the user's config.

    An algorithm has the entries of those that it descends from, except for the settings that a
    user's subclass declares itself.
    """
    found, environment = find_algorithm(algorithm), _identity(environment)
    if _holds({"run": {"presets": False}}, given):
        environment = _as_if_unseen(environment)
    table = merge(
        *(
            {key: value for key, value in entry.items() if key not in _CONDITIONS}
            for entry in _entries()
            if ("algorithms" not in entry or set(found.lineage) & set(entry["algorithms"]))
            and any(fnmatchcase(environment, name) for name in entry.get("environments", ["*"]))
            and _holds(entry.get("when", {}), given)
        )
    )
    keys = found.settings.model_fields.keys() - (found.own_keys if found.lineage else ())
    return table | {"algo": {k: x for k, x in table.get("algo", {}).items() if k in keys}}


def _identity(name: str) -> str:
    """What an environment is: a built-in one, a twin of one, or else only its kind."""
    if name in BATTLES:
        return BATTLE + name
    if twin := mpe2_scenario(name):
        return f"pettingzoo:mpe2.{twin}"
    kind, colon, _ = name.partition(":")
    return kind + colon


def _as_if_unseen(identity: str) -> str:
    """A user's own is known only by its kind, and a built-in one is of the compiled kind."""
    kind, colon, _ = identity.partition(":")
    return kind + colon if colon and kind + colon != BATTLE else "jax:"


def _holds(condition: Any, given: Any) -> bool:
    if isinstance(condition, dict):
        return all(
            isinstance(given, Mapping) and _holds(value, given.get(key))
            for key, value in condition.items()
        )
    return given in condition if isinstance(condition, list) else given == condition
