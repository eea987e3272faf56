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

COLOURS = [(0.65, 0.15, 0.15), (0.15, 0.65, 0.15), (0.15, 0.15, 0.65)]
AGENT_SIZE, LANDMARK_SIZE = 0.075, 0.04


class SpeakerListener(Scenario):
    """A speaker that knows the goal talks a listener, which doesn't, to it."""

    words = 3
    goals = 1

    def agents(self) -> list[Agents]:
        return [
            Agents(
                "speaker", 1, AGENT_SIZE, (0.6, 0.6, 0.6), collides=False, moves=False, speaks=True
            ),
            Agents("listener", 1, AGENT_SIZE, (0.95, 0.7, 0.2), collides=False),
        ]

    def landmarks(self) -> list[Landmarks]:
        return [Landmarks(1, LANDMARK_SIZE, colour) for colour in COLOURS]

    def observe(self, view: View) -> list[Array]:
        if view.role == "speaker":
            return [view.world.of_goal(np.array(COLOURS))]
        return [view.velocity, view.landmarks, view.world.speech[0]]

    def part_names(self, role: str) -> PartNames:
        if role == "speaker":
            return {"goal colour": RGB}
        return {"velocity": XY, "landmark": XY, "heard": ("A", "B", "C")}

    def reward(self, world: World) -> Array:
        return -jnp.square(world.position[1] - world.goal_position()).sum()

    def measure(self, world: World) -> dict[str, Array]:
        gap = distance(world.position[1], world.goal_position())
        return {"final_distance": gap, "target_reached": gap < AGENT_SIZE + LANDMARK_SIZE}

    def targets(self, world: World) -> dict[str, int | Array]:
        return {"listener_0": world.goals[0]}

    def caption(self, world: World) -> str:
        return f"only the speaker knows that the goal is {['red', 'green', 'blue'][world.goals[0]]}"
