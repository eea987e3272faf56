"""Finds mistakes in a user's subclass of an algorithm, which might train just as its parent."""

from collections.abc import Iterator
from difflib import get_close_matches
from dis import get_instructions
from inspect import getmembers, isfunction, signature, unwrap
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any

from covey.errors import InputError
from covey.learners.base import HOOKS, Learner
from covey.system.importing import is_users
from covey.types import Rollout

HOOK_WORDS = "reward", "loss", "extra", "metric", "advantage", "explore", "exploration", "priority"
READS = "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"
ANY_NAME = "*"  # what `getattr(self, ...)` may read


def check_subclass(learner: type[Learner], parent: type[Learner]) -> None:
    if not (isinstance(learner.Settings, type) and issubclass(learner.Settings, parent.Settings)):
        raise InputError(
            f"{learner.__name__}.Settings must subclass {parent.__name__}.Settings, "
            f"as in `class Settings({parent.__name__}.Settings):`."
        )
    for name, method in getmembers(learner, isfunction):
        if isfunction(ours := getattr(parent, name, None)) and not name.startswith("__"):
            _check_arguments(f"{learner.__name__}.{name}", method, ours)
        elif _is_like_a_hook(name) and not _may_be_called(learner, name):
            hooks = [each for each in HOOKS if hasattr(parent, each)]
            raise InputError(
                f"Nothing calls {learner.__name__}.{name}, so it would change nothing. Did you "
                f"mean {get_close_matches(name, hooks, 1, 0)[0]}? {parent.__name__}'s hooks are "
                f"{', '.join(hooks)}."
            )


def _check_arguments(name: str, theirs: Any, ours: Any) -> None:
    given = [x.name for x in signature(ours).parameters.values() if x.kind is not x.KEYWORD_ONLY]
    try:
        signature(theirs).bind(*given)
    except TypeError:
        raise InputError(
            f"{name} replaces a method that covey calls as {ours.__name__}({', '.join(given)}). "
            "Give it those arguments, or another name."
        ) from None


def _is_like_a_hook(name: str) -> bool:
    words = name.lower().split("_")
    shares_a_word = any(get_close_matches(word, HOOK_WORDS, 1, 0.8) for word in words)
    return not name.startswith("_") and (
        shares_a_word or bool(get_close_matches(name, HOOKS, 1, 0.8))
    )


def _may_be_called(learner: type, name: str) -> bool:
    """Whether any other function in the user's files of this class may read that attribute."""
    methods = [x for each in learner.__mro__ for x in _functions_of(each) if is_users(x)]
    files = {id(x.__globals__): x.__globals__ for x in methods}
    beside = [x for file in files.values() for each in file.values() for x in _functions_of(each)]
    others = [x for x in methods + beside if id(x.__globals__) in files and x.__name__ != name]
    return any({name, ANY_NAME} & {*_names_read(x.__code__)} for x in others)


def _functions_of(defined: Any) -> list[FunctionType]:
    """A function or a class's methods, without their decorators."""
    members = vars(defined).values() if isinstance(defined, type) else [defined]
    inner = (x.fget if isinstance(x, property) else x for x in members)
    bare = (unwrap(x) for x in inner if callable(x) or isinstance(x, classmethod))  # type: ignore[arg-type]
    return [x for x in bare if isfunction(x)]


def _names_read(code: CodeType) -> Iterator[str]:
    """Find the attributes that a function reads in its bytecode, since it may have no source."""
    for before, now in pairwise(get_instructions(code)):
        # `rollout.reward` is no call of a method named reward.
        is_data = hasattr(Rollout, str(now.argval)) and "self" not in str(before.argval)
        if now.opname in READS and not is_data:
            yield now.argval
        elif before.argval == "getattr" and "self" in str(now.argval):
            yield ANY_NAME
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_read(inner)
