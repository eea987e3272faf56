"""A weighted TD loss: errors count less where the team's value is too high.

covey train examples/variants/optimistic.py:Optimistic simple_spread --steps 100k
"""

import jax.numpy as jnp

from covey.extend import QMIX


class Optimistic(QMIX):
    class Settings(QMIX.Settings):
        overestimate_weight: float = 0.1

    def td_loss(self, value, target, batch):
        weight = jnp.where(value < target, 1.0, self.settings.overestimate_weight)
        return weight * super().td_loss(value, target, batch)
