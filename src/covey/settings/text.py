"""Settings as users write them: TOML files, KEY=VALUE flags and dotted keys."""

import codecs
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from covey.errors import InputError, brief, prefaced
from covey.system.sources import PINNED

Table = dict[str, Any]

LARGEST_FILE, DEEPEST = 16 * 2**20, 32
_TOO_DEEP = f"is nested more than {DEEPEST} deep."
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){200}""")

# TOML has no null, and users' environments often take None.
_NONE = {"is_none": True}
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def read_toml(path: Path) -> Table:
    try:
        with BytesIO(PINNED[str(path)]) if str(path) in PINNED else path.open("rb") as file:
            raw = file.read(LARGEST_FILE + 1)
        if len(raw) > LARGEST_FILE:
            raise InputError(f"{path} is over {LARGEST_FILE // 2**20} MiB, too large for settings.")
        wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if wide else "utf-8-sig")
        return _restore(_loads(text.replace("\r\n", "\n").replace("\r", "\n"), f"In {path}:"))
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} isn't UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} isn't valid TOML: {error}.") from None


def _loads(text: str, preface: str) -> Table:
    with prefaced(preface):
        if _ENDLESS_KEY.search(text):  # tomllib's time and memory go with the square of its length
            raise InputError(f"a key {_TOO_DEEP}")
        try:
            table = tomllib.loads(text)
            repr(table)  # a hexadecimal number may be too long to print
        except tomllib.TOMLDecodeError:
            raise
        except RecursionError:
            raise InputError(f"a value {_TOO_DEEP}") from None
        except ValueError:  # Python's own limit on digits
            raise InputError("a value has more digits than Python reads.") from None
        check_depth(table, "")
    return table


def check_depth(value: Any, key: str, depth: int = 0) -> None:
    """Refuse what would overflow Python's stack."""
    if depth > DEEPEST:
        raise InputError(f"{brief(key)} {_TOO_DEEP}")
    if isinstance(value, Mapping):
        for name, each in value.items():
            check_depth(each, f"{key}.{name}".lstrip("."), depth + 1)
    elif isinstance(value, list | tuple):
        for each in value:
            check_depth(each, key, depth + 1)


def to_toml(table: Mapping[str, Any]) -> str:
    return tomli_w.dumps(_storable(table, ""))


def _storable(value: Any, key: str) -> Any:
    match value:
        case None:
            return _NONE
        case np.generic():
            return value.item()
        case bool() | int() | float() | str():
            return value
        case list() | tuple():
            return [_storable(each, key) for each in value]
        case Mapping() if all(isinstance(name, str) for name in value):
            return {name: _storable(each, f"{key}.{name}") for name, each in value.items()}
    raise InputError(
        f"{key[1:]} is a {type(value).__name__}, which config.toml can't hold. "
        "Use numbers, text and lists, or set it inside the function that makes the environment."
    )


def _restore(value: Any) -> Any:
    if isinstance(value, dict):
        return None if value == _NONE else {key: _restore(each) for key, each in value.items()}
    return [_restore(each) for each in value] if isinstance(value, list) else value


def parse_assignments(assignments: Iterable[str]) -> Table:
    """Reads KEY=VALUE flags by dotted key. A value is read as TOML, or else taken as text."""
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise InputError(f"--set {assignment!r} isn't KEY=VALUE, as in algo.gamma=0.95.")
        values[key] = _parse_value(key, text)
    return values


def _parse_value(key: str, text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    toml = f"0{text}" if text.startswith(".") else text  # TOML refuses .5
    try:
        return _loads(f"value = {toml}", f"In {brief(key)}:")["value"]
    except tomllib.TOMLDecodeError:
        return text


def nest(dotted: Mapping[str, Any]) -> Table:
    """Turn {"algo.gamma": 0.9} into {"algo": {"gamma": 0.9}}."""
    table: Table = {}
    for key, value in dotted.items():
        for name in reversed(str(key).split(".")):
            value = {name: value}
        check_depth(value, "")
        table = merge(table, value)
    return table


def merge(*tables: Mapping[str, Any]) -> Table:
    """Lay tables over one another, the later winning key by key."""
    merged: Table = {}
    for table in tables:
        for key, value in table.items():
            both_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if both_tables else value
    return merged


def flatten(table: Mapping[str, Any], is_value: Callable[[Any], bool] = lambda _: False) -> Table:
    """Turns nested tables into dotted keys. A table for which `is_value` holds is kept whole."""
    dotted: Table = {}
    for key, value in table.items():
        if isinstance(value, Mapping) and not is_value(value):
            dotted |= {f"{key}.{inner}": x for inner, x in flatten(value, is_value).items()}
        else:
            dotted[key] = value
    return dotted


def figure(number: float, decimals: int = 2) -> str:
    """Formats a number to `decimals`, or to three significant digits if those would hide it."""
    return f"{number:.3g}" if 0 < abs(number) < 10 ** (1 - decimals) else f"{number:.{decimals}f}"
