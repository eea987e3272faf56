"""When the code that a run folder names may run.

Anyone may have written the folder, so its word is never enough. The user must have named the code
themselves: in this command, in one that trained on this machine, or in `covey trust`.
"""

import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from hashlib import sha256
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import filterfalse
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from covey.config import code, versions
from covey.config.file import Config, read_config
from covey.envs.source import WITH_CODE, place_of
from covey.errors import InputError, command
from covey.store.folder import Place, RunFolder
from covey.store.migrations import is_where_an_older_release_left_it
from covey.system import sources
from covey.system.importing import anchor, interpreter, own_search_path, split_target

USUAL_FACTORIES = "parallel_env", "env", "raw_env"
OUR_OWN = "jax:covey.papers.control:Honest"
_NAMED: set[Path] = set()  # the marks of this process, since the home folder may be read-only
_NOTHING = ContextVar("nothing", default=False)


class Untrusted(InputError):
    pass


def trust(*code: Place) -> None:
    """From now on, run these files, modules or interpreters for any run that names them."""
    for given in map(str, code):
        place = split_target(anchor(given))[0]
        is_path = Path(given).name != given and not place.endswith(".py")
        if not is_path and _file_of(place, ""):
            _mark(_origin(place, ""))
        elif shutil.which(interpreter(given)):
            _mark(_interpreter(interpreter(given)))
        else:
            raise InputError(f"There is no file, module or interpreter {place}.")


def note_training(config: Config) -> None:
    """Marks the config's code as trusted, even if it moves, since the user is training with it."""
    for place in code_of(config):
        _mark(_origin(place, config.started_in))
    if python := config.run.get("python"):
        _mark(_interpreter(python, config.environment))
        _mark(_interpreter("", config.environment))
    if config.started_in == str(Path.cwd()):
        _mark(config.started_in)
    if config.files:
        _mark(_content(versions.files_of(config)))
        _mark(_stamp(config))


@contextmanager
def nothing() -> Iterator[None]:
    """Within this context, no run's code may run, even if it is trusted."""
    token = _NOTHING.set(True)
    try:
        yield
    finally:
        _NOTHING.reset(token)


def code_of(config: Config) -> list[str]:
    return [*dict.fromkeys([*environment_code(config), *code.places_in(config.model_dump())])]


def environment_code(config: Config) -> list[str]:
    """Returns the environment's code that needs trust. A package's usual factory needs none."""
    name, place = config.environment, place_of(config.environment)
    if not name.startswith(WITH_CODE) or name == OUR_OWN:
        return []
    factory, file = split_target(name.partition(":")[2])[1], _file_of(place, config.started_in)
    if not (file or place.endswith(".py")) and not factory:
        return []  # an id of Gymnasium's
    is_usual = factory in USUAL_FACTORIES or not factory.replace(".", "_").isidentifier()
    is_package = file and not place.endswith(".py") and sources.is_installed(file)
    return [] if is_usual and is_package and not _is_pythons(place) else [place]


def require(folder: RunFolder, config: Config, places: Iterable[str]) -> None:
    """Refuses untrusted code among `places`, for a command that opens the run's environment."""
    if folder.config.exists() and not _NOTHING.get():
        _recognise(folder, config)
    refuse_untrusted(folder, config, places)


def require_interpreter(folder: RunFolder, config: Config) -> None:
    """Refuses an untrusted `run.python`, since what that would import can't be seen from here."""
    python = config.run.get("python")
    marks = _interpreter(python), _interpreter(python, config.environment)
    if python and (_NOTHING.get() or not any(map(_is_marked, marks))):
        raise Untrusted(
            f"{folder.path} would run {config.environment} with the program {python}, and covey "
            "runs nothing on a run folder's word. If you trust it, say so once: "
            f"{command('trust', python)}"
        )


