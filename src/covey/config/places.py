"""Where a run's own files are, now that its project may have been copied or moved."""

import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from covey.config import code, trust
from covey.config.file import Config, RunSettings, read_config
from covey.envs.source import place_of
from covey.learners.teams import StoredPolicy, Teams
from covey.store.folder import Place, RunFolder, locate_policy
from covey.store.policies import read_policy
from covey.store.tensors import Damaged
from covey.system.importing import also_look_in


def with_relative_paths(config: Config, folder: Path) -> Config:
    """Notes in `from_run` where the user's files and working folder are, relative to `folder`."""
    place, relative = place_of(config.environment), {}
    paths = {"environment": place if Path(place).is_absolute() else "", "start": config.started_in}
    paths["data"] = config.data
    paths |= {each: each for each in code.places_in(config.model_dump()) if each.endswith(".py")}
    for name, path in paths.items():
        with suppress(ValueError):  # there is no path, or it is on another drive of Windows
            relative[name] = Path(os.path.relpath(path, folder.resolve())).as_posix()
    return config.model_copy(update={"from_run": relative})


def with_paths_found(config: Config, folder: Path) -> Config:
    """Returns the config with its files where they are now. Relative paths are tried first."""
    place, changes = place_of(config.environment), {}
    file, start = (
        (folder / config.from_run[name]).resolve() if name in config.from_run else None
        for name in ("environment", "start")
    )
    # A file of another name was put there by the user, in place of the one that was noted.
    if file and file.is_file() and file.name == Path(place).name:
        changes["environment"] = config.environment.replace(place, str(file), 1)
    if start and (changes or PathFinder.find_spec(place.partition(".")[0], [str(start)])):
        changes["started_in"] = str(start)

    if (data := folder / config.from_run.get("data", "")).is_file():
        changes["data"] = found_at(data)

    def locate(place: str) -> str:
        file = (folder / config.from_run.get(place, place)).resolve()
        return str(file) if place in config.from_run and file.is_file() else place

    return config.model_copy(update=code.located(config.model_dump(), locate) | changes)


def found_at(file: Path) -> str:
    """Returns an absolute path. A link keeps its name, since the suffix tells the format."""
    return str(file.parent.resolve() / file.name)


def read_run_policy(run: Place, named: Sequence[str] = ()) -> StoredPolicy:
    """Reads a stored policy. It imports the networks if they are trusted, but never a rule."""
    folder, path = locate_policy(run)
    return read_policy(path, locator(folder, named), locator(folder, named, checked=False))


def locator(
    folder: RunFolder, named: Sequence[str] = (), checked: bool = True
) -> Callable[[str], str]:
    """Returns a function that finds a policy's code among `named`, or else by the run's config.

    If `checked`, it refuses code that the user hasn't trusted.
    """

    def locate(place: str) -> str:
        if (place := code.among([*named])(place)) in named:
            return place
        config = read_run_config(folder) if folder.config.exists() else None
        place = code.among(code.places_in(config.model_dump()) if config else [])(place)
        if checked:
            trust.refuse_untrusted(folder, config, [place])
            if config:
                look_where_started(config)
        return place

    return locate


def check_rules(run: Place, teams: Teams, named: Sequence[str] = ()) -> None:
    """Refuse a stored policy's rules, unless the user has trusted their code."""
    teams.with_rules_at(locator(locate_policy(run)[0], named))


def look_where_started(config: Config) -> bool:
    """Let imports look where the run was started. Returns whether that is another folder."""
    elsewhere = config.started_in not in ("", str(Path.cwd()))
    if elsewhere and config.started_in not in sys.path and trust.may_look_where_started(config):
        also_look_in(Path(config.started_in))
    return elsewhere


def read_run_config(folder: RunFolder) -> Config:
    return with_paths_found(check_whole(read_config(folder.config), folder.config), folder.path)


def check_whole(config: Config, path: Path) -> Config:
    """Refuses a stored config that was cut short, and warns of one that lacks some settings."""
    if not config.run:
        raise Damaged(path, "it ends before its [run] table")
    has = {*config.run, "share_policy"}  # without it, a battle's armies decide
    lacking = [key for key in RunSettings.model_fields if key not in has]
    if lacking:
        warnings.warn(
            f"{path} lacks run.{', run.'.join(lacking)}. Defaults are used.", stacklevel=1
        )
    return config
