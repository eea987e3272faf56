"""A new particle scenario: a flock gathers on one landmark.

covey train mappo jax:examples/scenario.py:Gather --set env.N=4 --steps 300k
"""

import jax.numpy as jnp

from covey.extend import Agents, Landmarks, Scenario


class Gather(Scenario):
    N: int = 3

    def agents(self):
        return [Agents("bird", self.N, size=0.06)]

    def landmarks(self):
        return [Landmarks(1, colour=(0.2, 0.7, 0.3))]

    def observe(self, view):
        return [view.velocity, view.landmarks, view.others]

    def reward(self, world):
        return -jnp.linalg.norm(world.position - world.landmarks[0], axis=-1)
