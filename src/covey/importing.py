"""Finds a user's factory from MODULE, MODULE:FACTORY or FILE.py:FACTORY, and calls it."""

import importlib
import importlib.util
import inspect
import sys
import traceback
import zlib
from collections.abc import Callable, Mapping
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from covey.errors import CoveyError, InputError, unknown


def anchor(target: str) -> str:
    """The same target with any file's path made absolute, so that it works from any folder."""
    place, name = _split(target)
    if place.endswith(".py"):
        place = str(Path(place).expanduser().resolve())
    return f"{place}:{name}" if name else place


def find_factory(target: str, *defaults: str) -> Callable[..., Any]:
    """A target that names no factory gets the first of `defaults` that its module has."""
    place, name = _split(target)
    try:
        module = _import_file(Path(place)) if place.endswith(".py") else _import_module(place)
    except CoveyError:
        raise
    except Exception as error:
        raise InputError(f"Importing {place} failed: {blame(error)}") from error
    name = name or next((each for each in defaults if hasattr(module, each)), defaults[0])
    try:
        factory: Any = reduce(getattr, name.split("."), module)
    except AttributeError:
        offered = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise unknown(f"factory in {place}:", name, offered) from None
    if not callable(factory):
        raise InputError(f"{name} in {place} isn't a function or a class that makes environments.")
    return factory


def call_factory(factory: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    try:
        parameters = inspect.signature(factory).parameters
    except ValueError:  # a compiled callable that doesn't say what it takes
        pass
    else:
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            for key in arguments:
                if key not in parameters:
                    raise unknown("setting", key, parameters, "env.")
    try:
        return factory(**arguments)
    except CoveyError:
        raise
    except Exception as error:
        raise InputError(f"Making the environment failed: {blame(error)}") from error


def blame(error: BaseException) -> str:
    """An error from a user's code in one line, with the place that raised it."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = "" if place.filename.startswith("<") else f" ({place.filename}, line {place.lineno})"
    return f"{type(error).__name__}: {' '.join(str(error).split())}{where}"


def _split(target: str) -> tuple[str, str]:
    place, colon, name = target.rpartition(":")  # from the right: a Windows path has a colon too
    return (place, name) if colon and not name.endswith(".py") else (target, "")


def _import_module(name: str) -> ModuleType:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # the `covey` command doesn't look here, as `python` does
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    # Named by its place and content: it shadows no other module, and an edit takes effect.
    name = f"{path.stem}_{zlib.crc32(bytes(path) + path.read_bytes()):08x}".replace(".", "_")
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec
        assert spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
