"""Environments as other people write them: to other interfaces, and with other habits."""

import time

import gymnasium
import numpy as np
from gymnasium import spaces
from python_envs import Base, Counter


class Pair(gymnasium.Env):
    """Each agent is paid its action. With `each`, agent 0 terminates a step before the end."""

    observation_space = spaces.Tuple([spaces.Box(0, 9, (1,)), spaces.Box(0, 9, (1,))])
    action_space = spaces.Tuple([spaces.Discrete(3), spaces.Discrete(3)])

    def __init__(self, rewards="list", each=False):
        self.rewards, self.each = rewards, each

    def reset(self, seed=None, options=None):
        self.time = 0
        return self.observe()

    def observe(self):
        masks = np.array([[1, 1, 0], [0, 1, 1]])
        return (np.float32([self.time]), np.float32([self.time + 5])), {"action_mask": masks}

    def step(self, actions):
        self.time += 1
        seen, info = self.observe()
        reward = {"list": list(actions), "one": sum(actions), "three": [0, 0, 0]}[self.rewards]
        terminated = [True, False] if self.each else False
        return seen, reward, terminated, self.time == 2, info


if "covey-tests/Pair-v0" not in gymnasium.registry:
    gymnasium.register("covey-tests/Pair-v0", Pair)


class Relay:
    """RLlib's shape. The runners take turns, and the last step pays both."""

    def __init__(self, config=None):
        self.legs = (config or {}).get("legs", 3)
        self.observation_space = dict.fromkeys(["left", "right"], spaces.Box(0, 9, (1,)))
        self.action_space = dict.fromkeys(["left", "right"], spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return {"left": np.float32([0])}, {}

    def step(self, actions):
        assert list(actions) == [["left", "right"][self.time % 2]]
        self.time += 1
        over = self.time == self.legs
        seen = {} if over else {["left", "right"][self.time % 2]: np.float32([self.time])}
        return seen, {"left": 1.0, "right": 2.0} if over else {}, {"__all__": over}, {}, {}


class Ported(Counter):
    """Only `__all__` tells of its end."""

    def step(self, actions):
        observations, rewards, _, truncated, infos = super().step(actions)
        self.agents = list(self.possible_agents)
        return observations, rewards, {}, {"__all__": truncated["agent_0"]}, infos


class Phoenix(Counter):
    """Agent 1 terminates at the second step, and is back in that same step."""

    def step(self, actions):
        observations, _, terminated, truncated, infos = super().step(actions)
        rewards = {agent: float(actions[agent]) for agent in self.possible_agents}
        return observations, rewards, terminated | {"agent_1": self.time == 2}, truncated, infos


class Borrower(Counter):
    """It has its own meanings for words that covey looks for."""

    state = "idle"

    def reset(self, seed=None, options=None):
        observations, _ = super().reset()
        return observations, {agent: {"position": "long"} for agent in self.agents}


class Placed(Counter):
    def reset(self, seed=None, options=None):
        observations, _ = super().reset()
        infos = {agent: {"position": [i, 7]} for i, agent in enumerate(self.agents)}
        return observations | {"common": None}, infos | {"common": {}}


class Vast(Counter):
    def __init__(self, size=0):
        super().__init__()
        self.size = size

    def state(self):
        assert self.size, "state() was called"
        return np.zeros(self.size, np.float32)


class Cars(Counter):
    possible_agents = ["car0", "bus", "car1"]


class OneSimulator(Counter):
    """All copies in a process share their clock. If `guarded`, only one can be open."""

    clock, is_open = [0], [False]
    time = property(lambda self: self.clock[0], lambda self, now: self.clock.__setitem__(0, now))

    def __init__(self, guarded=False):
        super().__init__()
        if guarded and self.is_open[0]:
            raise RuntimeError("already connected")
        self.is_open[0] = True

    def close(self):
        self.is_open[0] = False


class OneClock(OneSimulator):
    """Only the end of an episode shows it."""

    def __init__(self):
        super().__init__()
        self.limit = 50

    def observe(self):
        return {agent: np.float32([0]) for agent in self.possible_agents}


class GlobalDice(Counter):
    def observe(self):
        return {agent: np.float32([np.random.random()]) for agent in self.possible_agents}


class Mistaken(Counter):
    def __init__(self, mistake):
        super().__init__()
        self.mistake = mistake

    def step(self, actions):
        observations, rewards, terminated, truncated, infos = super().step(actions)
        if self.mistake == "dones":
            return observations, rewards, truncated, infos
        if self.mistake == "indices":
            infos = {agent: {"action_mask": [1]} for agent in infos}
        wrong = {"team": 1.0, "vector": dict.fromkeys(rewards, np.ones(2))}
        wrong["nothing"] = dict.fromkeys(rewards, 0)
        return observations, wrong.get(self.mistake, rewards), terminated, truncated, infos


class Sluggish(Counter):
    def step(self, actions):
        time.sleep(0.002)
        return super().step(actions)


class Chatty(Counter):
    def step(self, actions):
        print("a step", flush=True)
        return super().step(actions)


class Tokyo(Counter):
    possible_agents = ["東京_0", "東京_1"]

    def step(self, actions):
        *rest, _ = super().step(actions)
        return *rest, {agent: {"metrics": {"\x1b[2Jwiped": 1}} for agent in actions}


class LateVector(Counter):
    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        return observations, dict.fromkeys(rewards, np.zeros(1 + self.time // 40)), *rest


class Screen(Counter):
    """Its picture changes only if it has a render mode."""

    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, render_mode=None, side=16):
        super().__init__()
        self.render_mode, self.seen = render_mode, spaces.Box(0, 255, (side, side, 3), np.uint8)

    def observe(self):
        shade = self.time if self.render_mode else 0
        return dict.fromkeys(self.possible_agents, np.full(self.seen.shape, shade, np.uint8))


def screen_without_arguments():
    return Screen()


class Units(Base):
    """Each agent earns a millionth for naming a bit. One sees it as 1e-9, and one on a clock."""

    possible_agents = ["faint", "clock"]
    seen = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    @staticmethod
    def show(bit):
        return {"faint": np.array([1e-9 * bit]), "clock": np.array([1.7e9 + bit])}

    def reset(self, seed=None, options=None):
        self.agents, self.bit = list(self.possible_agents), np.random.default_rng(seed).integers(2)
        return self.show(self.bit), {}

    def step(self, actions):
        self.agents = []
        rewards = {agent: 1e-6 * (action == self.bit) for agent, action in actions.items()}
        return {}, rewards, dict.fromkeys(actions, True), {}, {}
