"""Generated environments, in which agents die, join, come back, wait and are paid at random.

The seed decides who does what. Rewards also depend on every action so far, so two ways of playing
get the same returns only if they choose the same actions throughout.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

AGENTS = [f"agent_{i}" for i in range(3)]


class Generated:
    metadata = {}
    possible_agents = AGENTS
    seeds = []  # of every episode so far, so that a test can play them again

    def observation_space(self, agent):
        return spaces.Box(-9, 9, (2,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def begin(self, seed):
        self.seeds.append(seed)
        self.random, self.time, self.tally = np.random.default_rng(seed), 0, 0
        self.length, self.truncates = self.random.integers(2, 12), self.random.random() < 0.5
        self.decided = set()

    def chance(self, probability, agents):
        return [agent for agent in agents if self.random.random() < probability]

    def look(self):
        return np.float32([self.random.normal(), self.tally % 5 - 2])

    def pay(self, actions, agents):
        """Whole numbers, so that sums are exact, to those who have acted or are about to."""
        self.time, self.decided = self.time + 1, self.decided | set(actions)
        self.tally += sum(int(action) * (1 + AGENTS.index(a)) for a, action in actions.items())
        paid = self.chance(0.6, [a for a in agents if a in self.decided or a in self.to_act()])
        return {a: float(self.random.integers(1, 4) + self.tally % 7) for a in paid}


class Crowd(Generated, ParallelEnv):
    def reset(self, seed=None, options=None):
        self.begin(seed)
        self.agents = [AGENTS[0], *self.chance(0.5, AGENTS[1:])]
        self.acting = [AGENTS[0], *self.chance(0.7, self.agents[1:])]
        return {agent: self.look() for agent in self.acting}, {}

    def to_act(self):
        return self.acting

    def step(self, actions):
        assert set(actions) == set(self.acting)
        before, over = self.agents, self.time + 1 == self.length
        leaving = (
            before if over else self.chance(0.25, before[1:] if len(before) == 1 else before[:-1])
        )
        ways = {agent: self.random.choice(["terminated", "truncated", "away"]) for agent in leaving}
        ways = (
            dict.fromkeys(before, "truncated" if self.truncates else "terminated") if over else ways
        )
        joining = [] if over else self.chance(0.3, [a for a in AGENTS if a not in before])
        self.agents = [agent for agent in before if agent not in leaving] + joining
        self.acting = self.chance(0.7, self.agents)
        rewards = self.pay(actions, AGENTS)
        observations = {agent: self.look() for agent in [*self.acting, *leaving]}
        flags = ({a: ways.get(a) == way for a in before} for way in ("terminated", "truncated"))
        return observations, rewards, *flags, {}


class Table(Generated, AECEnv):
    """Turns come in a random order, and a player may be knocked out on another's turn."""

    def reset(self, seed=None, options=None):
        self.begin(seed)
        self.agents, self.agent_selection = list(AGENTS), AGENTS[self.random.integers(3)]
        self.rewards, self._cumulative_rewards = (dict.fromkeys(AGENTS, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(AGENTS, False) for _ in "ab")
        self.infos, self.view = {agent: {} for agent in AGENTS}, self.look()

    def to_act(self):
        return [self.agent_selection] if self.time < self.length else []

    def observe(self, agent):
        return self.view

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        self._cumulative_rewards[mover] = 0
        self.agent_selection = self.agents[self.random.integers(len(self.agents))]
        self.rewards = dict.fromkeys(self.agents, 0) | self.pay({mover: action}, self.agents)
        if self.time == self.length:
            ending = self.truncations if self.truncates else self.terminations
            ending.update(dict.fromkeys(self.agents, True))
        else:
            others = [agent for agent in self.agents if agent != self.agent_selection]
            self.terminations.update(dict.fromkeys(self.chance(0.1, others), True))
        self.view = self.look()
        self._accumulate_rewards()
        self._deads_step_first()

    def close(self):
        pass
