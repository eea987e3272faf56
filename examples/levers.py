"""Two small games with levers. One needs communication, and the other a readiness to follow.

covey train mat jax:examples/levers.py:Levers --set algo.see_number=false --steps 150k
covey train mappo jax:examples/levers.py:TenLevers --steps 100k
"""

import jax
import jax.numpy as jnp
from gymnasium import spaces

from covey.extend import Env, make_spec


class Levers(Env):
    """Agents are drawn from a crowd. Each sees only who it is, and pulls a lever.

    All get the share of the levers that were pulled. Without communication, five agents from 500
    can expect at most 0.674. Set algo.see_number=false, or each is told which lever to take.
    """

    def __init__(self, agents=5, crowd=500):
        self.agents, self.crowd = agents, crowd
        names = [f"agent_{i}" for i in range(agents)]
        seen, levers = spaces.Discrete(crowd), spaces.Discrete(agents)
        self.spec = make_spec(dict.fromkeys(names, seen), dict.fromkeys(names, levers), max_steps=1)

    def reset(self, key):
        _, drawn = jax.lax.top_k(jax.random.uniform(key, (self.crowd,)), self.agents)
        return drawn, self.time_step({"agent": jax.nn.one_hot(drawn, self.crowd)})

    def step(self, drawn, actions, key):
        pulled = (actions["agent"].discrete == jnp.arange(self.agents)).any(0)
        seen = {"agent": jax.nn.one_hot(drawn, self.crowd)}
        return drawn, self.time_step(seen, reward=pulled.mean(), terminated=True)


class TenLevers(Env):
    """Two agents are paid only if they pull the same lever: 1 for nine of them, and 0.9 for one.

    Each sees what the other pulled in the round before.
    """

    def __init__(self, rounds=5):
        self.rounds, names = rounds, ["agent_0", "agent_1"]
        seen, levers = spaces.MultiBinary(10), spaces.Discrete(10)
        self.spec = make_spec(
            dict.fromkeys(names, seen), dict.fromkeys(names, levers), max_steps=rounds
        )

    def reset(self, key):
        return jnp.int32(0), self.time_step({"agent": jnp.zeros((2, 10))})

    def step(self, played, actions, key):
        pulled = actions["agent"].discrete[:, 0]
        reward = (pulled[0] == pulled[1]) * jnp.where(pulled[0] == 9, 0.9, 1)
        seen = {"agent": jax.nn.one_hot(pulled[::-1], 10)}
        return played + 1, self.time_step(seen, reward=reward, truncated=played + 1 >= self.rounds)
