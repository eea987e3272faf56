"""`covey check`: what an environment is, and what is wrong with it."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from covey.config.plan import settings_table
from covey.envs.source import open_source
from covey.errors import InputError
from covey.hosts.inspection import Inspection
from covey.hosts.recipe import close
from covey.learners.algorithms import ALGORITHMS
from covey.learners.teams import Player
from covey.spaces.layout import group_rows
from covey.training.health import describe_conflict
from covey.types import EnvSpec


class Report(NamedTuple):
    title: str
    groups: list[tuple[str, ...]]
    facts: list[str]
    faults: list[str]
    risks: list[str]


def check_environment(name: str, settings: Mapping[str, Any]) -> Report:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", module="covey.*")
        source = open_source(name, settings_table(settings, ("env",)).get("env", {}))
        seen = Inspection(source.recipe.make(), source.spec)
        try:
            seen.run()
        finally:
            close(seen.env)
    spec = source.spec
    facts = [
        f"Central critics and mixers read state(), of {spec.state_size} numbers."
        if spec.state_size
        else "Central critics and mixers read the joined observations.",
        f"Action masks: {'in use' if seen.masked else 'none seen'}. "
        f"Positions for graph networks: {'given' if spec.position_size else 'none'}.",
    ]
    if spec.turn_based:
        facts.insert(
            0, "It is turn-based. Each agent is a team of its own, and a step is one move."
        )
    if seen.lengths:
        facts.append(f"Random episodes took {min(seen.lengths)} to {max(seen.lengths)} steps.")
    if source.compiled:
        facts.append("Speed: it is compiled, so it runs inside the training program.")
    elif seen.rewards:
        facts.append(
            f"Speed: {len(seen.rewards) / seen.seconds:,.0f} steps a second, for one copy."
        )
    rewards = np.reshape(seen.rewards, (-1, len(spec.agents)))
    facts.append(f"Algorithms that fit: {', '.join(_fitting(spec, rewards))}.")
    risks = [*seen.risks.values(), *(str(each.message) for each in caught)]
    return Report(source.name, group_rows(spec), facts, [*seen.faults.values()], risks)


def _fitting(spec: EnvSpec, rewards: np.ndarray) -> list[str]:
    names = []
    for name in ALGORITHMS:
        try:
            learners = [Player(side, name).learner(spec) for side in spec.sides]
        except InputError:
            continue
        if not any(
            each.pools_rewards and describe_conflict(each.team, rewards) for each in learners
        ):
            names.append(name)
    return names
