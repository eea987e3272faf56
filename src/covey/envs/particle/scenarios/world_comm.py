from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from covey.envs.particle.physics import each
from covey.envs.particle.scenario import (
    RGB,
    XY,
    Agents,
    AnyBodies,
    Bodies,
    Landmarks,
    PartNames,
    View,
    World,
    distances,
)
from covey.envs.particle.scenarios.tag import OBSTACLE, PREDATOR, PREY, Tag

LEADER = replace(PREDATOR, role="leadadversary", colour=(0.65, 0.15, 0.15), speaks=True)
FORAGER = replace(PREY, size=0.045)
FOOD = Landmarks(1, 0.03, (0.15, 0.15, 0.65), spread=0.9)
FOREST = Landmarks(1, 0.3, (0.6, 0.9, 0.6), spread=0.9)


class WorldComm(Tag):
    """Predators under an all-seeing leader hunt prey that forage, and hide in forests."""

    num_good: Bodies = 2
    """Prey."""
    num_adversaries: Bodies = 4
    """Predators, the leader included."""
    num_obstacles: AnyBodies = 1
    """Solid obstacles."""
    num_food: Bodies = 2
    """Pieces of food."""
    num_forests: AnyBodies = 2
    """Forests, which hide those inside them."""

    words = 4
    sides = (("leadadversary", "adversary"), ("agent",))
    prey_size = FORAGER.size

    def agents(self) -> list[Agents]:
        followers = replace(PREDATOR, count=self.num_adversaries - 1)
        return [LEADER, followers, replace(FORAGER, count=self.num_good)]

    def landmarks(self) -> list[Landmarks]:
        counts = {OBSTACLE: self.num_obstacles, FOOD: self.num_food, FOREST: self.num_forests}
        return [replace(kind, count=count) for kind, count in counts.items()]

    def observe(self, view: View) -> list[Array]:
        world = view.world
        forests = world.landmarks[self.num_obstacles + self.num_food :]
        inside = (
            distances(world.position, forests) < each(self.agents(), "size")[:, None] + FOREST.size
        )
        mine = inside[view.rows, None]
        visible = (mine & inside).any(-1) | ~(mine | inside).any(-1) | (view.role == LEADER.role)

        seen = [view.velocity, view.position, self.landmarks_seen(view)]
        if slots := self.num_landmark_neighbors:  # a colour tells what kind each is
            seen.append(view.nearest_landmarks(slots).of(each(self.landmarks(), "colour")))
        *others, prey_velocities = self._others(view, visible)
        cover = jnp.where(mine, 1.0, -1.0)
        if view.role == FORAGER.role:
            return [*seen, *others, cover, prey_velocities]
        return [*seen, *others, prey_velocities, cover, view.for_all(world.speech[0])]

    def _others(self, view: View, visible: Array) -> list[Array]:
        """The other agents' offsets, their roles if only the nearest are seen, and velocities."""
        if slots := self.num_agent_neighbors:
            near = view.nearest_others(slots, visible)
            roles = each(self.agents(), "role")[:, None] == [
                FORAGER.role,
                PREDATOR.role,
                LEADER.role,
            ]
            return [near.offsets, near.of(1.0 * roles), near.of(self._prey_velocities(view.world))]
        others = view.of_others(jnp.arange(visible.shape[1]))
        shown = jnp.take_along_axis(visible, others, 1)[..., None]
        first_prey = self.num_adversaries - (view.role != FORAGER.role)
        return [view.others * shown, (view.of_others(view.world.velocity) * shown)[:, first_prey:]]

    def part_names(self, role: str) -> PartNames:
        seen: PartNames = {"velocity": XY, "position": XY, "landmark": XY}
        seen |= {"colour of landmark": RGB} if self.num_landmark_neighbors else {}
        seen |= {"agent": XY}
        seen |= (
            {"role of agent": ("prey", "predator", "leader")} if self.num_agent_neighbors else {}
        )
        velocities = "velocity of agent" if self.num_agent_neighbors else "velocity of prey"
        if role == FORAGER.role:
            return seen | {"cover": (), velocities: XY}
        return seen | {velocities: XY, "cover": (), "heard": ()}

    def reward(self, world: World) -> Array:
        predators, prey = jnp.split(world.position, [self.num_adversaries])
        touches = self._touches(world)
        food = distances(prey, world.landmarks[self.num_obstacles :][: self.num_food])
        hunting = 5 * touches.sum() - 0.1 * distances(predators, prey).min(1)
        eating = 2 * (food < FORAGER.size + FOOD.size).sum(1) - 0.05 * food.min(1)
        penalty = 2 * self._boundary_penalty(world)
        return jnp.concatenate([hunting, eating - 5 * touches.sum(0) - penalty])
