"""A new mixer with a setting of its own: a weighted sum, whose weights depend on the state.

covey train qmix simple_spread --set algo.mixer=examples/mixer.py:WeightedSum --set algo.floor=0.2
"""

import equinox as eqx
import jax

from covey import extend


class WeightedSum(extend.Mixer):
    """The agents' values, each times a positive weight."""

    class Settings(extend.Settings):
        floor: float = 0.1
        """The least weight that an agent's value has."""

    network: extend.MLP  # every array in a mixer is trained
    floor: float = eqx.field(static=True)

    def __init__(self, agents, state_size, width, key, settings):
        self.network = extend.MLP((state_size, width, agents + 1), key, gain=0.1)
        self.floor = settings.floor

    def __call__(self, values, state):
        # values is [..., agents] and state is [..., state_size].
        outputs = self.network(state)
        weights = self.floor + jax.nn.softplus(outputs[..., 1:])  # so the mixer is monotonic
        return (weights * values).sum(-1) + outputs[..., 0]
