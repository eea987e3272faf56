"""Who plays each team. It is plain data, stored with a policy so that it can be rebuilt."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
from jax import Array

from covey.errors import InputError
from covey.learners.algorithms import ALGORITHMS, find_algorithm
from covey.learners.base import Learner, TeamPolicy
from covey.learners.ensemble import EnsembleLearner
from covey.learners.fixed import FixedLearner
from covey.nn.mixers import MIXERS
from covey.nn.networks import NETWORKS
from covey.types import EnvSpec, Team

RANDOM, FROZEN = "random", "frozen"
OWN_NAMES = frozenset({*ALGORITHMS, *MIXERS, *NETWORKS, RANDOM, FROZEN})  # before any is registered
_NAMED_PARTS = "network", "critic", "mixer"


@dataclass(frozen=True)
class Player:
    roles: tuple[str, ...]
    algorithm: str  # or RANDOM, or FROZEN
    settings: dict[str, Any] = field(default_factory=dict)
    source: Teams | None = None  # a frozen team's: the teams that had these roles in their run

    @property
    def learns(self) -> bool:
        return self.algorithm not in (RANDOM, FROZEN)

    def learner(self, spec: EnvSpec) -> Learner:
        team = Team(spec, self.roles)
        if not self.learns:
            return FixedLearner(team, self.source.learners if self.source else ())
        algorithm = find_algorithm(self.algorithm)
        settings = algorithm.settings.parse(self.settings, "algo.")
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
    def are_built_in(self) -> bool:
        """Whether every algorithm, network and mixer is one of covey's own."""
        return all(
            (player.source.are_built_in if player.source else True)
            and player.algorithm in OWN_NAMES
            and all(player.settings.get(key, "") in ("", *OWN_NAMES) for key in _NAMED_PARTS)
            for player in self.players
        )

    def new_policies(self, seed: Array) -> tuple[TeamPolicy, ...]:
        keys = jax.random.split(jax.random.key(seed), len(self.players))
        return tuple(learner.new_policy(keys[i]) for i, learner in enumerate(self.learners))
