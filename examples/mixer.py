"""A new mixer: a weighted sum of the agents' values, with weights that depend on the state.

python examples/mixer.py
"""

import jax

import covey
from covey.extend import Mixer, register_mixer


class WeightedSum(Mixer):
    weight: jax.Array  # every array in a mixer is trained

    def __init__(self, agents, state_size, width, key):
        self.weight = 0.01 * jax.random.normal(key, (state_size, agents + 1))

    def __call__(self, values, state):
        # values is [..., agents] and state is [..., state_size].
        outputs = state @ self.weight
        shares = jax.nn.softplus(outputs[..., 1:])  # positive, so the mixer is monotonic
        return (shares * values).sum(-1) + outputs[..., 0]


register_mixer("weighted_sum", WeightedSum)

if __name__ == "__main__":
    run = covey.train(
        "qmix", "simple_spread", steps="200k", settings={"algo.mixer": "weighted_sum"}
    )
    print(run.evaluate(episodes=100))
