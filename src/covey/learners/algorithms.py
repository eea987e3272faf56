"""The algorithms by name: covey's own, registered ones, and FILE.py:CLASS."""

import warnings
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from inspect import isfunction, signature
from typing import Any, NamedTuple

from covey.errors import InputError, unknown
from covey.learners.base import Learner
from covey.learners.ddpg.learner import DDPG, MADDPG, MATD3
from covey.learners.ddpg.sac import ISAC, MASAC
from covey.learners.hooks import HOOKS, Extensible
from covey.learners.parts import PARTS, find_part, settings_of
from covey.learners.ppo.happo import HAPPO
from covey.learners.ppo.learner import IPPO, MAPPO
from covey.learners.q.learner import IQL, QMIX, VDN
from covey.learners.q.pqn import PQN
from covey.learners.q.qplex import QPLEX
from covey.learners.settings import LearnerSettings
from covey.settings.base import Settings
from covey.system.importing import find_class, names_code

_OURS = MADDPG, DDPG, MATD3, MASAC, ISAC, MAPPO, IPPO, HAPPO, QMIX, VDN, IQL, QPLEX, PQN


class Algorithm(NamedTuple):
    learner: type[Learner]
    settings: type[Settings]
    summary: str

    @classmethod
    def of(cls, learner: type[Learner], settings: type[Settings] | None = None) -> "Algorithm":
        if issubclass(learner, Extensible) and learner not in _OURS:
            _check_subclass(learner)
        summary = (learner.__doc__ or "").strip().split("\n")[0]
        return cls(learner, settings or settings_of(learner) or Settings, summary)

    @property
    def is_built_in(self) -> bool:
        return self.learner in _OURS and self.settings is settings_of(self.learner)

    @property
    def lineage(self) -> list[str]:
        """The built-in algorithms that it is or descends from, the nearest first."""
        return [each.__name__.lower() for each in self.learner.__mro__ if each in _OURS]

    @property
    def own_keys(self) -> set[str]:
        """The settings that a user's class adds, or declares anew."""
        theirs = (
            each for each in self.settings.__mro__ if not each.__module__.startswith("covey.")
        )
        declared = {key for each in theirs for key in getattr(each, "__annotations__", ())}
        return declared.intersection(self.settings.model_fields)

    @property
    def part_kinds(self) -> list[str]:
        """Its settings that name a part. A learner written from scratch has none."""
        is_ours = issubclass(self.settings, LearnerSettings)
        return [kind for kind in PARTS if is_ours and kind in self.settings.model_fields]

    def settings_for(self, values: Mapping[str, Any]) -> type[Settings]:
        """Its settings, with those of the network, critic and mixer that `values` name."""
        fields = self.settings.model_fields
        names = {kind: values.get(kind, fields[kind].default) for kind in self.part_kinds}
        parts = [find_part(kind, name) for kind, name in names.items() if isinstance(name, str)]
        return _joined(self.settings, *dict.fromkeys(filter(settings_of, parts)))

    def settings_among(
        self, values: Mapping[str, Any], over: Mapping[str, Any] = {}
    ) -> dict[str, Any]:
        """Those of the values that it has, once `over` is laid over them."""
        fields = self.settings_for({**values, **over}).model_fields
        return {key: value for key, value in values.items() if key in fields}

    def parse(self, values: Mapping[str, Any], prefix: str = "algo.") -> Settings:
        return self.settings_for(values).parse(values, prefix)


BUILT_IN_ALGORITHMS = {each.__name__.lower(): Algorithm.of(each) for each in _OURS}
ALGORITHMS = dict(BUILT_IN_ALGORITHMS)


def name_of(learner: type) -> str:
    """A name for a class that was given from Python, under which it is registered if need be."""
    if learner in _OURS:
        if ALGORITHMS[name := learner.__name__.lower()].learner is not learner:
            raise InputError(f"{name} is registered as a class of yours. Give that another name.")
        return name
    if not issubclass(learner, Learner) or learner.__name__ in BUILT_IN_ALGORITHMS:
        raise InputError(
            f"{learner.__name__} must subclass an algorithm of covey.extend, under a new name."
        )
    ALGORITHMS[learner.__name__] = Algorithm.of(learner)
    return learner.__name__


def is_algorithm(name: str) -> bool:
    return name in ALGORITHMS or names_code(name)


def find_algorithm(name: str) -> Algorithm:
    if name in ALGORITHMS:
        return ALGORITHMS[name]
    if not names_code(name):
        raise unknown("algorithm", name, ALGORITHMS)
    return Algorithm.of(find_class(name, Learner, "algorithm"))


@cache
def _joined(settings: type[Settings], *parts: Any) -> type[Settings]:
    taken = set(settings.model_fields)
    bases = dict.fromkeys(part.Settings for part in parts)
    for own in bases:
        if both := taken.intersection(own.model_fields):
            raise InputError(
                f"{own.__qualname__} declares {min(both)}, but algo.{min(both)} exists already. "
                "Give yours another name, or leave it out and read the one that exists."
            )
        taken.update(own.model_fields)
    return (
        type(settings.__name__, (settings, *bases), {"__module__": __name__}) if parts else settings
    )


@cache  # so that it warns once
def _check_subclass(learner: type[Extensible]) -> None:
    parent = next((each for each in learner.__mro__ if each in _OURS), None)
    if not parent:
        return
    if not (isinstance(learner.Settings, type) and issubclass(learner.Settings, parent.Settings)):
        raise InputError(
            f"{learner.__name__}.Settings must subclass {parent.__name__}.Settings, "
            f"as in `class Settings({parent.__name__}.Settings):`."
        )
    for name in set(dir(learner)).intersection(dir(parent)):
        ours, theirs = getattr(parent, name, None), getattr(learner, name, None)
        if isfunction(ours) and isfunction(theirs) and not name.startswith("__"):
            try:
                signature(theirs).bind(*_positional(ours))
            except TypeError:
                raise InputError(
                    f"{learner.__name__}.{name} replaces a method that covey calls as "
                    f"{name}({', '.join(_positional(ours))}). Give it those arguments, "
                    "or another name."
                ) from None
    for name in set(dir(learner)).difference(dir(parent)):
        for hook in get_close_matches(name, HOOKS, 1, 0.88):
            if not name.startswith("_") and getattr(learner, hook) is getattr(parent, hook):
                warnings.warn(
                    f"covey never calls {learner.__name__}.{name}. Did you mean {hook}?",
                    stacklevel=1,
                )


def _positional(method: Any) -> list[str]:
    given = signature(method).parameters.values()
    return [each.name for each in given if each.kind is not each.KEYWORD_ONLY]
