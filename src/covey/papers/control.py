"""Deception with agents that hide nothing, to show what an adversary can learn."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.envs.particle.env import ParticleEnv
from covey.envs.particle.scenarios.adversary import Adversary
from covey.types import Actions, TimeStep

PUSHES = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)], np.float32)  # as mpe2 numbers them
COASTING = 0.4  # how far a body drifts, for each unit of its speed
NUDGE = 0.2  # how far one push takes it in the end


class Honest(ParticleEnv):
    """Whatever their actions, the agents walk straight to the goal, and stop there."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(Adversary.parse(arguments, "env."))

    def step(self, state: Any, actions: Actions, key: Array) -> tuple[Any, TimeStep]:
        world = state.world
        miss = world.goal_position() - world.position[1:] - COASTING * world.velocity[1:]
        best = jnp.square(miss[:, None] - NUDGE * PUSHES).sum(-1).argmin(-1, keepdims=True)
        return super().step(
            state, actions | {"agent": actions["agent"]._replace(discrete=best)}, key
        )
