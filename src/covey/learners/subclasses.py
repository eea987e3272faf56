"""Finds mistakes in a user's subclass of an algorithm, which might train just as its parent."""

from collections.abc import Iterator
from difflib import get_close_matches
from dis import get_instructions
from inspect import getmembers, isfunction, signature, unwrap
from itertools import pairwise
from types import CodeType
from typing import Any

from covey.errors import InputError
from covey.learners.base import HOOKS, Learner
from covey.system.importing import is_users
from covey.types import Rollout

HOOK_WORDS = "reward", "loss", "extra", "metric"


def check_subclass(learner: type[Learner], parent: type[Learner]) -> None:
    if not (isinstance(learner.Settings, type) and issubclass(learner.Settings, parent.Settings)):
        raise InputError(
            f"{learner.__name__}.Settings must subclass {parent.__name__}.Settings, "
            f"as in `class Settings({parent.__name__}.Settings):`."
        )
    for name, method in getmembers(learner, isfunction):
        if isfunction(ours := getattr(parent, name, None)) and not name.startswith("__"):
            _check_arguments(f"{learner.__name__}.{name}", method, ours)
        elif _is_like_a_hook(name) and name not in _names_used_by(learner):
            hook = get_close_matches(name, HOOKS, 1, 0)[0]
            raise InputError(
                f"Nothing calls {learner.__name__}.{name}, so it would change nothing. Did you "
                f"mean {hook}? The hooks are {', '.join(HOOKS)}."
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


def _names_used_by(learner: type) -> set[str]:
    """Every attribute that its methods mention, or the functions in their files do."""
    members = [x for each in learner.__mro__ for x in vars(each).values()]
    methods = [unwrap(x) for x in (getattr(x, "fget", x) for x in members) if callable(x)]
    methods = [x for x in methods if isfunction(x) and is_users(x)]
    beside = [x for method in methods for x in method.__globals__.values() if isfunction(x)]
    return {name for each in (*methods, *beside) for name in _names_in(each.__code__)}


def _names_in(code: CodeType) -> Iterator[str]:
    for before, now in pairwise(get_instructions(code)):
        # `rollout.reward` is no call of a method named reward.
        if not hasattr(Rollout, str(now.argval)) or "self" in str(before.argval):
            yield str(now.argval)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
