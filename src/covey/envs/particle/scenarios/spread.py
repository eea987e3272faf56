import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.particle.scenario import Agents, Bodies, Landmarks, Scenario, View, World, distances
from covey.settings.base import Fraction

SIZE = 0.15


class Spread(Scenario):
    """Agents cover as many landmarks, without bumping into one another."""

    N: Bodies = 3
    """Agents, and landmarks."""
    local_ratio: Fraction = 0.5
    """The weight of an agent's own collisions against the team's distance from the landmarks."""

    def agents(self) -> list[Agents]:
        return [Agents("agent", self.N, SIZE)]

    def landmarks(self) -> list[Landmarks]:
        return [Landmarks(self.N)]

    def observe(self, view: View) -> list[Array]:
        silence = view.for_all(jnp.zeros((self.N - 1, self.words)))
        return [view.velocity, view.position, view.landmarks, view.others, silence]

    def entity_parts(self, role: str) -> dict[str, list[int]]:
        return {"landmarks": [2], "allies": [3, 4]}

    def reward(self, world: World) -> Array:
        shared, own = self._landmark_distance(world), self._collisions(world)
        return -(1 - self.local_ratio) * shared - self.local_ratio * own

    def measure(self, world: World) -> dict[str, Array]:
        return {"landmark_distance": self._landmark_distance(world)}

    def count(self, world: World) -> dict[str, Array]:
        return {"collisions": self._collisions(world).sum() / 2}

    def _landmark_distance(self, world: World) -> Array:
        return distances(world.landmarks, world.position).min(1).sum()

    def _collisions(self, world: World) -> Array:
        touching = distances(world.position, world.position) < 2 * SIZE
        return (touching & ~np.eye(self.N, dtype=bool)).sum(1)
