"""Three rooms in a row, each with a heater, for one day. docs/tutorial.md trains them."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

WANTED = 20.0  # degrees
IN_USE = np.array([(6, 10), (9, 17), (17, 23)])  # for each room, from which hour to which


class House(ParallelEnv):
    """The team pays for each degree that a room in use is off. The energy is in the infos."""

    metadata = {"name": "house"}
    max_cycles = 24

    def __init__(self, outside=5.0):
        self.outside = outside
        self.possible_agents = [f"room_{i}" for i in range(len(IN_USE))]
        self.random = np.random.default_rng()

    def observation_space(self, agent):
        """Its temperature, that outside, the hour, and whether it is in use."""
        return spaces.Box(-np.inf, np.inf, (4,), np.float32)

    def action_space(self, agent):
        """The heater's power, in kilowatts."""
        return spaces.Box(0, 2, (1,), np.float32)

    def reset(self, seed=None, options=None):
        self.random = np.random.default_rng(seed)
        self.agents, self.hour = list(self.possible_agents), 0
        self.weather = self.outside + self.random.normal(0, 2)
        self.rooms = self.random.normal(16, 1, len(IN_USE))
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents = self.agents
        power = np.array([actions[agent][0] for agent in agents])
        beside = np.pad(self.rooms, 1, "edge")
        through_walls = beside[:-2] + beside[2:] - 2 * self.rooms
        self.rooms += 1.5 * power + 0.05 * through_walls + 0.06 * (self.weather - self.rooms)
        discomfort = (self.in_use() * abs(self.rooms - WANTED)).sum()
        self.hour += 1
        over = self.hour == self.max_cycles
        self.agents = [] if over else agents
        rewards, ended = dict.fromkeys(agents, -discomfort), dict.fromkeys(agents, over)
        infos = {agent: {"energy": power.sum()} for agent in agents}
        return self.observe(), rewards, ended, dict.fromkeys(agents, False), infos

    def in_use(self):
        return (IN_USE[:, 0] <= self.hour) & (self.hour < IN_USE[:, 1])

    def observe(self):
        rows = zip(self.possible_agents, self.rooms, self.in_use(), strict=True)
        return {a: np.float32([room, self.weather, self.hour, used]) for a, room, used in rows}


def thermostat(observations, infos):
    """Aim at 20 degrees while a room is in use, and at 14 otherwise."""
    return {
        agent: np.clip([0.5 + (WANTED if used else 14) - room], 0, 2)
        for agent, (room, _, _, used) in observations.items()
    }
