import jax.numpy as jnp
import numpy as np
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
    distances,
)
from covey.settings.base import Fraction

SIZE = 0.15
COVERED = 0.1  # a landmark with an agent this near, as in mpe2


class Spread(Nearsighted):
    """Agents cover as many landmarks, without bumping into one another."""

    N: Bodies = 3
    """Agents, and landmarks."""
    local_ratio: Fraction = 0.5
    """The weight of an agent's own collisions against the team's distance from the landmarks."""

    located = True

    def agents(self) -> list[Agents]:
        return [Agents("agent", self.N, SIZE)]

    def landmarks(self) -> list[Landmarks]:
        return [Landmarks(self.N)]

    def observe(self, view: View) -> list[Array]:
        others = self.others_seen(view)
        silence = jnp.zeros((*others.shape[:2], self.words))
        return [view.velocity, view.position, self.landmarks_seen(view), others, silence]

    def entity_parts(self, role: str) -> dict[str, list[int]]:
        return {"landmarks": [2], "allies": [3, 4]}

    def part_names(self, role: str) -> PartNames:
        return {"velocity": XY, "position": XY, "landmark": XY, "ally": XY, "silence of ally": ()}

    def reward(self, world: World) -> Array:
        shared, own = self._gaps(world).sum(), self._collisions(world)
        return -(1 - self.local_ratio) * shared - self.local_ratio * own

    def measure(self, world: World) -> dict[str, Array]:
        gaps = self._gaps(world)
        return {"landmark_distance": gaps.sum(), "landmarks_covered": (gaps < COVERED).mean()}

    def count(self, world: World) -> dict[str, Array]:
        return {"collisions": self._collisions(world).sum() / 2}

    def _gaps(self, world: World) -> Array:
        """From each landmark to its nearest agent."""
        return distances(world.landmarks, world.position).min(1)

    def _collisions(self, world: World) -> Array:
        touching = distances(world.position, world.position) < 2 * SIZE
        return (touching & ~np.eye(self.N, dtype=bool)).sum(1)
