"""Who plays each team. It is plain data, stored with a policy so that it can be rebuilt."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
from jax import Array

from covey.errors import InputError
from covey.learners.algorithms import BUILT_IN_ALGORITHMS, find_algorithm
from covey.learners.base import Learner, TeamPolicy
from covey.learners.ensemble import EnsembleLearner
from covey.learners.fixed import FixedLearner
from covey.learners.mirror import MirrorLearner, MirrorPolicy
from covey.learners.parts import PARTS, is_built_in
from covey.system.importing import moved, names_code, split_target
from covey.types import EnvSpec, Team

RANDOM, FROZEN = "random", "frozen"


@dataclass(frozen=True)
class Player:
    roles: tuple[str, ...]
    algorithm: str  # or RANDOM, or FROZEN
    settings: dict[str, Any] = field(default_factory=dict)
    source: Teams | None = None  # a frozen team's: the teams that had these roles in their run
    mirrors: tuple[str, ...] = ()  # in self-play, the roles of the team whose policy it shares

    @property
    def learns(self) -> bool:
        return self.algorithm not in (RANDOM, FROZEN)

    @property
    def names(self) -> list[str]:
        """Of its algorithm and parts, and those of any source."""
        parts = [name for kind in PARTS if isinstance(name := self.settings.get(kind), str)]
        return [self.algorithm, *parts, *(self.source.names if self.source else ())]

    @property
    def is_built_in(self) -> bool:
        if not self.learns:
            return not self.source or self.source.are_built_in
        parts = (is_built_in(kind, self.settings[kind]) for kind in PARTS if kind in self.settings)
        return find_algorithm(self.algorithm).is_built_in and all(parts)

    def located(self, locate: Callable[[str], str]) -> Player:
        """With each user's file or module where `locate` says that it is."""
        parts = {
            k: moved(x, locate) for k, x in self.settings.items() if k in PARTS and names_code(x)
        }
        source = self.source and self.source.located(locate)
        algorithm = moved(self.algorithm, locate)
        return replace(self, algorithm=algorithm, settings=self.settings | parts, source=source)

    def for_playing(self, spec: EnvSpec) -> Player:
        """The same, without any of a user's code that only training needs."""
        if not self.learns or self.is_built_in:
            return self
        algorithm, network = find_algorithm(self.algorithm), self.settings.get("network")
        # A network that was registered may have been so by the algorithm's own file.
        is_found = (
            is_built_in("network", network) or names_code(network) or not names_code(self.algorithm)
        )
        for name in algorithm.lineage[:1] if is_found else ():
            parent = BUILT_IN_ALGORITHMS[name]
            if algorithm.learner.new_policy is parent.learner.new_policy:
                values = self.learner(spec).settings.model_dump(mode="json")
                kept = {key: x for key, x in values.items() if key not in ("critic", "mixer")}
                return replace(self, algorithm=name, settings=parent.settings_among(kept))
        return self

    def learner(self, spec: EnvSpec) -> Learner:
        team = Team(spec, self.roles)
        if not self.learns:
            return FixedLearner(team, self.source.learners if self.source else ())
        if self.mirrors:
            return MirrorLearner(team, replace(self, roles=self.mirrors, mirrors=()).learner(spec))
        algorithm = find_algorithm(self.algorithm)
        settings = algorithm.parse(self.settings)
        learner, size = algorithm.learner(settings, team), getattr(settings, "ensemble", 1)
        if spec.turn_based and not learner.reads_decisions:
            raise InputError(
                f"{self.algorithm} learns from single steps, so it would miss what an agent is "
                "paid between its turns. For a turn-based game, use ippo, mappo or iql."
            )
        return EnsembleLearner(learner, size) if size > 1 else learner


@dataclass(frozen=True)
class Teams:
    spec: EnvSpec
    players: tuple[Player, ...]

    @cached_property
    def learners(self) -> tuple[Learner, ...]:
        return tuple(player.learner(self.spec) for player in self.players)

    def __iter__(self) -> Iterator[Team]:
        return (learner.team for learner in self.learners)

    @property
    def learning(self) -> list[Learner]:
        """The learners of the teams that are neither frozen nor random."""
        pairs = zip(self.players, self.learners, strict=True)
        return [learner for player, learner in pairs if player.learns]

    @cached_property
    def originals(self) -> list[int]:
        """For each team, the number of the one whose policy it plays. Mostly that is its own."""
        roles = [player.roles for player in self.players]
        return [roles.index(player.mirrors or player.roles) for player in self.players]

    def seated(self, policy_of: Callable[[int], TeamPolicy]) -> tuple[TeamPolicy, ...]:
        """Every team's policy, given those of the teams that mirror none."""
        return tuple(
            policy_of(i) if i == original else MirrorPolicy(team, policy_of(original))
            for i, (team, original) in enumerate(zip(self, self.originals, strict=True))
        )

    @property
    def are_built_in(self) -> bool:
        """Whether every algorithm, network, critic and mixer is one of covey's own."""
        return all(player.is_built_in for player in self.players)

    @property
    def names(self) -> list[str]:
        return [name for player in self.players for name in player.names]

    @property
    def code(self) -> list[str]:
        """The users' files and modules that it names."""
        return [*dict.fromkeys(split_target(name)[0] for name in self.names if names_code(name))]

    def located(self, locate: Callable[[str], str]) -> Teams:
        return Teams(self.spec, tuple(player.located(locate) for player in self.players))

    def on(self, spec: EnvSpec) -> Teams:
        """The same players in another environment."""
        players = (replace(p, source=p.source and p.source.on(spec)) for p in self.players)
        return Teams(spec, tuple(players))

    @cached_property
    def for_playing(self) -> Teams:
        return Teams(self.spec, tuple(player.for_playing(self.spec) for player in self.players))

    def new_policies(self, seed: Array) -> tuple[TeamPolicy, ...]:
        keys = jax.random.split(jax.random.key(seed), len(self.players))
        return tuple(learner.new_policy(keys[i]) for i, learner in enumerate(self.learners))
