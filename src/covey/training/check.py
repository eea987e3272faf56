"""`covey check`: what an environment is, and what is wrong with it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from covey.config.inspecting import inspect
from covey.config.plan import draft_run
from covey.config.reading import LARGEST_STATE
from covey.config.request import settings_table
from covey.errors import InputError
from covey.hosts.findings import Findings
from covey.hosts.inspection import EPISODES, MUST_RENDER
from covey.learners.algorithms import ALGORITHMS
from covey.learners.teams import Player
from covey.spaces.layout import group_rows
from covey.training.health import describe_conflict
from covey.types import EnvSpec

ONE_EPISODE = (
    "If it is meant to vary, it seeds itself: draw all randomness from reset(seed=...), or a "
    "policy can learn the draws by heart."
)


class Report(NamedTuple):
    title: str
    groups: list[tuple[str, ...]]
    facts: list[str]
    faults: list[str]
    risks: list[str]


def check_environment(name: str, settings: Mapping[str, Any]) -> Report:
    """Checks an environment as MAPPO would read it, since that takes any actions and the state."""
    plan = draft_run("mappo", name, settings_table(settings, ("env", "run", "algo")))
    offered, spec = plan.offered, plan.teams.spec
    found = inspect(plan.source, plan.run, whole_episodes=True)
    facts = [*_reading(spec, offered), *_playing(found, compiled=bool(plan.source.compiled))]
    if plan.source.recipe.batched:
        facts.append(f"It is stepped as a batch, by default of {plan.run.num_envs} copies.")
    facts.append(
        f"Action masks: {'in use' if found.masked else 'none seen'}. "
        f"Positions for graph networks: {'given' if offered.position_size else 'none'}."
    )
    rewards = np.reshape(found.rewards, (-1, len(spec.agents)))
    facts.append(f"Algorithms that fit: {', '.join(_fitting(spec, rewards))}.")
    findings = [*found.faults.values()], [*found.risks.values()]
    return Report(plan.source.name, group_rows(spec), facts, *findings)


def _reading(spec: EnvSpec, offered: EnvSpec) -> list[str]:
    facts = [image.description for image in spec.images]
    if spec.turn_based:
        teams = "Each agent is a team of its own"
        if len(spec.sides) == 1 < len(spec.agents):
            teams = "Its players are paid alike, as one team"
        facts.append(f"It is turn-based. {teams}, and a step is one move.")
    if spec.state_size:
        return [*facts, f"Central critics and mixers read state(), of {spec.state_size:,} numbers."]
    facts.append("Central critics and mixers read the joined observations.")
    if offered.state_size > LARGEST_STATE:
        facts[-1] += f" state() has {offered.state_size:,} numbers, which is too many for an MLP."
    return facts


def _playing(found: Findings, compiled: bool) -> list[str]:
    facts = [MUST_RENDER] if found.must_render else []
    if found.lengths:
        facts.append(f"Random episodes took {min(found.lengths)} to {max(found.lengths)} steps.")
    elif found.unfinished and "endless" not in found.risks:
        facts.append(f"This check ran out of time {found.unfinished:,} steps into an episode.")
    if found.distinct:
        episodes = "episodes." if found.distinct > 1 else f"episode. {ONE_EPISODE}"
        gave = f"{found.distinct} distinct {episodes}"
        facts.append(f"{EPISODES} seeds with the same actions gave {gave}")
    if compiled:
        facts.append("Speed: it is compiled, so it runs inside the training program.")
    elif found.rewards:
        speed = len(found.rewards) / found.seconds
        facts.append(f"Speed: {speed:,.0f} steps a second, for one copy.")
    return facts


def _fitting(spec: EnvSpec, rewards: np.ndarray) -> list[str]:
    names, centred = [], rewards - rewards.sum(0) / max(len(rewards), 1)
    moments = centred.T @ centred, int(rewards.any(-1).sum())
    for name in (name for name, each in ALGORITHMS.items() if "bc" not in each.lineage):
        try:
            learners = [Player(side, name).learner(spec) for side in spec.sides]
        except InputError:
            continue
        mixed = [each.team for each in learners if each.pools_rewards]
        if not any(describe_conflict(team, *moments) for team in mixed):
            names.append(name)
    return names
