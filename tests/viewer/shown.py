"""Environments and a rule for the viewer's tests."""

import random

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

HOSTILE = "</script><img src=x onerror=\"document.title='hacked'\">{{7*7}}"


class Dice(ParallelEnv):
    """Two agents see a die, and earn its face less their action. Its picture is a shade of grey."""

    metadata = {"render_modes": ["rgb_array"]}
    possible_agents = [HOSTILE, "plain"]

    def __init__(self, render_mode=None, seeded=True, draws=99, throws=5):
        self.seeded, self.draws, self.throws = seeded, draws, throws

    def observation_space(self, agent):
        return spaces.Dict({HOSTILE: spaces.Box(0, 9, (1,)), "time": spaces.Box(0, 1e6, (2,))})

    def action_space(self, agent):
        return spaces.Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.random = random.Random(seed if self.seeded else None)
        self.agents, self.time = list(self.possible_agents), 0
        self.length = self.throws + self.random.randrange(3)
        return self.throw()

    def throw(self):
        self.face = self.random.randint(1, 6)
        seen = {HOSTILE: np.float32([self.face]), "time": np.float32([self.time, self.time / 3])}
        info = {"action_mask": np.int8([1, 1, self.face > 3]), "cost": self.face / 4}
        info["metrics"] = {HOSTILE: self.time}
        return dict.fromkeys(self.possible_agents, seen), dict.fromkeys(self.possible_agents, info)

    def step(self, actions):
        rewards = {agent: self.face - x for agent, x in actions.items()}
        self.time += 1
        over, (seen, infos) = self.time == self.length, self.throw()
        self.agents = [] if over else self.agents
        return seen, rewards, dict.fromkeys(seen, False), dict.fromkeys(seen, over), infos

    def render(self):
        if self.time >= self.draws:
            raise RuntimeError("there is no display")
        return np.full((32, 32, 3), 40 * self.face, np.uint8)


def lowest(observations, infos):
    return dict.fromkeys(observations, 1)
