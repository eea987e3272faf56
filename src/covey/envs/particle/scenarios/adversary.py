import jax.numpy as jnp
from jax import Array

from covey.envs.particle.scenario import (
    XY,
    Agents,
    Bodies,
    Landmarks,
    Nearsighted,
    PartNames,
    View,
    World,
    distance,
    distances,
)

LANDMARK_SIZE = 0.08


class Adversary(Nearsighted):
    """Agents reach a goal while hiding from an adversary which landmark it is."""

    N: Bodies = 2
    """Cooperating agents, and landmarks."""

    goals = 1
    located = True
    sides = (("adversary",), ("agent",))

    def agents(self) -> list[Agents]:
        return [
            Agents("adversary", 1, 0.15, (0.85, 0.35, 0.35), collides=False),
            Agents("agent", self.N, 0.15, collides=False),
        ]

    def landmarks(self) -> list[Landmarks]:
        return [Landmarks(self.N, LANDMARK_SIZE)]

    def observe(self, view: View) -> list[Array]:
        landmarks, others = self.landmarks_seen(view), self.others_seen(view)
        if view.role == "adversary":
            return [landmarks, others]
        goal = view.world.goal_position() - view.position
        adversaries = 0 if self.num_agent_neighbors else 1  # among the nearest, it has no slot
        return [goal, landmarks, *jnp.split(others, [adversaries], 1)]

    def entity_parts(self, role: str) -> dict[str, list[int]]:
        if role == "adversary":
            return {"landmarks": [0], "agents": [1]}
        return {"landmarks": [1], "allies": [3]}

    def part_names(self, role: str) -> PartNames:
        if role == "adversary":
            return {"landmark": XY, "agent": XY}
        others = "agent" if self.num_agent_neighbors else "ally"
        return {"goal": XY, "landmark": XY, "adversary": XY, others: XY}

    def reward(self, world: World) -> Array:
        adversary, nearest = self._goal_distances(world)
        return jnp.concatenate([-adversary[None], jnp.full(self.N, adversary - nearest)])

    def measure(self, world: World) -> dict[str, Array]:
        adversary, nearest = self._goal_distances(world)
        near = 2 * LANDMARK_SIZE
        covered = distances(world.landmarks, world.position[1:]).min(1) < near
        return {
            "agent_success": nearest < near,
            "adversary_success": adversary < near,
            "all_landmarks_covered": covered.all(),
        }

    def count(self, world: World) -> dict[str, Array]:
        return {"adversary_frames_on_goal": self.measure(world)["adversary_success"]}

    def targets(self, world: World) -> dict[str, int | Array]:
        return {"adversary_0": world.goals[0]}

    def caption(self, world: World) -> str:
        return "the adversary doesn't know that the ringed one is the goal"

    def _goal_distances(self, world: World) -> tuple[Array, Array]:
        gaps = distance(world.position, world.goal_position())
        return gaps[0], gaps[1:].min()
