"""What the user asked for, from a config file and from flags, as one table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from covey.config.file import TABLES, read_config_table
from covey.errors import InputError
from covey.settings.text import Table, merge, nest


def settings_table(settings: Mapping[str, Any] | None, tables: tuple[str, ...] = TABLES) -> Table:
    """Nest dotted keys, each of which must start with one of `tables`."""
    table = nest(settings or {})
    for key, value in table.items():
        if key not in tables or not isinstance(value, Mapping):
            starts = ", ".join(f"{name}." for name in tables)
            given = next(name for name in settings or {} if str(name).partition(".")[0] == key)
            raise InputError(f"Unknown setting {given!r}. Here, settings start with: {starts}")
    return table


def gather(file: Path | None, settings: Mapping[str, Any] | None, **flags: Any) -> Table:
    """Returns what the user asked for: the config file, with the flags over it."""
    table = read_config_table(file) if file else {}
    if file and not table:
        raise InputError(f"{file} holds no settings. Check that it was saved, or leave it out.")
    flags = {key: value for key, value in flags.items() if value is not None}
    run = table.get("run")
    if "steps" in flags and isinstance(run, dict) and run.get("horizon", 0) == table.get("steps"):
        del run["horizon"]  # it only repeated the file's steps, so it follows the new ones
    given = settings_table(settings)
    if isinstance(by_team := table.get("team"), dict):
        for own in filter(lambda each: isinstance(each, dict), by_team.values()):
            for key in given.get("algo", {}):
                own.pop(key, None)  # a flag is for every team, whatever the file says of one
    return merge(table, given, flags)
