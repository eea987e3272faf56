"""The words that every package shares.

Workers import this module, so it needs only NumPy. Named tuples are JAX trees as they
stand, and hold NumPy or JAX arrays alike. Shapes below leave out leading time and copy axes: `n`
counts one group's agents, and `N` all agents, in the order of `EnvSpec.agents`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from math import prod
from operator import sub
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

if TYPE_CHECKING:
    from jax import Array

Tree = Any
Either = TypeVar("Either", "Array", np.ndarray)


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

    def by_head(self, choices: Either) -> list[Either]:
        """Cut an array with one entry for each choice into one piece for each head."""
        return [choices[..., a:b] for a, b in pairwise(accumulate(self.heads, initial=0))]

    def to_bounds(self, unit: Either) -> Either:
        """Scale continuous actions from the learners' [-1, 1] to the environment's bounds."""
        low, high = np.array(self.low), np.array(self.high)
        return (low + (unit + 1) * ((high - low) / 2)).clip(low, high)

    def from_bounds(self, values: np.ndarray) -> np.ndarray:
        low, high = np.array(self.low), np.array(self.high)
        return 2 * (values - low) / np.where(high > low, high - low, 1) - 1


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
class Image:
    """A part of a group's observation that is held as a picture, for a convolutional encoder."""

    group: str
    start: int  # where it would begin, were the whole observation flat
    shape: tuple[int, ...]  # as the environment gives it
    row_axis: int  # the columns come next, and any other axes are channels
    dtype: str  # this and the rest: as it is held
    height: int
    width: int

    @property
    def name(self) -> str:
        return f"{self.group}@{self.start}"

    @property
    def held_shape(self) -> tuple[int, int, int]:
        rows, columns = self.shape[self.row_axis : self.row_axis + 2]
        return self.height, self.width, prod(self.shape) // (rows * columns)

    @property
    def description(self) -> str:
        given, held = (" x ".join(map(str, each)) for each in (self.shape, self.held_shape))
        shrunk = "" if prod(self.shape) == prod(self.held_shape) else f", shrunk to {held}"
        return f"A convolutional encoder reads {self.group}'s image of {given}{shrunk}."


@dataclass(frozen=True)
class Entities:
    """`count` things of one kind, each `size` numbers long, from `start` in a flat observation.

    One whose numbers are all 0 is absent. Parts with the same name describe the same things.
    """

    name: str
    start: int
    count: int
    size: int
    first_action: int | None = None  # the choice that is aimed at the first; the others' follow
    # Where set, these are the agent's team-mates, and only an agent whose observation isn't 0 at
    # this index aims at them. Its choices then count the whole team, as a medivac's do.
    aimed_if: int | None = None
    # For `algo.nearest`, in a set's first part. So many of its first numbers are a position.
    position_size: int = 0
    origin: int | None = None  # the index of the agent's own position, unless they are relative
    blank: tuple[float, ...] = ()  # the numbers of one that is absent, unless they are zeros


@dataclass(frozen=True)
class Origin:
    """A number far from zero, such as a clock's. It is subtracted before float32 can round it."""

    agent: str
    index: int  # in the whole flat observation
    value: float


@dataclass(frozen=True)
class EnvSpec:
    """All that a learner may know about an environment."""

    groups: tuple[Group, ...]
    sides: tuple[tuple[str, ...], ...]  # the roles that play together
    state_size: int = 0
    position_size: int = 0
    max_steps: int = 0  # 0 where episodes have no known limit
    images: tuple[Image, ...] = ()
    turn_based: bool = False
    pauses: bool = False  # a copy's agents all wait a row while another copy starts an episode
    all_act: bool = False  # every agent is known to act at every step, which saves work
    masked: bool = False  # it is known to give action masks
    symmetric: bool = False  # its sides play one game, each from its own point of view
    dead_action: int | None = None  # the one legal action of agents that stay on when dead
    origins: tuple[Origin, ...] = ()
    mask_orders: tuple[tuple[str, tuple[int, ...]], ...] = ()  # by agent: see `mask_order`
    respawns: bool = False  # an agent may end and be back in one step
    shaped: bool = False  # its time steps have `shaping`
    entities: tuple[tuple[str, tuple[Entities, ...]], ...] = ()  # by agent
    entity_fault: str = ""  # why those that it declares can't be read
    infos: tuple[str, ...] = ()  # the names of `run.infos`
    draws: int = 0  # how many settings `run.vary` draws for each episode

    @property
    def discounts_by_turn(self) -> bool:
        """Whether the rows in which an agent waits take none of its time."""
        return self.turn_based or self.pauses

    @property
    def agents(self) -> tuple[str, ...]:
        return tuple(agent for group in self.groups for agent in group.agents)

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(group.role for group in self.groups))

    def slots(self) -> Iterator[tuple[Group, slice]]:
        """Each group, with its place on the axis of all agents."""
        return _slots(self.groups)

    def images_in(self, group: Group) -> list[Image]:
        return [image for image in self.images if image.group == group.name]

    def entities_in(self, group: Group) -> tuple[Entities, ...]:
        return dict(self.entities).get(group.agents[0], ())

    def vector_size(self, group: Group) -> int:
        """Of a group's observation, without its images."""
        return group.observation_size - sum(prod(image.shape) for image in self.images_in(group))

    def origin_of(self, group: Group) -> np.ndarray | None:
        """What to subtract from a group's flat observations. Its agents must share it."""
        own = [origin for origin in self.origins if origin.agent in group.agents]
        if not own:
            return None
        flat = np.zeros(group.observation_size)
        flat[[origin.index for origin in own]] = [origin.value for origin in own]
        return flat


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
    def is_on_one_side(self) -> bool:
        return any(set(self.roles) <= set(side) for side in self.spec.sides)

    @property
    def columns(self) -> np.ndarray:
        """The team's places on the axis of all agents."""
        return np.array([self.spec.agents.index(agent) for agent in self.agents])

    def take(self, everyone: Either, axis: int = -1) -> Either:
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
NO_ACTION = -1, 0  # its discrete and continuous parts, both of which networks see as zeros