def require_named(folder: RunFolder, config: Config) -> None:
    """Refuses an unnamed module that only the interpreter which the user gave could import."""
    unseen = [x for x in environment_code(config) if not _file_of(x, config.started_in)]
    if unseen and not _is_marked(_interpreter("", config.environment)):
        raise Untrusted(
            f"{folder.path} needs the code in {unseen[0]}, and covey runs nothing on a run "
            f"folder's word. If you trust it, name it: --env {config.environment}"
        )


def refuse_untrusted(folder: RunFolder, config: Config | None, places: Iterable[str]) -> None:
    if strange := [place for place in places if _NOTHING.get() or not _may_run(place, config)]:
        has_module = not all(place.endswith(".py") for place in strange)
        start = config.started_in if config and has_module else ""
        raise Untrusted(
            f"{folder.path} needs the code in {', '.join(strange)}, and covey runs nothing on a "
            f"run folder's word. If you trust it, say so once{start and f', in {start}'}: "
            f"{command('trust', *strange)}"
        )


def may_look_where_started(config: Config) -> bool:
    """Whether the run's working folder is trusted, since any import might be answered from it."""
    start = config.started_in
    files = (_file_of(x, start) for x in code_of(config) if _may_run(x, config))
    return _is_marked(start) or any(file and file.is_relative_to(start) for file in files)


def _may_run(place: str, config: Config | None) -> bool:
    start = config.started_in if config else ""
    if not (file := _file_of(place, start)) or _is_marked(_origin(place, start)):
        return True  # if it is missing, importing will say so
    if not place.endswith(".py") and not sources.is_installed(file):
        own = PathFinder.find_spec(place.partition(".")[0], own_search_path())
        if own and own.origin == str(file):
            return True
    if not config:
        return False
    files = versions.files_of(config)
    return file.resolve() in files.values() and _is_marked(_content(files))


def _recognise(folder: RunFolder, config: Config) -> None:
    """Trusts the environment of a run that was trained here, even in an edited copy."""
    stored = read_config(folder.config)
    is_unmoved = stored.environment == config.environment and stored.started_in == config.started_in
    for place in filterfalse(_is_pythons, environment_code(config)):
        is_older = is_unmoved and is_where_an_older_release_left_it(
            stored.format, stored.started_in, place
        )
        if is_older or _is_marked(_stamp(stored)):
            _NAMED.add(_mark_for(_origin(place, config.started_in)))


def _interpreter(python: Any, environment: str = "") -> str:
    return repr(("interpreter", python, environment))


def _stamp(config: Config) -> str:
    """Returns a text that identifies a run, and that only someone who has the run can know."""
    return repr((config.environment, config.started_in, sorted(config.files.items())))


def _is_pythons(place: str) -> bool:
    return not place.endswith(".py") and place.partition(".")[0] in sys.stdlib_module_names


def _file_of(place: str, start: str) -> Path | None:
    """Returns the file or package that importing `place` would begin with. It runs nothing."""
    if place.endswith(".py"):
        return file if sources.exists(file := Path(place).expanduser().resolve()) else None
    top, spec = place.partition(".")[0], None
    with suppress(ValueError, ImportError):
        spec = find_spec(top) or PathFinder.find_spec(top, [str(Path.cwd()), start])
    if not spec:
        return None
    return Path(spec.origin or next(iter(spec.submodule_search_locations or [""])))


def _origin(place: str, start: str) -> str:
    file = _file_of(place, start)
    return str(file) if place.endswith(".py") else f"{file} {place}"


def _content(files: versions.Files) -> str:
    return repr(sorted((name, sources.digest(sources.source_of(x))) for name, x in files.items()))


def _mark(what: str) -> None:
    _NAMED.add(mark := _mark_for(what))
    with suppress(OSError):  # a later command then asks for it
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def _is_marked(what: str) -> bool:
    return (mark := _mark_for(what)) in _NAMED or mark.exists()


def _mark_for(what: str) -> Path:
    name = sha256(what.encode(errors="replace")).hexdigest()
    return user_state_path("covey") / "trained-with" / name
