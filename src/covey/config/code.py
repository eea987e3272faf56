"""The user's code that a config names: algorithms, networks, critics, mixers and rules."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from covey.learners.parts import PARTS
from covey.settings.text import Table
from covey.system.importing import anchor, moved, names_code


def located(config: Table, locate: Callable[[str], str]) -> Table:
    """Returns the config with each file or module that it names passed through `locate`."""

    def within(table: Any, keys: Any = None) -> Any:
        if not isinstance(table, Mapping):
            return table  # it is refused later
        named = {k: x for k, x in table.items() if (keys is None or k in keys) and names_code(x)}
        return {**table} | {key: moved(name, locate) for key, name in named.items()}

    config = within(config, ["algorithm"])
    for name, keys in ("teams", None), ("algo", PARTS):
        if name in config:
            config[name] = within(config[name], keys)
    if isinstance(by_team := config.get("team"), Mapping):
        config["team"] = {role: within(own, PARTS) for role, own in by_team.items()}
    return config


def anchored(config: Table) -> Table:
    return located(config, anchor)


def places_in(config: Table) -> list[str]:
    found: dict[str, str] = {}
    located(config, lambda place: found.setdefault(place, place))
    return list(found)


def among(places: list[str]) -> Callable[[str], str]:
    """Returns a function that maps a path to the one of `places` with its file name, if any."""
    by_name = {Path(each).name: each for each in places}
    return lambda place: place if place in places else by_name.get(Path(place).name, place)
