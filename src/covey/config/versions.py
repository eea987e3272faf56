"""The user's files are part of a run's identity. It keeps their digests, and copies."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from covey.config import code
from covey.config.file import Config
from covey.envs.source import Environment, place_of
from covey.errors import InputError
from covey.hosts.rules import GIVEN
from covey.learners.algorithms import ALGORITHMS
from covey.learners.parts import PARTS
from covey.store.files import make_folder, write_bytes
from covey.store.folder import RunFolder, locate_policy
from covey.store.policies import code_in
from covey.store.seeds import one_of
from covey.system import sources
from covey.system.sources import digest, source_of

Files = dict[str, Path]  # by a short name
ENV = "env/"  # begins the names of the environment's files


def files_of(config: Config, environment: Environment | None = None) -> Files:
    """Returns the user's files that the run would load now. `environment` may be a callable."""
    start = [Path(config.started_in)] if config.started_in else []
    of_env = _defining(environment) if callable(environment) else [place_of(config.environment)]
    of_agents = [*code.places_in(config.model_dump()), *_defining(*_registered(config))]
    of_agents += [place for who in config.teams.values() for place in _of_frozen(who)]
    found: Files = {}
    for prefix, places in (ENV, of_env), ("", of_agents):
        files = (file for place in places for file in sources.files_run_by(place, start))
        for file in dict.fromkeys(files):
            names = (prefix + "-".join(file.parts[i:]) for i in range(len(file.parts) - 1, 0, -1))
            found[next(name for name in names if name not in found)] = file
    return found


def with_files(config: Config, files: Files) -> Config:
    """Returns the config with each file's digest added after those of its earlier versions."""
    known = dict(config.files)
    for name, file in files.items():
        if known.get(name, [])[-1:] != [now := digest(source_of(file))]:
            known[name] = [*known.get(name, []), now]
    return config.model_copy(update={"files": known})


def edited(config: Config, files: Files) -> list[Path]:
    """Returns the files that differ from the run's latest versions of them."""
    now = with_files(config, files).files
    return [*dict.fromkeys(files[name] for name, x in config.files.items() if now[name] != x)]


def edited_environment(config: Config) -> list[Path]:
    return edited(config, {k: x for k, x in files_of(config).items() if k.startswith(ENV)})


def refuse_edits(folder: RunFolder, config: Config, files: Files) -> None:
    if changed := edited(config, files):
        raise InputError(
            f"{', '.join(map(str, changed))} changed after {folder.path} was begun, and "
            f"{folder.code} has what it was. To go on with the change, add --accept-changes, or "
            "from Python accept_changes=True."
        )


def version(config: Config, of_env: bool | None = None) -> str:
    """Returns a short digest of all the run's files, or by `of_env` its environment's or others."""
    wanted = (x for name, x in config.files.items() if of_env in (None, name.startswith(ENV)))
    digests = sorted({each for versions in wanted for each in versions})
    return digest("".join(digests).encode())[:6] if digests else ""


def pinning(configs: Iterable[Config], env: Environment | None = None) -> AbstractContextManager:
    """Within this context, every run and worker sees these runs' files as they are now."""
    unlike = {repr(each.files): each for each in configs}.values()
    return sources.pinning({file for each in unlike for file in files_of(each, env).values()})


def keep_copies(folder: RunFolder, config: Config, files: Files) -> None:
    """Copies the files into the run folder. A file's later versions are numbered from 2."""
    for name in files.keys() & config.files.keys():
        copy, number = folder.code / name, len(config.files[name])
        copy = copy if number == 1 else copy.with_stem(f"{copy.stem}-{number}")
        if not copy.exists():
            make_folder(copy.parent)
            write_bytes(copy, source_of(files[name]))


def as_imported(*things: Any) -> AbstractContextManager:
    """Within this context, the files that define `things` are read as Python imported them."""
    files = (file for place in _defining(*things) for file in sources.files_run_by(place))
    return sources.pinning(known=sources.as_imported(files))


def _of_frozen(who: str) -> list[str]:
    """Returns the rules' and networks' code that a frozen run needs to play."""
    with suppress(InputError, OSError):  # it is no run, or it has gone
        if who not in ALGORITHMS and (path := locate_policy(one_of(who))[1]).is_file():
            return code_in(path)
    return []


def _registered(config: Config) -> Iterator[Any]:
    """Yields the classes and rules that came from Python, so that the config names no file."""
    for name in config.algorithm, *config.teams.values():
        yield ALGORITHMS[name].learner if name in ALGORITHMS else GIVEN.get(name)
    for settings in config.algo, *config.team.values():
        yield from (PARTS[kind].get(settings.get(kind, "")) for kind in PARTS)


def _defining(*things: Any) -> list[str]:
    """Returns the user's files that define these classes or functions."""
    found = []
    for thing in things:
        thing = thing.func if isinstance(thing, partial) else thing
        with suppress(TypeError, OSError):  # a notebook's class has no file
            if not sources.is_installed(file := Path(inspect.getfile(thing)).resolve()):
                found.append(str(file))
    return [file for file in found if file.endswith(".py")]
