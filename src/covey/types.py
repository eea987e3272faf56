"""The words that every package shares.

Worker processes import this module, so it must not import JAX. Named tuples are JAX trees as they
stand, and hold NumPy or JAX arrays alike. Shapes below leave out leading time and copy axes: `n`
counts one group's agents, and `N` all agents, in the order of `EnvSpec.agents`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

Array = Any
Tree = Any


@dataclass(frozen=True)
class ActionSpec:
    """Discrete heads and a continuous part, either of which may be empty."""

    heads: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    @property
    def choices(self) -> int:
        return sum(self.heads)

    @property
    def continuous(self) -> int:
        return len(self.low)

    @property
    def width(self) -> int:
        """The length of an action written as one-hot heads and then the continuous part."""
        return self.choices + self.continuous

    def by_head(self, choices: Array) -> list[Array]:
        """Cut an array with one entry for each choice into one piece for each head."""
        return [choices[..., a:b] for a, b in pairwise(accumulate(self.heads, initial=0))]

    def to_bounds(self, unit: Array) -> Array:
        """Scale continuous actions from the learners' [-1, 1] to the environment's bounds."""
        low, high = np.array(self.low), np.array(self.high)
        return (low + (unit + 1) * ((high - low) / 2)).clip(low, high)


@dataclass(frozen=True)
class Group:
    """Agents of one role and the same spaces, stacked on one axis."""

    name: str
    role: str
    agents: tuple[str, ...]
    observation_size: int
    action: ActionSpec
    observation_space: str  # the Gymnasium spaces as JSON, so that a group can be hashed and stored
    action_space: str

    @property
    def size(self) -> int:
        return len(self.agents)


@dataclass(frozen=True)
class EnvSpec:
    """All that a learner may know about an environment."""

    groups: tuple[Group, ...]
    sides: tuple[tuple[str, ...], ...]  # the roles that play together
    state_size: int = 0
    position_size: int = 0
    max_steps: int = 0  # 0 where episodes have no known limit

    @property
    def agents(self) -> tuple[str, ...]:
        return tuple(agent for group in self.groups for agent in group.agents)

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(group.role for group in self.groups))

    def slots(self) -> Iterator[tuple[Group, slice]]:
        """Each group, with its place on the axis of all agents."""
        return _slots(self.groups)


@dataclass(frozen=True)
class Team:
    """The groups that one learner owns."""

    spec: EnvSpec
    roles: tuple[str, ...]

    @property
    def name(self) -> str:
        return ",".join(self.roles)

    @property
    def groups(self) -> tuple[Group, ...]:
        return tuple(group for group in self.spec.groups if group.role in self.roles)

    @property
    def agents(self) -> tuple[str, ...]:
        return tuple(agent for group in self.groups for agent in group.agents)

    @property
    def size(self) -> int:
        return len(self.agents)

    @property
    def columns(self) -> np.ndarray:
        """The team's places on the axis of all agents."""
        return np.array([self.spec.agents.index(agent) for agent in self.agents])

    def take(self, everyone: Array, axis: int = -1) -> Array:
        """The team's part of an array that has an entry for every agent."""
        return everyone if self.groups == self.spec.groups else everyone.take(self.columns, axis)

    def slots(self) -> Iterator[tuple[Group, slice]]:
        """Each group, with its place on the axis of the team's agents."""
        return _slots(self.groups)


def _slots(groups: tuple[Group, ...]) -> Iterator[tuple[Group, slice]]:
    edges = pairwise(accumulate((group.size for group in groups), initial=0))
    return ((group, slice(*edge)) for group, edge in zip(groups, edges, strict=True))


class Action(NamedTuple):
    """One group's actions. Learners keep the continuous part in [-1, 1]."""

    discrete: Array  # int32 [n, heads]
    continuous: Array  # float32 [n, continuous]


Actions = dict[str, Action]


class TimeStep(NamedTuple):
    """What an environment shows after a reset or a step.

    An agent that is present but not acting was truncated: this is its final observation, and values
    bootstrap from it. An agent that is not present has terminated, or has yet to join.
    """

    features: dict[str, Array]  # by group: float32 [n, observation_size]
    masks: dict[str, Array]  # by group, where some actions are barred: bool [n, choices]
    state: Array  # float32 [state_size]
    position: Array  # float32 [N, position_size]
    present: Array  # bool [N]
    acting: Array  # bool [N]
    reward: Array  # float32 [N], earned by the step that led here
    metrics: dict[str, Array]  # scalars, read on an episode's last step

    @property
    def last(self) -> Array:
        return ~self.acting.any(-1)


class Frame(NamedTuple):
    """A time step, with how each agent came to it."""

    step: TimeStep
    fresh: Array  # bool [N]: no action of this agent led here, so its memory starts anew
    previous: Actions  # the actions that led here; meaningless where fresh


class Rollout(NamedTuple):
    """T + 1 frames of several copies of an environment, time first, and so T transitions.

    An episode's final observation has a row of its own. The transition from that row to the next
    episode's first is not `acted`, and every loss, normaliser and step count leaves it out.
    """

    frames: Frame
    carry: Tree = ()  # the team's memory before the first frame
    extras: Tree = ()  # what the team's policy noted beside each of its T actions

    @property
    def acted(self) -> Array:
        return ~self.frames.fresh[1:]

    @property
    def actions(self) -> Actions:
        previous = self.frames.previous
        return {name: Action(a.discrete[1:], a.continuous[1:]) for name, a in previous.items()}

    @property
    def reward(self) -> Array:
        return self.frames.step.reward[1:]

    @property
    def bootstraps(self) -> Array:
        """Whether each transition has a future: true unless its agent terminated."""
        return self.frames.step.present[1:]

    @property
    def steps(self) -> Array:
        return self.acted.any(-1).sum()


class Clock(NamedTuple):
    """How far a run has come, counting the rollout at hand."""

    steps: Array  # float32
    progress: Array  # from 0 to 1 over the schedules' horizon, and then 1
