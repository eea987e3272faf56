"""Two tasks in which the best move costs now and pays much later, under noisy rewards."""

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from covey.extend import Env, make_spec


class Orchard(Env):
    """Two growers have 40 steps. Planting costs 1, and pays 2 after 20 steps.

    The best is to plant for the first 20 steps and never after, which returns 20. Each grower sees
    the time, and the age of each of its trees.
    """

    BEST, STEPS, WAIT = 20.0, 40, 20

    def __init__(self, noise=0.5):
        self.noise, agents = noise, ["grower_0", "grower_1"]
        seen = dict.fromkeys(agents, spaces.Box(0, 1, (1 + self.WAIT,)))
        actions = dict.fromkeys(agents, spaces.Discrete(2))
        self.spec = make_spec(seen, actions, max_steps=self.STEPS)

    def reset(self, key):
        return self.show(jnp.int32(0), jnp.zeros((2, self.WAIT)), 0.0)

    def step(self, state, actions, key):
        (time, trees), planted = state, actions["grower"].discrete.astype(jnp.float32)
        reward = 2 * trees[:, -1] - planted[:, 0] + self.noise * jax.random.normal(key, (2,))
        return self.show(time + 1, jnp.concatenate([planted, trees[:, :-1]], 1), reward)

    def show(self, time, trees, reward):
        seen = jnp.concatenate([jnp.full((2, 1), time / self.STEPS), trees], 1)
        step = self.time_step({"grower": seen}, reward=reward, terminated=time >= self.STEPS)
        return (time, trees), step


class Pension(ParallelEnv):
    """Two workers have 60 steps. Each spends its wage for 0.1, or saves it for 0.2 at the end.

    The best is to save everything, which returns 12. It doesn't declare how long its episodes are.
    """

    BEST, STEPS = 12.0, 60

    def __init__(self, noise=0.1):
        self.noise, self.possible_agents = noise, ["worker_0", "worker_1"]
        self.metadata = {"name": "pension"}

    def observation_space(self, agent):
        return spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.random, self.time, self.saved = np.random.default_rng(seed), 0, np.zeros(2)
        self.agents = list(self.possible_agents)
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents = self.possible_agents
        saves = np.array([actions[agent] for agent in agents])
        self.time, self.saved = self.time + 1, self.saved + saves
        over = self.time == self.STEPS
        reward = 0.1 * (1 - saves) + 0.2 * self.saved * over + self.random.normal(0, self.noise, 2)
        self.agents = [] if over else agents
        ends = dict.fromkeys(agents, over), dict.fromkeys(agents, False)
        rewards = dict(zip(agents, reward.tolist(), strict=True))
        return self.observe(), rewards, *ends, {agent: {} for agent in agents}

    def observe(self):
        seen = np.stack([np.full(2, self.time), self.saved], 1) / self.STEPS
        return dict(zip(self.possible_agents, seen.astype(np.float32), strict=True))
