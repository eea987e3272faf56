"""Finds a user's factory or class from MODULE:NAME or FILE.py:NAME."""

import importlib
import importlib.util
import inspect
import os
import sys
import traceback
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from covey.errors import CoveyError, InputError, unknown
from covey.system import sources

_FOLDERS: list[str] = []  # those of the users' files, the latest last
_ADDED: set[str] = set()  # to sys.path, by covey
_IMPORTED: dict[Path, bytes] = {}  # what each of the users' files held when it was last imported


def anchor(target: str) -> str:
    """Makes any file's path in the target absolute, so that it works from any folder."""
    place, name = split_target(target)
    if place.endswith(".py"):
        place = str(Path(place).expanduser().resolve())
    return f"{place}:{name}" if name else place


def interpreter(given: str) -> str:
    """Makes the path of `run.python` absolute. A link stays, since it picks the packages."""
    has_folder = Path(given).name != given
    return os.path.normpath(Path(given).expanduser().absolute()) if has_folder else given


def import_place(place: str) -> ModuleType:
    """Imports a module by its name, or a file by its path."""
    place = str(sources.mirrored(place)) if place.endswith(".py") else place
    with _users_code(f"Importing {place}"):
        _forget_if_edited(sources.files_run_by(place))
        return _import_file(Path(place)) if place.endswith(".py") else _import_module(place)


def names_code(name: object) -> bool:
    """Whether it is FILE.py:CLASS or MODULE:CLASS, and not a built-in name or a run folder."""
    if not isinstance(name, str):
        return False
    place, inside = split_target(name)
    is_module = all(word.isidentifier() for word in f"{place}.{inside}".split("."))
    return place.endswith(".py") or (is_module and not Path(name).exists())


def is_users(defined: object) -> bool:
    """Whether a class or a function comes from outside covey and the libraries under it."""
    package = str(getattr(defined, "__module__", "")).partition(".")[0]
    return package not in {"covey", "equinox", "pydantic", *sys.stdlib_module_names}


def short_name(name: str) -> str:
    """Returns a class's own name without its file or module, for titles and folders."""
    return split_target(name)[1] if names_code(name) else name


def moved(name: str, locate: Callable[[str], str]) -> str:
    """Returns the name with its file or module passed through `locate`."""
    place, inside = split_target(name)
    return f"{locate(place)}:{inside}".rstrip(":") if names_code(name) else name


def find_class(target: str, base: type, what: str) -> Any:
    """Imports the subclass of `base` that `target` names. `what` is its role, such as "mixer"."""
    place, name = split_target(anchor(target))
    members = vars(import_place(place))
    fitting = {
        key: value
        for key, value in members.items()
        if isinstance(value, type) and issubclass(value, base)
    }
    if name in fitting:
        return fitting[name]
    if name in members:
        raise InputError(
            f"{name} in {place} is no {what}. It must subclass covey.extend.{base.__name__}."
        )
    own = [key for key, value in fitting.items() if is_users(value)]
    if own and not name:
        raise InputError(f"Name the {what}'s class too, as in {place}:{own[-1]}.")
    raise unknown(f"{what} in {place}:", name, own)


def find_factory(target: str, *defaults: str) -> Callable[..., Any]:
    """Imports the factory that `target` names, or else the first of `defaults` in its module."""
    place, name = split_target(target)
    module = import_place(place)
    name = name or next((each for each in defaults if hasattr(module, each)), defaults[0])
    try:
        factory: Any = reduce(getattr, name.split("."), module)
    except AttributeError:
        offered = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise unknown(f"factory in {place}:", name, offered) from None
    if not callable(factory):
        raise InputError(f"{name} in {place} isn't a function or a class that makes environments.")
    return factory


def call_factory(factory: Callable[..., Any], arguments: Mapping[str, Any], **offered: Any) -> Any:
    """Calls the factory with `arguments`, and with any of `offered` that its signature names."""
    config = None
    try:
        parameters = inspect.signature(factory).parameters
    except ValueError:  # a compiled callable that doesn't say what it takes
        pass
    else:
        if (config := _sole_config(parameters)) and config.name not in arguments:
            if arguments or config.default is config.empty:
                arguments = {config.name: dict(arguments)}
        elif not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            for key in arguments:
                if key not in parameters:
                    raise unknown("setting", key, parameters, "env.")
        arguments = {key: x for key, x in offered.items() if key in parameters} | dict(arguments)
    with _users_code("Making the environment"):
        try:
            return factory(**arguments)
        except (AttributeError, TypeError):
            if arguments or not config:
                raise
            return factory(**{config.name: {}})  # RLlib always gives a dict, and some count on it


