"""What a particle scenario declares: its bodies, observations and rewards."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from pydantic import BeforeValidator, Field

from covey.envs.particle.sight import Nearest, nearest
from covey.settings.base import Count, Number, Settings, Whole

Bodies = Annotated[Count, Field(le=1000)]
AnyBodies = Annotated[Whole, Field(le=1000)]  # there may be none
Neighbours = Annotated[AnyBodies, BeforeValidator(lambda x: 0 if x is None else x)]  # mpe2 has None
Colour = tuple[float, float, float]
PartNames = dict[str, tuple[str, ...]]  # without labels, a part's numbers go by their indices
XY: tuple[str, ...] = "x", "y"
RGB: tuple[str, ...] = "red", "green", "blue"


@dataclass(frozen=True)
class Agents:
    """The agents of one role."""

    role: str
    count: int = 1
    size: float = 0.05
    colour: Colour = (0.35, 0.35, 0.85)
    collides: bool = True
    moves: bool = True
    speaks: bool = False
    acceleration: float = 5.0
    max_speed: float = np.inf


@dataclass(frozen=True)
class Landmarks:
    """Fixed bodies of one kind, placed at random within `spread` arenas of the middle."""

    count: int = 1
    size: float = 0.05
    colour: Colour = (0.25, 0.25, 0.25)
    collides: bool = False
    spread: float = 1.0


class World(NamedTuple):
    """The state of a particle scenario."""

    position: Array  # [agents, 2]
    velocity: Array  # [agents, 2]
    speech: Array  # [agents, words]
    landmarks: Array  # [landmarks, 2]
    goals: Array  # int32 [goals], each the number of a landmark
    time: Array

    def goal_position(self, goal: int = 0) -> Array:
        return self.of_goal(self.landmarks, goal)

    def of_goal(self, by_landmark: Array | np.ndarray, goal: int = 0) -> Array:
        """The row of `by_landmark` that belongs to a goal."""
        chosen = jnp.arange(len(by_landmark)) == self.goals[goal]
        return jnp.where(chosen[:, None], by_landmark, 0).sum(0)


@dataclass(frozen=True)
class View:
    """The world as one role's agents see it. Every array has a row for each of them."""

    world: World
    role: str
    rows: slice

    @property
    def position(self) -> Array:
        return self.world.position[self.rows]

    @property
    def velocity(self) -> Array:
        return self.world.velocity[self.rows]

    @property
    def landmarks(self) -> Array:
        return self.world.landmarks - self.position[:, None]

    @property
    def others(self) -> Array:
        return self.of_others(self.world.position) - self.position[:, None]

    def of_others(self, by_agent: Array, start: int = 0) -> Array:
        """For each viewer, the rows of `by_agent` from `start` on, without its own."""
        everyone = range(len(by_agent))
        others = [[j for j in everyone[start:] if j != i] for i in everyone[self.rows]]
        return by_agent[np.array(others, int)]

    def nearest_landmarks(self, slots: int) -> Nearest:
        return nearest(self.position, self.world.landmarks, slots)

    def nearest_others(self, slots: int, visible: Array | bool = True) -> Nearest:
        """`visible` [viewers, agents] says which agents each viewer may see."""
        others = ~np.eye(len(self.world.position), dtype=bool)[self.rows]
        return nearest(self.position, self.world.position, slots, others & visible)

    def for_all(self, value: Array) -> Array:
        return jnp.broadcast_to(value, (len(self.position), *value.shape))


class Scenario(Settings):
    """A task in the particle world. Its fields are its `env.*` settings."""

    max_cycles: Annotated[Count, Field(le=10_000_000)] = 25
    """Steps in an episode."""
    continuous_actions: bool = False
    """Push with any force, and speak in real numbers."""
    discrete_messages: bool = False
    """Keep speech discrete when actions are continuous."""
    arena: Annotated[Number, Field(ge=0.25, le=1000)] = 1.0
    """Half the width of the square in which an episode starts."""
    walls: bool = False
    """Put a solid boundary round the arena."""
    physics: Literal["mpe2", "original"] = "mpe2"
    """A step moves a body by its old velocity, as in mpe2, or by its new one, as in 2017."""

    words: ClassVar[int] = 2  # the length of a message
    goals: ClassVar[int] = 0  # how many landmarks are drawn as goals for each episode
    located: ClassVar[bool] = False  # each set's first part is its things' offsets from the viewer
    sides: ClassVar[tuple[tuple[str, ...], ...]] = ()  # the roles that play together; default all

    @abstractmethod
    def agents(self) -> list[Agents]:
        """The agents, with one entry for each role."""

    @abstractmethod
    def landmarks(self) -> list[Landmarks]:
        """The landmarks, with one entry for each kind."""

    @abstractmethod
    def observe(self, view: View) -> list[Array]:
        """The parts of one role's observations, which are flattened and joined."""

    @abstractmethod
    def reward(self, world: World) -> Array:
        """The reward, as one number for all agents or one for each."""

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        if "observe" in vars(cls) and "entity_parts" not in vars(cls):
            # The inherited `entity_parts` describes the parent's observation, not this one.
            cls.entity_parts = Scenario.entity_parts  # type: ignore[method-assign]
        if "observe" in vars(cls) and "part_names" not in vars(cls):
            cls.part_names = Scenario.part_names  # type: ignore[method-assign]
        if "entity_parts" in vars(cls) and "located" not in vars(cls):
            cls.located = False

    def entity_parts(self, role: str) -> dict[str, list[int]]:
        """Which parts of `observe`, each [viewers, things, size], make up each set of entities."""
        return {}

    def part_names(self, role: str) -> PartNames:
        """What the viewer calls each part of `observe`, in order, and each number of that part."""
        return {}

    def measure(self, world: World) -> dict[str, Array]:
        """Metrics that are read on an episode's last step."""
        return {}

    def count(self, world: World) -> dict[str, Array]:
        """Metrics that are summed over an episode's steps."""
        return {}

    def targets(self, world: World) -> dict[str, int | Array]:
        """The landmark that each agent is meant to reach, which pictures mark."""
        return {}

    def caption(self, world: World) -> str:
        """A line of text for pictures, to tell what can't be drawn."""
        return ""


class Nearsighted(Scenario):
    """A scenario whose agents may be shown only the bodies that are nearest to them."""

    num_agent_neighbors: Neighbours = 0
    """How many other agents each sees, nearest first. With 0 it sees all, in their own order."""
    num_landmark_neighbors: Neighbours = 0
    """The same for landmarks."""

    def landmarks_seen(self, view: View) -> Array:
        slots = self.num_landmark_neighbors
        return view.nearest_landmarks(slots).offsets if slots else view.landmarks

    def others_seen(self, view: View) -> Array:
        slots = self.num_agent_neighbors
        return view.nearest_others(slots).offsets if slots else view.others


def distance(a: Array, b: Array) -> Array:
    gap = a - b
    return jnp.sqrt(gap[..., 0] ** 2 + gap[..., 1] ** 2)


def distances(a: Array, b: Array) -> Array:
    """The distance from each point of `a` to each point of `b`."""
    return distance(a[:, None], b[None])
