"""Small Python environments with rules for them."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Shops(ParallelEnv):
    """A depot and two shops see the day's demand, and all earn 1 for each that orders just that."""

    metadata = {"render_modes": []}
    possible_agents = ["depot", "shop_0", "shop_1"]

    def __init__(self, demand=1.0, days=4, own_seed=None):
        self.demand, self.max_cycles = demand, days
        self.own = None if own_seed is None else np.random.default_rng(own_seed)

    def observation_space(self, agent):
        return spaces.Dict({"demand": spaces.Discrete(4), "day": spaces.Box(0, 99, (1,))})

    def action_space(self, agent):
        return spaces.Discrete(4, start=1)

    def reset(self, seed=None, options=None):
        self.random, self.day = self.own or np.random.default_rng(seed), 0
        self.agents, self.sold = list(self.possible_agents), 0
        return self.see(), {a: {"name": a, "action_mask": [1, 1, 1, 0]} for a in self.agents}

    def see(self):
        self.wanted = min(int(self.random.poisson(self.demand)), 2)
        return {a: {"demand": self.wanted, "day": np.float32([self.day])} for a in self.agents}

    def step(self, actions):
        reward, agents = sum(x - 1 == self.wanted for x in actions.values()), self.agents
        self.day, self.sold = self.day + 1, self.sold + self.wanted
        seen, over = self.see(), self.day == self.max_cycles
        self.agents = [] if over else agents
        info = {"action_mask": [1, 1, 1, 0], "metrics": {"sold": self.sold}}
        flags = dict.fromkeys(agents, False), dict.fromkeys(agents, over)
        return seen, dict.fromkeys(agents, reward), *flags, {a: info | {"name": a} for a in agents}


class Late(Shops):
    def __init__(self):
        self.demand, self.own = 1, None

    max_cycles = 4.0  # not a whole number, so covey doesn't take it for the limit

    def step(self, actions):
        seen, rewards, *rest = super().step(actions)
        return seen, rewards if not self.agents else dict.fromkeys(rewards, 0), *rest


def exact(observations, infos):
    assert [info["name"] for info in infos.values()] == list(observations)
    return {agent: seen["demand"] + 1 for agent, seen in observations.items()}


def depot_alone(observations, infos):
    assert list(observations) == ["depot"]
    return exact(observations, infos)


class Yesterday:
    """Orders what was wanted the day before."""

    def reset(self):
        self.last, self.day = 0, 0

    def act(self, observations, infos):
        seen = next(iter(observations.values()))
        assert seen["day"] == self.day  # so no other copy shares it, and it was reset
        order, self.last, self.day = self.last + 1, seen["demand"], self.day + 1
        return dict.fromkeys(observations, order)


def from_day_2(action):
    def rule(observations, infos):
        return {
            a: action() if x["day"] == 2 and a == "shop_1" else 1 for a, x in observations.items()
        }

    return rule


raises, outside, masked = map(from_day_2, [lambda: 1 / 0, lambda: 0, lambda: 4])
silent = from_day_2(lambda: None)


def one_argument(observations):
    return {}


def chase(observations, infos):
    """For the particle worlds: towards the first landmark, or whatever comes third and fourth."""
    moves = {a: x[2:4] if len(x) == 4 else x[4:6] for a, x in observations.items()}
    return {a: 1 + (x > 0) if abs(x) > abs(y) else 3 + (y > 0) for a, (x, y) in moves.items()}


def still(observations, infos):
    return dict.fromkeys(observations, 0)


class Duel(ParallelEnv):
    """Rock, paper, scissors: one throw, with no chance in it."""

    possible_agents = ["player_0", "player_1"]

    def observation_space(self, agent):
        return spaces.Discrete(3)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, 0), {}

    def step(self, actions):
        agents, self.agents = self.agents, []
        won = [0, 1, -1][(actions[agents[0]] - actions[agents[1]]) % 3]
        flags = dict.fromkeys(agents, False), dict.fromkeys(agents, True)
        return actions, dict(zip(agents, [won, -won], strict=True)), *flags, {}


def paper(observations, infos):
    return dict.fromkeys(observations, 1)