def _sole_config(parameters: Mapping[str, inspect.Parameter]) -> inspect.Parameter | None:
    """Returns the parameter of a factory that, as RLlib's do, takes all settings in one dict."""
    named = [each for each in parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
    sole = len(parameters) == len(named) == 1 and named[0].name in ("config", "env_config")
    return named[0] if sole else None


@contextmanager
def _users_code(doing: str) -> Iterator[None]:
    """Reports a failure of the user's code as wrong input. Its usage messages won't name covey."""
    program = sys.argv[:1]
    sys.argv[:1] = ["environment"]
    try:
        yield
    except CoveyError:
        raise
    except SystemExit as ending:
        raise InputError(
            f"{doing} failed: it exited with status {ending.code}. If it parses arguments or runs "
            'as a script, put that under `if __name__ == "__main__":`.'
        ) from None
    except Exception as error:
        raise InputError(f"{doing} failed: {blame(error)}") from error
    finally:
        sys.argv[:1] = program


def blame(error: BaseException) -> str:
    """Describes an error from a user's code in one line, with the place that raised it."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = "" if place.filename.startswith("<") else f" ({place.filename}, line {place.lineno})"
    return f"{type(error).__name__}: {' '.join(str(error).split())}{where}"


def split_target(target: str) -> tuple[str, str]:
    place, colon, name = target.rpartition(":")  # from the right: a Windows path has a colon too
    return (place, name) if colon and not name.endswith(".py") else (target, "")


def _forget_if_edited(files: list[Path]) -> None:
    """Unloads all the files if one was edited, since each may hold a part of another."""
    now = {file: sources.source_of(file) for file in files}
    if any(_IMPORTED.get(file, source) != source for file, source in now.items()):
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if file and name != "__main__" and Path(file).resolve() in now:
                del sys.modules[name]
    _IMPORTED.update(now)


def _import_module(name: str) -> ModuleType:
    also_look_in(Path.cwd())  # the `covey` command doesn't look here, as `python` does
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        package, _, last = name.rpartition(".")
        offered = error.name == name and getattr(sys.modules.get(package), last, None)
        if isinstance(offered, ModuleType):  # as in `from package import last`
            return offered
        raise


def _import_file(path: Path) -> ModuleType:
    if not sources.exists(path):
        raise InputError(f"There is no file {path}.")
    _look_in(root := sources.package_root(path))
    _look_in(path.parent)
    also_look_in(Path.cwd())
    # Named by its place and content: it shadows no other module, and an edit takes effect.
    source = sources.source_of(path)
    name = f"{path.stem}_{zlib.crc32(bytes(path) + source):08x}".replace(".", "_")
    if name not in sys.modules:
        # Relative imports start from the package. A plain folder gets one that is made up.
        package = ".".join(path.parent.relative_to(root).parts)
        if not package:
            package = f"folder_{zlib.crc32(bytes(path.parent)):08x}"
            sys.modules.setdefault(package, ModuleType(package)).__path__ = [str(path.parent)]
        spec = importlib.util.spec_from_file_location(f"{package}.{name}", path)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        module.__name__ = name
        try:
            exec(code := compile(source, path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        _warn_of_hidden_neighbours(path, set(code.co_names))
    return sys.modules[name]


def _warn_of_hidden_neighbours(path: Path, names: set[str]) -> None:
    for name in {each.partition(".")[0] for each in names}.intersection(sys.modules) - {path.stem}:
        beside, used = PathFinder.find_spec(name, [str(path.parent)]), _folder_of(sys.modules[name])
        if beside and beside.origin and used and Path(used).resolve() != path.parent:
            warnings.warn(
                f"{path.name} imports the {name} in {used}, and not the one beside it. "
                f"To use that one, rename it, or put {path.parent} on PYTHONPATH.",
                stacklevel=1,
            )


def also_look_in(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
        _ADDED.add(str(folder))


def own_search_path() -> list[str]:
    """Returns the folders of `sys.path`, without the working folder and those that covey added."""
    return [x for x in sys.path if x not in _ADDED and Path(x).resolve() != Path.cwd()]


def users_search_path() -> list[str]:
    """Returns the folders of `sys.path` that hold no installed packages, so suit any Python."""
    folders = [Path(each).absolute() for each in sys.path]
    return [str(path) for path in folders if path.is_dir() and not sources.is_installed(path)]


def _look_in(folder: Path) -> None:
    """Have imports find this folder's modules, and not those of an earlier file's folder.

    Installed packages still come first, so that a user's file shadows none of them.
    """
    here = str(folder)
    if _FOLDERS[-1:] == [here] and here in sys.path:
        return
    others = [each for each in _FOLDERS if each != here]
    _FOLDERS[:] = [*others, here]
    also_look_in(folder)
    first = min(sys.path.index(each) for each in _FOLDERS if each in sys.path)
    sys.path.insert(first, sys.path.pop(sys.path.index(here)))
    for top in {entry.stem for entry in folder.iterdir()}.intersection(sys.modules):
        found = PathFinder.find_spec(top, [here])
        if found and _folder_of(sys.modules[top]) in others:
            for name in [name for name in sys.modules if name.partition(".")[0] == top]:
                del sys.modules[name]


def _folder_of(module: ModuleType) -> str:
    """Returns the folder in which a top-level module or package was found."""
    place = next(iter(getattr(module, "__path__", ())), getattr(module, "__file__", None))
    return str(Path(place).parent) if place else ""
