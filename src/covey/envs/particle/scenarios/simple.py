import jax.numpy as jnp
from jax import Array

from covey.envs.particle.scenario import (
    XY,
    Agents,
    Landmarks,
    PartNames,
    Scenario,
    View,
    World,
    distance,
)


class Simple(Scenario):
    """One agent walks to one landmark."""

    def agents(self) -> list[Agents]:
        return [Agents("agent", collides=False)]

    def landmarks(self) -> list[Landmarks]:
        return [Landmarks(colour=(0.75, 0.25, 0.25))]

    def observe(self, view: View) -> list[Array]:
        return [view.velocity, view.landmarks]

    def entity_parts(self, role: str) -> dict[str, list[int]]:
        return {"landmarks": [1]}

    def part_names(self, role: str) -> PartNames:
        return {"velocity": XY, "landmark": XY}

    def reward(self, world: World) -> Array:
        return -jnp.square(world.position - world.landmarks).sum()

    def measure(self, world: World) -> dict[str, Array]:
        return {"final_distance": distance(world.position[0], world.landmarks[0])}

    def targets(self, world: World) -> dict[str, int | Array]:
        return {"agent_0": 0}
