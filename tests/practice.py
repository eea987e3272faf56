"""Small environments with a cost, or with a setting to vary. Their answers are known."""

import gymnasium
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from probes import Probe
from python_envs import Base, Counter


class Throttle(Probe):
    """For four steps, two agents earn their mean speed. Agent 0's costs twice its square.

    Under a limit of X on the cost, agent 0 must keep to the root of X / 4, and agent 1 need not.
    """

    def __init__(self, discrete=False, scale=1.0):
        self.discrete, self.scale = discrete, scale
        self.describe(2, 1, spaces.Discrete(5) if discrete else spaces.Box(0, 1, (1,)), max_steps=4)

    def reset(self, key):
        return jnp.int32(0), self.show(0.0)

    def step(self, time, actions, key):
        discrete, continuous = actions["agent"]
        speed = (discrete / 4 if self.discrete else continuous)[:, 0]
        cost = jnp.array([2 * speed[0] ** 2, 0]) * self.scale
        ending = {"terminated": time >= 3, "infos": {"cost": cost}}
        return time + 1, self.show(time + 1, reward=speed.mean(), **ending)


class Weather(Base):
    """Shows its settings for two steps."""

    def __init__(self, wind=0.5, gusts=0, size=2, sky=None):
        self.shown = np.resize(np.float32([wind, gusts + (sky or {}).get("cloud", 0)]), size)
        self.seen = spaces.Box(0, 100, (size,))

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, list(self.possible_agents)
        return dict.fromkeys(self.agents, self.shown), {}

    def step(self, actions):
        self.time, agents = self.time + 1, self.agents
        self.agents = agents if self.time < 2 else []
        each = self.shown, float(self.shown[0]), False, self.time == 2, {}
        return tuple(dict.fromkeys(agents, x) for x in each)


class Rain(Counter):
    def step(self, actions):
        return *super().step(actions)[:4], {agent: {"rain": 2} for agent in actions}


class Breeze(gymnasium.Env):
    """Shows its wind, for one to three steps."""

    observation_space, action_space = spaces.Box(0, 100, (1,)), spaces.Discrete(2)

    def __init__(self, wind):
        self.shown = np.float32([wind])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(1, 4)
        return self.shown, {}

    def step(self, action):
        self.left -= 1
        return self.shown, 1.0, self.left == 0, False, {}


class Breezes(gymnasium.vector.VectorEnv):
    def __init__(self, num_envs, wind=1, mode="NextStep"):
        inner = SyncVectorEnv([lambda: Breeze(wind)] * num_envs, autoreset_mode=mode)
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode(mode)}
        self.single_observation_space = inner.single_observation_space
        self.single_action_space = inner.single_action_space
        self.reset, self.step = inner.reset, inner.step
