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
    def parts(self) -> dict[str, str]:
        """By kind, the names of its network and of any critic or mixer."""
        return {kind: name for kind in PARTS if isinstance(name := self.settings.get(kind), str)}

    def for_playing(self) -> Player:
        """Return the player without any of a user's code that only training needs."""
        if not self.learns or self.is_from_scratch:
            return self
        algorithm, network = find_algorithm(self.algorithm), self.settings["network"]
        parent, settings = ALGORITHMS[algorithm.lineage[0]], algorithm.parse(self.settings)
        has_own_policy = algorithm.learner.new_policy is not parent.learner.new_policy
        # A registered network may have been registered by the algorithm's own file.
        is_registered = network not in RESERVED and not names_code(network)
        if has_own_policy or (is_registered and names_code(self.algorithm)):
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
        """The classes that a user wrote, among the learners, their parts and their parents."""
        found: list[Any] = []
        for player in (player for player in self.players if player.learns):
            algorithm = find_algorithm(player.algorithm)
            parts = getattr(algorithm.parse(player.settings), "named_parts", {}).values()
            for each in (algorithm.learner, *parts):
                found += getattr(each, "__mro__", [each])  # a registered part may be a function
        return list(filter(is_users, found))

    @property
    def code(self) -> list[str]:
        """The users' files and modules that its algorithms and their parts name."""
        names = [name for p in self._all_players() for name in (p.algorithm, *p.parts.values())]
        return [*dict.fromkeys(split_target(name)[0] for name in names if names_code(name))]

    @property
    def rules(self) -> list[str]:
        return [player.rule for player in self._all_players() if player.rule]

    def located(self, locate: Callable[[str], str]) -> Teams:
        """Move the file or module of each class to where `locate` says that it is."""

        def move(player: Player) -> Player:
            parts = {kind: moved(name, locate) for kind, name in player.parts.items()}
            algorithm = moved(player.algorithm, locate)
            return replace(player, algorithm=algorithm, settings=player.settings | parts)

        return self._map_players(move)

    def with_rules_at(self, locate: Callable[[str], str]) -> Teams:
        """Rules are located apart, since a policy can be rebuilt without importing them."""
        return self._map_players(lambda player: replace(player, rule=moved(player.rule, locate)))

    def _all_players(self) -> Iterator[Player]:
        """These include the players of each frozen team's source."""
        for player in self.players:
            yield player
            yield from player.source._all_players() if player.source else ()

    def _map_players(self, change: Callable[[Player], Player]) -> Teams:
        """Change every player, and those of each frozen team's source."""
        players = (
            replace(change(p), source=p.source and p.source._map_players(change))
            for p in self.players
        )
        return Teams(self.spec, tuple(players))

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
        """Keep the teams that play this team's agents, or its roles if the agents have changed."""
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