class TimeStep(NamedTuple):
    """What an environment shows after a reset or a step.

    An agent is acting, waiting, away, or has ended. One that is present but not acting was
    truncated: this is its final observation, and values bootstrap from it.
    """

    features: dict[str, Array]  # by group: float32 [n, size], the observation without its images
    masks: dict[str, Array]  # by group, where some actions are barred: bool [n, choices]
    state: Array  # float32 [state_size]
    position: Array  # float32 [N, position_size]
    present: Array  # bool [N]: it has an observation
    acting: Array  # bool [N]
    reward: Array  # float32 [N], earned by the step that led here, whether or not it acted
    metrics: dict[str, Array]  # scalars, read on an episode's last step
    # Of the rest, `Env.time_step` gives only `infos`.
    waiting: Array | None = None  # bool [N]: it is in the episode, but doesn't act now
    away: Array | None = None  # bool [N]: it is out of the episode, but hasn't ended
    images: dict[str, dict[int, Array]] | None = None  # by group, then start: [n, *held_shape]
    shaping: Array | None = None  # float32 [N]: a further reward that is only for early learning
    ruled: Actions | None = None  # what rules have chosen to do next, where any play
    infos: dict[str, Array] | None = None  # by name: float32 [N], of the step that led here
    drawn: Array | None = None  # float32 [draws]: where each lies in its list or range, in [-1, 1]

    @property
    def alive(self) -> Array:
        """Who is in the episode, as PettingZoo's `env.agents` says."""
        return self.acting if self.waiting is None else self.acting | self.waiting

    @property
    def has_future(self) -> Array:
        """Who has an observation to bootstrap from, or may yet be given one."""
        here = self.present | self.alive
        return here if self.away is None else here | self.away

    @property
    def last(self) -> Array:
        return ~self.alive.any(-1)


class Frame(NamedTuple):
    """A time step, with how each agent came to it."""

    step: TimeStep
    fresh: Array  # bool [N]: it wasn't alive at the step before, so its memory starts anew
    previous: Actions  # each agent's latest action; meaningless where fresh

    @property
    def first(self) -> Array:
        """Whether no step led here, as at an episode's start."""
        return self.fresh.all(-1)


class Rollout(NamedTuple):
    """T + 1 frames of several copies of an environment, time first, and so T transitions.

    An episode's final observation has a row of its own. Nobody has `acted` in the transition from
    that row to the next episode's first, and every loss, normaliser and step count leaves it out.
    """

    frames: Frame
    carry: Tree = ()  # the team's memory before the first frame
    extras: Tree = ()  # what the team's policy noted beside each of its T actions
    played: Tree = ()  # for each other team, which of its sub-policies made each of those T moves
    multipliers: dict[str, Array] | None = None  # by each name in `run.limits`

    @property
    def acted(self) -> Array:
        return self.frames.step.acting[:-1] & ~self.frames.fresh[1:]

    @property
    def actions(self) -> Actions:
        previous = self.frames.previous
        return {name: Action(a.discrete[1:], a.continuous[1:]) for name, a in previous.items()}

    @property
    def reward(self) -> Array:
        return self.frames.step.reward[1:]

    @property
    def infos(self) -> dict[str, Array]:
        """The numbers that `run.infos` names, each shaped as `reward` is."""
        return {name: x[1:] for name, x in (self.frames.step.infos or {}).items()}

    def with_reward(self, reward: Array) -> Rollout:
        """`reward` has a row for each frame."""
        step = self.frames.step._replace(reward=reward)
        return self._replace(frames=self.frames._replace(step=step))

    def cost(self, name: str) -> Array:
        """For each frame, an info's mean over the agents. Any of them may have caused it."""
        assert self.frames.step.infos
        return self.frames.step.infos[name].mean(-1, keepdims=True)

    def charged(self) -> Rollout:
        """With each limited cost, times its multiplier, taken off every agent's reward."""
        charges = (x * self.cost(name) for name, x in (self.multipliers or {}).items())
        return self.with_reward(reduce(sub, charges, self.frames.step.reward))

    @property
    def stepped(self) -> Array:
        """Which transitions [T, copies] are steps of the environment."""
        return ~self.frames.first[1:]

    @property
    def steps(self) -> Array:
        """How many the environment made. A pause, in which nobody has acted, is none."""
        return self.acted.any(-1).sum()


class Clock(NamedTuple):
    """How far a run has come, counting the rollout at hand."""

    steps: Array  # float32
    progress: Array  # from 0 to 1 over the schedules' horizon, and then 1
