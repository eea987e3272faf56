"""A compiled environment: carriers share a load, and each sees only the total that is wanted.

covey train mappo jax:examples/compiled_env.py:make_env --steps 100k
"""

import jax
import jax.numpy as jnp
from gymnasium import spaces

from covey.extend import Env, make_spec

STEPS = 10


class Load(Env):
    def __init__(self, carriers):
        self.carriers = carriers
        agents = [f"carrier_{i}" for i in range(carriers)]
        share = spaces.Box(0, 1, (1,))
        self.spec = make_spec(
            dict.fromkeys(agents, share), dict.fromkeys(agents, share), max_steps=STEPS
        )

    def reset(self, key):
        state = {"load": jax.random.uniform(key), "time": jnp.int32(0)}
        return state, self.show(state, miss=0.0)

    def step(self, state, actions, key):
        # Agents of one role are stacked: this is [carriers, 1], within the space's bounds.
        miss = abs(actions["carrier"].continuous.mean() - state["load"])
        state = {"load": jax.random.uniform(key), "time": state["time"] + 1}
        return state, self.show(state, miss)

    def show(self, state, miss):
        return self.time_step(
            {"carrier": jnp.full((self.carriers, 1), state["load"])},
            reward=-miss,
            truncated=state["time"] >= STEPS,
            metrics={"last_miss": miss},
        )


def make_env(carriers=3):
    return Load(carriers)
