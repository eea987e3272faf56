import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.particle.scenario import (
    RGB,
    XY,
    Agents,
    Landmarks,
    PartNames,
    Scenario,
    View,
    World,
    distance,
)
from covey.settings.base import Fraction

COLOURS = [(0.75, 0.25, 0.25), (0.25, 0.75, 0.25), (0.25, 0.25, 0.75)]


class Reference(Scenario):
    """Two agents each know only the other's goal, and both speak and move."""

    local_ratio: Fraction = 0.5
    """The weight of the partner's distance from its goal against the mean of both distances."""

    words = 10
    goals = 2  # goal i is known to agent i, and is for the other to reach

    def agents(self) -> list[Agents]:
        return [Agents("agent", 2, colour=(0.95, 0.7, 0.2), collides=False, speaks=True)]

    def landmarks(self) -> list[Landmarks]:
        return [Landmarks(colour=colour) for colour in COLOURS]

    def observe(self, view: View) -> list[Array]:
        known = jnp.stack([view.world.of_goal(np.array(COLOURS), i) for i in (0, 1)])
        return [view.velocity, view.landmarks, known, view.world.speech[::-1]]

    def part_names(self, role: str) -> PartNames:
        return {"velocity": XY, "landmark": XY, "partner's goal colour": RGB, "heard": ()}

    def reward(self, world: World) -> Array:
        gaps = self._goal_distances(world)
        return -(1 - self.local_ratio) * gaps.mean() - self.local_ratio * gaps

    def measure(self, world: World) -> dict[str, Array]:
        return {"final_distance": self._goal_distances(world).mean()}

    def targets(self, world: World) -> dict[str, int | Array]:
        return {"agent_0": world.goals[1], "agent_1": world.goals[0]}

    def caption(self, world: World) -> str:
        return "each agent knows only the other's goal"

    def _goal_distances(self, world: World) -> Array:
        return distance(world.position[::-1], jnp.stack([world.goal_position(i) for i in (0, 1)]))
