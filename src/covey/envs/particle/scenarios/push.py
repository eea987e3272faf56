import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.particle.scenario import (
    RGB,
    XY,
    Agents,
    Landmarks,
    Nearsighted,
    PartNames,
    View,
    World,
    distance,
)

LANDMARK_COLOURS = [(0.1, 0.9, 0.1), (0.1, 0.1, 0.9)]
GOAL_HINTS = [(0.25, 0.75, 0.25), (0.25, 0.25, 0.75)]
SIZE = 0.05


class Push(Nearsighted):
    """An agent goes to its goal, and an adversary shoves it away."""

    goals = 1
    located = True
    sides = (("adversary",), ("agent",))

    def agents(self) -> list[Agents]:
        return [
            Agents("adversary", 1, SIZE, (0.85, 0.35, 0.35)),
            Agents("agent", 1, SIZE, (0.95, 0.7, 0.2)),
        ]

    def landmarks(self) -> list[Landmarks]:
        return [Landmarks(1, SIZE, colour) for colour in LANDMARK_COLOURS]

    def observe(self, view: View) -> list[Array]:
        landmarks, others = self.landmarks_seen(view), self.others_seen(view)
        if view.role == "adversary":
            return [view.velocity, landmarks, others]
        goal = view.world.goal_position() - view.position
        hint = view.world.of_goal(np.array(GOAL_HINTS))
        colours = jnp.array(LANDMARK_COLOURS)
        if slots := self.num_landmark_neighbors:
            colours = view.nearest_landmarks(slots).of(colours)
        return [view.velocity, goal, hint, landmarks, colours, others]

    def entity_parts(self, role: str) -> dict[str, list[int]]:
        if role == "adversary":
            return {"landmarks": [1]}
        return {"landmarks": [3, 4] if self.num_landmark_neighbors else [3]}

    def part_names(self, role: str) -> PartNames:
        if role == "adversary":
            return {"velocity": XY, "landmark": XY, "agent": XY}
        own = {"velocity": XY, "goal": XY, "goal colour": RGB}
        return own | {"landmark": XY, "colour of landmark": RGB, "adversary": XY}

    def reward(self, world: World) -> Array:
        adversary, agent = distance(world.position, world.goal_position())
        return jnp.stack([agent - adversary, -agent])

    def count(self, world: World) -> dict[str, Array]:
        adversary, agent = distance(world.position, world.goal_position()) < 2 * SIZE
        return {"adversary_frames_on_goal": adversary, "agent_frames_on_goal": agent}

    def targets(self, world: World) -> dict[str, int | Array]:
        return {"agent_0": world.goals[0]}
