"""One small game, as single copies and in each kind of batch."""

import os
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

SEEN = spaces.Dict(at=spaces.Box(0, 20, (2,)), odd=spaces.Discrete(2))


class Race(gymnasium.Env):
    """Runners stride 0 to 2, but never 0 from an odd place. It ends at 5, or is cut at 4 steps."""

    def __init__(self, agents=2, seeded=True):
        self.agents, self.seeded = agents, seeded
        several = (lambda x: spaces.Tuple([x] * agents)) if agents > 1 else (lambda x: x)
        self.observation_space, self.action_space = several(SEEN), several(spaces.Discrete(3))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.time = self.np_random.integers(2, size=self.agents) * self.seeded, 0
        return self.observe()

    def step(self, actions):
        strides = np.ravel(actions)
        assert (strides >= self.at % 2).all(), "a barred action"
        self.at, self.time = self.at + strides, self.time + 1
        seen, info = self.observe()
        info |= {"effort": strides**2.0, "metrics": {"lead": float(self.at.max())}}
        return seen, float(strides.sum()), bool(self.at.max() >= 5), self.time == 4, info

    def observe(self):
        seen = tuple({"at": np.float32([x, self.time]), "odd": x % 2} for x in self.at)
        masks = np.array([[x % 2 == 0, True, True] for x in self.at])
        if self.agents == 1:
            return seen[0], {"action_mask": masks[0]}
        return seen, {"action_mask": masks}


def synced(num_envs, mode="NextStep", agents=2, seeded=True):
    return SyncVectorEnv([lambda: Race(agents, seeded)] * num_envs, autoreset_mode=mode)


class Native(VectorEnv):
    """It shows nothing of the copies within, as a simulator that is written for batches."""

    def __init__(self, num_envs, mode="NextStep", agents=2, claims=None):
        self.inner, self.num_envs = synced(num_envs, mode, agents, seeded=False), num_envs
        self.metadata = {"autoreset_mode": AutoresetMode(claims or mode)}
        self.single_observation_space = self.inner.single_observation_space
        self.single_action_space = self.inner.single_action_space
        self.reset, self.step = self.inner.reset, self.inner.step


def three():
    return Native(3)


class Slow(Race):
    """It notes which processes and files play it."""

    def __init__(self, notes, seconds=0.0):
        super().__init__()
        self.seconds = seconds
        with open(f"{notes}/{os.getpid()}", "w") as file:  # noqa: PTH123
            file.write(__file__)

    def step(self, actions):
        time.sleep(self.seconds)
        return super().step(actions)


class ByMethod(Race):
    def observe(self):
        seen, info = super().observe()
        self.masks = info["action_mask"]
        return seen, {}

    def action_masks(self):
        return self.masks


def synced_by_method(num_envs):
    return SyncVectorEnv([ByMethod] * num_envs)


def normalised(num_envs):
    return SyncVectorEnv([lambda: gymnasium.wrappers.NormalizeReward(Race())] * num_envs)


class Stacked(VectorEnv):
    """Each agent sees its copy's number and its own, in one array. Copy c plays c + 1 steps."""

    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
    single_observation_space = spaces.Tuple([spaces.Box(0, 9, (2,))] * 4)
    single_action_space = spaces.Tuple([spaces.Discrete(2)] * 4)

    def __init__(self, num_envs):
        self.num_envs, self.seen = num_envs, np.moveaxis(np.indices((num_envs, 4), "f"), 0, -1)

    def reset(self, seed=None, options=None):
        self.time = np.zeros(self.num_envs)
        return self.seen, {}

    def step(self, actions):
        self.time += 1
        over, ones = self.time > np.arange(self.num_envs), np.ones(self.num_envs)
        infos = {"effort": ones, "lengths": self.time[over], "final_obs": self.seen}
        self.time[over] = 0
        return self.seen, ones, over, over & False, infos | {"final_info": {"won": over}}
