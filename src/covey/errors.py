"""The errors that covey raises, and helpers that word them."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.util import find_spec
from subprocess import list2cmdline


class CoveyError(Exception):
    """The base of every error that covey raises on purpose."""


class InputError(CoveyError):
    """The input is wrong. The message names the cause and the cure."""


class RunError(CoveyError):
    """A run failed part-way. Its last good checkpoint is kept."""


class Interrupted(CoveyError, KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped a run, after a checkpoint was saved."""


def unknown(kind: str, name: str, known: Iterable[str], prefix: str = "") -> InputError:
    """Returns the error for a name that isn't one of `known`. It suggests the likeliest."""
    names = list(known)
    by_lower_case = {each.lower(): each for each in names}
    close = [by_lower_case[each] for each in get_close_matches(name.lower(), by_lower_case, n=1)]
    # Initials count too, as in lr for learning_rate.
    close += [each for each in names if [word[:1] for word in each.split("_")] == list(name)]
    if close:
        cure = f"Did you mean '{prefix}{close[0]}'?"
    else:
        cure = f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
    return InputError(f"Unknown {kind} {prefix + name!r}. {cure}")


def require_extra(purpose: str, extra: str, module: str) -> None:
    """Refuse unless `module`, which covey's `extra` brings, is installed."""
    if not find_spec(module):
        raise InputError(f"{purpose} needs covey's {extra} extra: pip install '.[{extra}]'.")


@contextmanager
def prefaced(preface: str) -> Iterator[None]:
    """Put `preface` before the message of any InputError that is raised within."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{preface} {error}".lstrip()) from None


def command(*words: object) -> str:
    """Returns a covey command to suggest, quoted so that a shell takes a path as text."""
    join = list2cmdline if os.name == "nt" else shlex.join
    return join(["covey", *map(str, words)])


def brief(value: object) -> str:
    """Returns a user's value on one short line."""
    text = " ".join(str(value).split())
    return text if len(text) < 100 else f"{text[:97]}..."


def warning_line(message: object) -> str:
    """Returns a warning as the terminal shows it, without the colours that Gymnasium adds."""
    return printable("warning: " + re.sub(r"\x1b\[[\d;]*m", "", str(message)))


def printable(text: str) -> str:
    """Escape control characters, so that a user's text can't drive the terminal."""
    return re.sub(
        r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]",
        lambda found: f"\\x{ord(found[0]):02x}",
        text,
    )
