from dataclasses import replace
from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from covey.envs.particle.scenario import (
    XY,
    Agents,
    AnyBodies,
    Bodies,
    Landmarks,
    Nearsighted,
    PartNames,
    View,
    World,
    distances,
)

PREDATOR = Agents("adversary", 1, 0.075, (0.85, 0.35, 0.35), acceleration=3.0, max_speed=1.0)
PREY = Agents("agent", 1, 0.05, (0.35, 0.85, 0.35), acceleration=4.0, max_speed=1.3)
OBSTACLE = Landmarks(1, 0.2, collides=True, spread=0.9)


class Tag(Nearsighted):
    """Slow predators (adversaries) hunt faster prey (agents) among obstacles."""

    num_good: Bodies = 1
    """Prey."""
    num_adversaries: Bodies = 3
    """Predators."""
    num_obstacles: AnyBodies = 2
    """Solid obstacles."""

    sides: ClassVar[tuple[tuple[str, ...], ...]] = (("adversary",), ("agent",))
    located = True
    prey_size: ClassVar[float] = PREY.size

    def agents(self) -> list[Agents]:
        return [replace(PREDATOR, count=self.num_adversaries), replace(PREY, count=self.num_good)]

    def landmarks(self) -> list[Landmarks]:
        return [replace(OBSTACLE, count=self.num_obstacles)]

    def observe(self, view: View) -> list[Array]:
        seen = [view.velocity, view.position, self.landmarks_seen(view)]
        if slots := self.num_agent_neighbors:
            near = view.nearest_others(slots)
            return [*seen, near.offsets, near.of(self._prey_velocities(view.world))]
        prey_velocities = view.of_others(view.world.velocity, start=self.num_adversaries)
        others = jnp.split(view.others, [self.num_adversaries - (view.role == "adversary")], 1)
        return [*seen, *others, prey_velocities]

    def entity_parts(self, role: str) -> dict[str, list[int]]:
        if self.num_agent_neighbors:
            return {"obstacles": [2], "agents": [3, 4]}
        return {"obstacles": [2], "predators": [3], "prey": [4, 5]}

    def part_names(self, role: str) -> PartNames:
        others = ["agent"] if self.num_agent_neighbors else ["predator", "prey"]
        return dict.fromkeys(
            ["velocity", "position", "obstacle", *others, f"velocity of {others[-1]}"], XY
        )

    def reward(self, world: World) -> Array:
        touches = self._touches(world)
        prey = -10 * touches.sum(0) - self._boundary_penalty(world)
        return jnp.concatenate([jnp.full(self.num_adversaries, 10.0 * touches.sum()), prey])

    def count(self, world: World) -> dict[str, Array]:
        return {"touches": self._touches(world).sum()}

    def _touches(self, world: World) -> Array:
        predators, prey = jnp.split(world.position, [self.num_adversaries])
        return distances(predators, prey) < PREDATOR.size + self.prey_size

    def _prey_velocities(self, world: World) -> Array:
        """Every agent's velocity, with zeros for the predators'."""
        return world.velocity.at[: self.num_adversaries].set(0)

    def _boundary_penalty(self, world: World) -> Array:
        """For each prey that nears the edge of the arena, or leaves it."""
        far = abs(world.position[self.num_adversaries :]) - (self.arena - 1)
        outside = jnp.minimum(jnp.exp(2 * far - 2), 10)
        return jnp.where(far < 1, jnp.maximum(far - 0.9, 0) * 10, outside).sum(-1)
