"""The algorithms by name: covey's own, registered ones, and FILE.py:CLASS."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from covey.errors import InputError, unknown
from covey.learners.base import Learner
from covey.learners.bc import BC
from covey.learners.ddpg.learner import DDPG, MADDPG, MATD3
from covey.learners.ddpg.sac import ISAC, MASAC
from covey.learners.parts import PARTS, find_part, settings_of
from covey.learners.ppo.happo import HAPPO
from covey.learners.ppo.joint import MAT, Sable
from covey.learners.ppo.learner import IPPO, MAPPO
from covey.learners.q.learner import IQL, QMIX, VDN
from covey.learners.q.pqn import PQN
from covey.learners.q.qplex import QPLEX
from covey.learners.subclasses import check_subclass
from covey.settings.base import Settings
from covey.system.importing import (
    anchor,
    find_class,
    import_place,
    is_users,
    names_code,
    split_target,
)

BUILT_IN = (
    *(MADDPG, DDPG, MATD3, MASAC, ISAC),
    *(MAPPO, IPPO, HAPPO, MAT, Sable),
    *(QMIX, VDN, IQL, QPLEX, PQN),
    BC,
)


class Algorithm(NamedTuple):
    learner: type[Learner]
    settings: type[Settings]

    @classmethod
    def of(cls, learner: type[Learner], settings: type[Settings] | None = None) -> "Algorithm":
        if parent := next((each for each in learner.__mro__ if each in BUILT_IN), None):
            check_subclass(learner, parent)
        return cls(learner, settings or settings_of(learner) or Settings)

    @property
    def lineage(self) -> list[str]:
        """The built-in algorithms that it is or descends from, the nearest first.

        A learner that was written from scratch has none.
        """
        return [each.__name__.lower() for each in self.learner.__mro__ if each in BUILT_IN]

    @property
    def own_keys(self) -> set[str]:
        """The settings that a user's class adds, or declares anew."""
        theirs = filter(is_users, self.settings.__mro__)
        declared = {key for each in theirs for key in getattr(each, "__annotations__", ())}
        return declared.intersection(self.settings.model_fields)

    def settings_for(self, values: Mapping[str, Any]) -> type[Settings]:
        """Its settings, with those of the network, critic and mixer that `values` name."""
        fields = self.settings.model_fields
        kinds = [kind for kind in PARTS if kind in fields and self.lineage]
        names = {kind: values.get(kind, fields[kind].default) for kind in kinds}
        parts = [find_part(kind, name) for kind, name in names.items() if isinstance(name, str)]
        return _with_parts_settings(self.settings, *dict.fromkeys(filter(settings_of, parts)))

    def settings_among(
        self, values: Mapping[str, Any], over: Mapping[str, Any] = {}
    ) -> dict[str, Any]:
        """Keep the values that are its settings. `over` may name other parts, which have theirs."""
        fields = self.settings_for({**values, **over}).model_fields
        return {key: value for key, value in values.items() if key in fields}

    def parse(self, values: Mapping[str, Any], prefix: str = "algo.") -> Settings:
        return self.settings_for(values).parse(values, prefix)


ALGORITHMS = {each.__name__.lower(): Algorithm(each, each.Settings) for each in BUILT_IN}
RESERVED = {*ALGORITHMS, *PARTS["network"], *PARTS["mixer"], "random", "frozen"}


def name_of(learner: type) -> str:
    """Name a class that was given from Python, and register it unless it is built in."""
    if learner in BUILT_IN:
        return learner.__name__.lower()
    if not issubclass(learner, Learner) or learner.__name__ in RESERVED:
        raise InputError(
            f"{learner.__name__} must subclass an algorithm of covey.extend, under a new name."
        )
    ALGORITHMS[learner.__name__] = Algorithm.of(learner)
    return learner.__name__


def is_algorithm(name: str) -> bool:
    """A user's code is imported, to tell an algorithm from a rule."""
    if not names_code(name):
        return name in ALGORITHMS
    place, inside = split_target(anchor(name))
    found = getattr(import_place(place), inside, None)
    return not inside or (isinstance(found, type) and issubclass(found, Learner))


def find_algorithm(name: str) -> Algorithm:
    if name in ALGORITHMS:
        return ALGORITHMS[name]
    if not names_code(name):
        raise unknown("algorithm", name, ALGORITHMS)
    return Algorithm.of(find_class(name, Learner, "algorithm"))


@cache
def _with_parts_settings(settings: type[Settings], *parts: Any) -> type[Settings]:
    """Make one class of an algorithm's settings and those that its parts declare."""
    if not parts:
        return settings
    taken = set(settings.model_fields)
    bases = dict.fromkeys(part.Settings for part in parts)
    for own in bases:
        if both := taken.intersection(own.model_fields):
            raise InputError(
                f"{own.__qualname__} declares {min(both)}, but algo.{min(both)} exists already. "
                "Give yours another name, or leave it out and read the one that exists."
            )
        taken.update(own.model_fields)
    return type(settings.__name__, (settings, *bases), {"__module__": __name__})
