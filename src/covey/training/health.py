"""Checks that keep a run from wasting the user's time, or from saving a ruined state."""

import warnings
from math import isfinite

import jax
import numpy as np

from covey.errors import RunError
from covey.learners.teams import Teams
from covey.spaces.agents import finite_observations
from covey.store.tensors import by_name
from covey.training.trainer import Outcome
from covey.types import EnvSpec, Frame, Rollout, Team, Tree

WATCHED_ROLLOUTS, FEWEST_REWARDS, CONFLICTING_CORRELATION = 30, 20, -0.4
UNPAID_STEPS = 20_000


class NotFinite(RunError):
    """A NaN or an infinity was found, so the state isn't worth saving."""


def check_outcome(outcome: Outcome, spec: EnvSpec, steps: int) -> None:
    broken = [name for name, (total, _) in outcome.sums.items() if not isfinite(total)]
    # These are only reported, so they may be anything.
    if broken := [name for name in broken if not name.startswith("train/metrics/")]:
        cause = _blame_environment(outcome.frames(), spec)
        raise _not_finite(cause or broken[0], steps, blames_learning=not cause)


def check_state(tree: Tree, steps: int) -> None:
    for name, leaf in by_name(tree).items():
        floats = jax.dtypes.issubdtype(leaf.dtype, np.floating)
        # A replay may keep garbage for absent agents. It goes by name, to cover users' own too.
        if floats and "/replay/" not in name and not np.isfinite(leaf).all():
            raise _not_finite(name.partition("/")[2], steps, blames_learning=True)


def _blame_environment(frames: Frame, spec: EnvSpec) -> str | None:
    step = jax.device_get(frames.step)
    faults = {
        "observation": ~finite_observations(step, spec) & step.present,
        "reward": ~np.isfinite(step.reward),
        "state": ~np.isfinite(step.state).all(-1, keepdims=True) & step.present,
    }
    for what, fault in faults.items():
        if fault.any():
            return f"The environment's {what} for {spec.agents[fault.any((0, 1)).argmax()]}"
    return None


def _not_finite(what: str, steps: int, blames_learning: bool) -> NotFinite:
    cure = "Try lower learning rates." if blames_learning else "`covey check` may find out why."
    return NotFinite(f"{what} became NaN or infinite by step {steps:,}. {cure}")


class RewardWatch:
    """Warns once if a run has gone far, or to its end, without any reward."""

    def __init__(self, total: int, resumed: bool) -> None:
        self.due, self.settled = min(total, UNPAID_STEPS), resumed

    def see(self, outcome: Outcome, steps: int) -> None:
        self.settled |= outcome.paid
        if not self.settled and steps >= self.due:
            self.settled = True
            warnings.warn(
                f"No agent has had any reward in {steps:,} steps, so there is nothing to learn "
                "from yet. If rewards are rare, train for longer, or reward some steps on the way.",
                stacklevel=1,
            )


class ConflictWatch:
    """Warns once if a mixer's early rollouts show rewards that pull against each other."""

    def __init__(self, teams: Teams) -> None:
        self.teams = [each.team for each in teams.learners if each.pools_rewards]
        self.rewards: list[np.ndarray] = []

    def see(self, outcome: Outcome) -> None:
        if not self.teams or len(self.rewards) >= WATCHED_ROLLOUTS:
            return
        rollout = Rollout(jax.device_get(outcome.frames()))
        self.rewards.append(np.asarray(rollout.reward[rollout.stepped]))
        for team in list(self.teams):
            if conflict := describe_conflict(team, np.concatenate(self.rewards)):
                warnings.warn(conflict, stacklevel=1)
                self.teams.remove(team)


def describe_conflict(team: Team, rewards: np.ndarray) -> str | None:
    """From rewards [steps, agents], two of the team who gain at each other's cost, if any do."""
    rewards = team.take(rewards)
    if rewards.any(-1).sum() < FEWEST_REWARDS:
        return None
    scores = (rewards - rewards.mean(0)) / (rewards.std(0) + 1e-6)
    correlation = scores.T @ scores / len(scores)
    a, b = np.unravel_index(correlation.argmin(), correlation.shape)
    if not correlation[a, b] < CONFLICTING_CORRELATION:
        return None
    return (
        f"The rewards of {team.agents[a]} and {team.agents[b]} pull against each other "
        f"(correlation {correlation[a, b]:.2f}), and a mixer learns only their mean. "
        "Split the team with --team, or use iql, mappo or maddpg."
    )
