"""A complete PettingZoo environment: two walkers must reach opposite ends of a corridor.

covey check pettingzoo:examples/corridor_env.py:make_env
covey train mappo pettingzoo:examples/corridor_env.py:make_env --steps 40k
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

LEFT, STAY, RIGHT = range(3)
COLOURS = {"walker_0": (40, 110, 210), "walker_1": (230, 140, 30)}


class Corridor(ParallelEnv):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    possible_agents = ["walker_0", "walker_1"]

    def __init__(self, length, render_mode):
        self.length, self.render_mode = length, render_mode
        self.homes = {"walker_0": 0, "walker_1": length - 1}
        self.seen = spaces.Discrete(length)
        self.moves = spaces.Discrete(3)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        random = np.random.default_rng(seed)
        self.agents = list(self.possible_agents)
        self.places = {agent: int(random.integers(1, self.length - 1)) for agent in self.agents}
        self.time = 0
        return dict(self.places), {agent: self.info(agent) for agent in self.agents}

    def step(self, actions):
        for agent in self.agents:
            self.places[agent] += actions[agent] - STAY
        self.time += 1
        home = np.mean([self.places[agent] == self.homes[agent] for agent in self.agents])
        done, late = bool(home == 1), self.time >= 3 * self.length
        agents, self.agents = self.agents, [] if done or late else self.agents
        return (
            dict(self.places),
            dict.fromkeys(agents, 1.0 if done else 0.1 * (home - 1)),
            dict.fromkeys(agents, done),
            dict.fromkeys(agents, late and not done),
            {agent: self.info(agent) | {"metrics": {"both_home": done}} for agent in agents},
        )

    def info(self, agent):
        place = self.places[agent]
        return {"action_mask": np.array([place > 0, True, place < self.length - 1], np.int8)}

    def render(self):
        cells = np.full((2, self.length, 3), 235, np.uint8)
        for row, agent in enumerate(self.possible_agents):
            cells[row, self.homes[agent]] = 170
            cells[row, self.places[agent]] = COLOURS[agent]
        return cells.repeat(40, 0).repeat(40, 1)


def make_env(length=7, render_mode=None):
    return Corridor(length, render_mode)
