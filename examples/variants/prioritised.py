"""Prioritised replay, by a rule of one's own: replay most what turned out better than expected.

covey train examples/variants/prioritised.py:Hopeful simple_spread --steps 100k

The usual rule needs no class, but only --set algo.priority_exponent=0.6.
"""

import jax.numpy as jnp

from covey.extend import QMIX


class Hopeful(QMIX):
    class Settings(QMIX.Settings):
        priority_exponent: float = 0.6

    def priority(self, error, batch):  # the error is the target less the value
        return super().priority(jnp.where(error > 0, error, 0.25 * error), batch)
