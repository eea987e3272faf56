"""Boltzmann exploration: better actions are tried more often, and the temperature falls.

covey train examples/variants/boltzmann.py:Boltzmann simple_spread --steps 100k
"""

import jax
import jax.numpy as jnp

from covey.extend import QMIX


class Boltzmann(QMIX):
    class Settings(QMIX.Settings):
        first_temperature: float = 1.0
        last_temperature: float = 0.02

    def explore(self, values, batch):
        first, last = self.settings.first_temperature, self.settings.last_temperature
        temperature = first * (last / first) ** batch.progress
        logits = jnp.where(batch.mask, values / temperature, -1e9)
        return jnp.concatenate([jax.nn.softmax(head) for head in batch.spec.by_head(logits)], -1)
