"""Who plays each team. It is plain data, stored with a policy so that it can be rebuilt."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
from jax import Array

from covey.errors import InputError
from covey.learners.algorithms import ALGORITHMS, RESERVED, find_algorithm
from covey.learners.base import Learner
from covey.learners.ensemble import EnsembleLearner
from covey.learners.fixed import FixedLearner
from covey.learners.mirror import MirrorLearner, MirrorPolicy
from covey.learners.parts import PARTS
from covey.learners.policy import TeamPolicy
from covey.system.importing import is_users, moved, names_code, split_target
from covey.types import EnvSpec, Team

RANDOM, FROZEN, RULE = "random", "frozen", "a rule"
CENTRAL = (
    "each action depends on every agent's observation, and on the actions of the agents before it."
)


@dataclass(frozen=True)
class Player:
    roles: tuple[str, ...]
    algorithm: str  # or RANDOM, FROZEN or RULE
    settings: dict[str, Any] = field(default_factory=dict)
    source: Teams | None = None  # a frozen team's: the teams that had these roles in their run
    mirrors: tuple[str, ...] = ()  # in self-play, the roles of the team whose policy it shares
    rule: str = ""
    population: int = 0  # how many policies of the `source` there are to draw from, if several

    @property
    def learns(self) -> bool:
        return self.algorithm not in (RANDOM, FROZEN, RULE)

    @property
    def is_from_scratch(self) -> bool:
        """Whether its learner descends from none of the built-in algorithms."""
        return self.learns and not find_algorithm(self.algorithm).lineage

    @property
    def names(self) -> list[str]:
        """The names of its algorithm and its parts, and those of a frozen team's source."""
        parts = [name for kind in PARTS if isinstance(name := self.settings.get(kind), str)]
        return [self.algorithm, *parts, *(self.source.names if self.source else ())]

    def located(self, locate: Callable[[str], str]) -> Player:
        """With the file or module of each class where `locate` says that it is."""
        parts = {
            k: moved(x, locate) for k, x in self.settings.items() if k in PARTS and names_code(x)
        }
        source = self.source and self.source.located(locate)
        algorithm = moved(self.algorithm, locate)
        return replace(self, algorithm=algorithm, settings=self.settings | parts, source=source)

    @property
    def rules(self) -> list[str]:
        return [self.rule] if self.rule else self.source.rules if self.source else []

    def with_rules_at(self, locate: Callable[[str], str]) -> Player:
        """Rules are located apart, since a policy can be rebuilt without importing them."""
        source = self.source and self.source.with_rules_at(locate)
        return replace(self, rule=moved(self.rule, locate), source=source)

    def for_playing(self) -> Player:
        """The same, without any of a user's code that only training needs."""
        if not (self.learns and (algorithm := find_algorithm(self.algorithm)).lineage):
            return self
        parent, settings = ALGORITHMS[algorithm.lineage[0]], algorithm.parse(self.settings)
        # A registered network may have been registered by the algorithm's own file.
        is_registered = not (
            self.settings["network"] in RESERVED or names_code(self.settings["network"])
        )
        if algorithm.learner.new_policy is not parent.learner.new_policy or (
            is_registered and names_code(self.algorithm)
        ):
            return self
        kept = settings.model_dump(mode="json", exclude={"critic", "mixer"})
        return replace(self, algorithm=algorithm.lineage[0], settings=parent.settings_among(kept))

    def learner(self, spec: EnvSpec) -> Learner:
        team = Team(spec, self.roles)
        if not self.learns:
            sources = self.source.learners if self.source else ()
            return FixedLearner(team, sources, self.rule, self.population)
        if self.mirrors:
            return MirrorLearner(team, replace(self, roles=self.mirrors, mirrors=()).learner(spec))
        algorithm = find_algorithm(self.algorithm)
        settings = algorithm.parse(self.settings)
        learner, size = algorithm.learner(settings, team), getattr(settings, "ensemble", 1)
        if spec.discounts_by_turn and not algorithm.lineage:
            raise InputError(
                f"{self.algorithm} learns from single steps, so it would miss what an agent is "
                "paid while it waits, as it does here. Use ippo, mappo or iql."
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
        """The learners of the teams that learn."""
        pairs = zip(self.players, self.learners, strict=True)
        return [learner for player, learner in pairs if player.learns]

    @cached_property
    def originals(self) -> list[int]:
        """For each team, the number of the one whose policy it plays. Mostly that is its own."""
        roles = [player.roles for player in self.players]
        return [roles.index(player.mirrors or player.roles) for player in self.players]

    def with_mirrors(self, policy_of: Callable[[int], TeamPolicy]) -> tuple[TeamPolicy, ...]:
        """Every team's policy, given those of the teams that have one of their own."""
        return tuple(
            policy_of(i) if i == original else MirrorPolicy(team, policy_of(original))
            for i, (team, original) in enumerate(zip(self, self.originals, strict=True))
        )

    @property
    def central(self) -> list[str]:
        """The names of the teams whose agents can't act apart."""
        return [
            team.name
            for team, player, learner in zip(self, self.players, self.learners, strict=True)
            if getattr(learner.settings, "acts_centrally", False)
            or (player.source and player.source.central)
        ]

    @property
    def any_from_scratch(self) -> bool:
        return any(player.is_from_scratch for player in self.players)

    @property
    def users_classes(self) -> list[Any]:
        """Those of the learners and their parts that a user wrote, with their parents."""
        found: list[Any] = []
        for player in (player for player in self.players if player.learns):
            algorithm = find_algorithm(player.algorithm)
            parts = getattr(algorithm.parse(player.settings), "named_parts", {}).values()
            found += [
                x for each in (algorithm.learner, *parts) for x in getattr(each, "__mro__", [each])
            ]
        return list(filter(is_users, found))

    @property
    def names(self) -> list[str]:
        return [name for player in self.players for name in player.names]

    @property
    def code(self) -> list[str]:
        """The users' files and modules that it names."""
        return [*dict.fromkeys(split_target(name)[0] for name in self.names if names_code(name))]

    def located(self, locate: Callable[[str], str]) -> Teams:
        return Teams(self.spec, tuple(player.located(locate) for player in self.players))

    @property
    def rules(self) -> list[str]:
        return [rule for player in self.players for rule in player.rules]

    def with_rules_at(self, locate: Callable[[str], str]) -> Teams:
        return Teams(self.spec, tuple(player.with_rules_at(locate) for player in self.players))

    def on(self, spec: EnvSpec) -> Teams:
        """The same players in another environment."""
        if any(p.source and p.source.spec.roles != self.spec.roles for p in self.players):
            raise ValueError("a frozen team had other roles in its own run")
        players = (replace(p, source=p.source and p.source.on(spec)) for p in self.players)
        return Teams(spec, tuple(players))

    @cached_property
    def for_playing(self) -> Teams:
        return Teams(self.spec, tuple(player.for_playing() for player in self.players))

    def new_policies(self, seed: Array) -> tuple[TeamPolicy, ...]:
        keys = jax.random.split(jax.random.key(seed), len(self.players))
        return tuple(learner.new_policy(keys[i]) for i, learner in enumerate(self.learners))


class StoredPolicy(NamedTuple):
    """Every team's weights, and enough to rebuild their networks."""

    teams: Teams
    policies: tuple[TeamPolicy, ...]
    steps: int

    def of(self, team: Team) -> StoredPolicy:
        """The teams that play its agents, or its roles if it has other agents than these had."""
        spec = self.teams.spec
        if set(spec.agents) != set(team.spec.agents):
            return self.only(team.roles)
        return self.only([g.role for g in spec.groups if set(g.agents) & set(team.agents)])

    def only(self, roles: Sequence[str]) -> StoredPolicy:
        """The teams that play any of these roles."""
        players = self.teams.players
        kept = [i for i, player in enumerate(players) if set(player.roles) & set(roles)]
        teams = Teams(self.teams.spec, tuple(players[i] for i in kept))
        return StoredPolicy(teams, tuple(self.policies[i] for i in kept), self.steps)
