"""Discs on a damped plane, which push one another apart."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.batching import copies_last
from covey.envs.particle.scenario import Agents, Landmarks, Scenario, World

TIME_STEP = 0.1
DAMPING = 0.25
CONTACT_FORCE = 100.0
CONTACT_MARGIN = 1e-3
TINY = 1e-12  # keeps lengths, and their gradients, finite at zero


def each(kinds: list[Agents] | list[Landmarks], attribute: str) -> np.ndarray:
    """An array of one attribute of the kinds, with an entry for every body."""
    return np.array([getattr(kind, attribute) for kind in kinds for _ in range(kind.count)])


class Physics:
    def __init__(self, scenario: Scenario) -> None:
        agents, landmarks = scenario.agents(), scenario.landmarks()
        self.moves_at_once = scenario.physics == "original"
        self.acceleration = each(agents, "acceleration") * each(agents, "moves")
        self.max_speed = each(agents, "max_speed")
        size = each(agents, "size")
        self.limit = scenario.arena - size[:, None] if scenario.walls else None

        self.obstacles = np.flatnonzero(each(landmarks, "collides"))
        collides = each(agents, "collides")
        solid = np.concatenate([collides, np.ones(len(self.obstacles), bool)])
        itself = np.eye(len(size), len(solid), dtype=bool)
        self.pushed = (collides & each(agents, "moves"))[:, None] & solid & ~itself
        self.reach = size[:, None] + np.concatenate([size, each(landmarks, "size")[self.obstacles]])

    def advance(self, world: World, push: Array) -> World:
        """Move the world one step. Each agent's `push` is at most 1 along each axis."""
        force = push * self.acceleration[:, None]
        if self.pushed.any():
            obstacles = world.landmarks[self.obstacles].reshape(-1, 2)
            bodies = jnp.concatenate([world.position, obstacles])
            force += copies_last(self._contact_forces)(bodies)
        velocity = world.velocity * (1 - DAMPING) + force * TIME_STEP
        if np.isfinite(self.max_speed).any():
            speed = jnp.sqrt(velocity[:, 0] ** 2 + velocity[:, 1] ** 2 + TINY)
            velocity *= (1 / jnp.maximum(1, speed / self.max_speed))[:, None]
        position = world.position + (velocity if self.moves_at_once else world.velocity) * TIME_STEP
        return self.confine(world._replace(position=position, velocity=velocity))

    def confine(self, world: World) -> World:
        """Stop agents at the walls, if there are any. They slide along them."""
        if self.limit is None:
            return world
        blocked = (abs(world.position) >= self.limit) & (world.position * world.velocity > 0)
        return world._replace(
            position=world.position.clip(-self.limit, self.limit),
            velocity=jnp.where(blocked, 0, world.velocity),
        )

    def _contact_forces(self, bodies: Array) -> Array:
        """The force on each agent, from positions [agents and then obstacles, 2, copies]."""
        agents = bodies[: len(self.reach)]
        dx, dy = (agents[:, None, axis] - bodies[None, :, axis] for axis in (0, 1))
        gap = jnp.sqrt(dx**2 + dy**2 + TINY)
        overlap = _softplus((self.reach[..., None] - gap) / CONTACT_MARGIN) * CONTACT_MARGIN
        strength = jnp.where(self.pushed[..., None], CONTACT_FORCE * overlap / gap, 0)
        return jnp.stack([(strength * dx).sum(1), (strength * dy).sum(1)], 1)


def _softplus(x: Array) -> Array:
    """log(1 + exp(x)) to float32's precision. XLA's logarithm would take most of a step's time."""
    small = jnp.exp(-jnp.minimum(abs(x), 40))
    z = small / (2 + small)  # log(1 + small) is 2 atanh(z), and z is at most a third
    series = 1 + z**2 * (1 / 3 + z**2 * (1 / 5 + z**2 * (1 / 7 + z**2 * (1 / 9 + z**2 / 11))))
    return jnp.maximum(x, 0) + 2 * z * series
