"""Small PettingZoo environments, sound and faulty."""

import ctypes
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Base(ParallelEnv):
    metadata = {}
    possible_agents = ["agent_0", "agent_1"]
    seen = spaces.Box(0, 100, (1,))
    moves = spaces.Discrete(2)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves


class Counter(Base):
    """Observes the step's number and pays 1 a step. `fault` happens at step `at` of a copy's life.

    With `once`, a file there limits the fault to the first copy that gets that far.
    """

    def __init__(self, limit=4, fault="", at=1, once="", pids=""):
        self.limit, self.fault, self.at, self.once, self.pids = limit, fault, at, once, pids
        self.lived = 0

    def reset(self, seed=None, options=None):
        self.time, self.agents = 0, list(self.possible_agents)
        return self.observe(), {}

    def observe(self):
        return {agent: np.float32([self.time % 100]) for agent in self.possible_agents}

    def step(self, actions):
        self.time, self.lived = self.time + 1, self.lived + 1
        agents, over = self.agents, self.time == self.limit
        self.agents = [] if over else agents
        result = (
            self.observe(),
            dict.fromkeys(agents, 1.0),
            dict.fromkeys(agents, False),
            dict.fromkeys(agents, over),
            {
                agent: {"metrics": {"length": self.time, "jax": "jax" in sys.modules}}
                for agent in agents
            },
        )
        if self.fault and self.lived == self.at and self.first_to_fail():
            self.fail(*result[:2])
        return result

    def first_to_fail(self):
        try:
            return not self.once or Path(self.once).touch(exist_ok=False) is None
        except FileExistsError:
            return False

    def fail(self, observations, rewards):
        if self.pids:
            child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            Path(self.pids, str(child.pid)).touch()
        match self.fault:
            case "raise":
                raise ZeroDivisionError("the user's own mistake")
            case "die":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                ctypes.PyDLL(None).sleep(600)  # holds the interpreter's lock, as stuck C code does
            case "print":
                print("chatter")
            case "not_a_number":
                observations["agent_1"][0] = np.nan
            case "outside":
                observations["agent_1"][0] = -5
            case "missing":
                del observations["agent_1"]
            case "shape":
                observations["agent_1"] = np.zeros(3, np.float32)
            case "huge":
                rewards["agent_0"] = 1e6
            case "unseeded":
                rewards["agent_0"] = np.random.default_rng().random()


class Trio(Counter):
    possible_agents = ["agent_0", "agent_1", "agent_2"]
    moves = spaces.Discrete(3)


class Swelling(Counter):
    def state(self):
        return np.zeros(1 + self.time)


class Rivals(Counter):
    def step(self, actions):
        observations, _, *rest = super().step(actions)
        gain = 1.0 if actions["agent_0"] == actions["agent_1"] else -1.0
        return observations, {"agent_0": gain, "agent_1": -gain}, *rest


class Vandal(Counter):
    """Pays the action that it was given, and then overwrites it."""

    moves = spaces.Box(-1, 1, (1,))

    def step(self, actions):
        observations, _, *rest = super().step(actions)
        rewards = {agent: float(action[0]) for agent, action in actions.items()}
        for action in actions.values():
            action[:] = 9
        return observations, rewards, *rest


class Lottery(Counter):
    def reset(self, seed=None, options=None):
        super().reset()
        drawn = np.float32([np.random.default_rng(seed).random(), np.random.random()])
        return {"agent_0": drawn[:1], "agent_1": drawn[1:]}, {}


class Picture(Counter):
    """A picture that brightens, between two vectors."""

    seen = spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 255, (8, 8, 3), np.uint8), Counter.seen])

    def observe(self):
        pixels = (np.arange(192).reshape(8, 8, 3) + self.time).astype(np.uint8)
        return {agent: (1, pixels, np.float32([self.time])) for agent in self.possible_agents}


class SteeredPicture(Picture):
    moves = spaces.Box(-1, 1, (2,))


class Unbounded(Counter):
    moves = spaces.Box(-np.inf, np.inf, (1,))


class Dozen(ParallelEnv):
    """12 agents that die early and join late, with masks, Dict observations and mixed actions.

    Each step pays an agent 1 for the button that its cue names (or the next, when that is masked),
    less the square of its lever's miss. Agent i lives 1 + i % 4 steps, so that is its best return.
    Agent 11 joins late, and agent 10 has more buttons than the rest of its role.
    """

    metadata = {}
    possible_agents = [f"agent_{i}" for i in range(12)]
    best_returns = {f"agent_{i}": 1 + i % 4 for i in range(12)}

    def __init__(self, masks_in_infos=False):
        self.masks_in_infos = masks_in_infos
        self.spaces = {}
        for agent in self.possible_agents:
            buttons = self.buttons(agent)
            seen = {
                "cue": spaces.Discrete(3, start=5),
                "extra": spaces.Tuple([spaces.MultiBinary(2), spaces.Box(0, 9, (1,), np.int64)]),
            }
            if not masks_in_infos:
                seen["action_mask"] = spaces.MultiBinary(buttons)
            moves = {"lever": spaces.Box(2, 4, (1,)), "button": spaces.Discrete(buttons, start=-1)}
            self.spaces[agent] = spaces.Dict(seen), spaces.Dict(moves)

    def buttons(self, agent):
        return 4 if agent == "agent_10" else 3

    def observation_space(self, agent):
        return self.spaces[agent][0]

    def action_space(self, agent):
        return self.spaces[agent][1]

    def reset(self, seed=None, options=None):
        self.random, self.time = np.random.default_rng(seed), 0
        self.left, self.agents = dict(self.best_returns), self.possible_agents[:11]
        return self.deal()

    def deal(self):
        self.dealt, observations, infos = {}, {}, {}
        for agent in sorted(self.agents):  # agent_10 comes before agent_2
            cue, barred = int(self.random.integers(3)), bool(self.random.random() < 0.3)
            mask = np.ones(self.buttons(agent), np.int8)
            mask[cue] = not barred
            self.dealt[agent] = cue, (cue + barred) % 3, mask
            observations[agent] = {"extra": (np.int8([barred, 0]), np.int64([3])), "cue": cue + 5}
            infos[agent] = {}
            (infos if self.masks_in_infos else observations)[agent]["action_mask"] = mask
        return observations, infos

    def step(self, actions):
        assert set(actions) == set(self.agents)
        rewards = {}
        for agent, action in actions.items():
            cue, button, mask = self.dealt[agent]
            assert self.action_space(agent).contains(action)
            assert mask[action["button"] + 1]
            miss = float(action["lever"][0]) - (2.5 + cue / 2)
            rewards[agent] = (action["button"] + 1 == button) - miss**2
            self.left[agent] -= 1
        self.time += 1
        dead = {agent: not self.left[agent] for agent in actions}
        self.agents = [a for a in self.agents if not dead[a]] + ["agent_11"] * (self.time == 2)
        observations, infos = self.deal()
        return observations, rewards, dead, dict.fromkeys(actions, False), infos


class Nim(AECEnv):
    """Two players take 1 or 2 stones in turn, and whoever takes the last wins.

    The way to win is to leave a multiple of 3. The loser's -1 comes after its last move.
    """

    metadata = {"render_modes": ["rgb_array"]}
    possible_agents = ["player_0", "player_1"]

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def observation_space(self, agent):
        return spaces.Dict({"stones": spaces.Discrete(9), "action_mask": spaces.MultiBinary(2)})

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, random = list(self.possible_agents), np.random.default_rng(seed)
        self.stones, self.agent_selection = (
            int(random.integers(2, 9)),
            self.agents[random.integers(2)],
        )
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "ab")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "ab")
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        return {"stones": self.stones, "action_mask": np.int8([1, self.stones > 1])}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        self.stones -= action + 1
        assert self.stones >= 0
        self.agent_selection = self.agents[1 - self.agents.index(mover)]
        if not self.stones:
            self.rewards = {mover: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()

    def render(self):
        return np.full((8, 8, 3), 30 * self.stones, np.uint8)

    def close(self):
        pass


class Gate(Base):
    """The scout acts once and terminates. Action 1 costs it 0.1, and opens a gate.

    Three steps later, both agents are paid 1 if the gate is open.
    """

    possible_agents = ["scout", "carrier"]

    def reset(self, seed=None, options=None):
        self.time, self.open, self.agents = 0, False, list(self.possible_agents)
        return self.observe(), {}

    def observe(self):
        return {agent: np.float32([self.time + 4 * self.open]) for agent in self.agents}

    def step(self, actions):
        self.time, self.open = self.time + 1, self.open or actions.get("scout") == 1
        rewards = dict.fromkeys(self.possible_agents, float(self.open and self.time == 4))
        rewards["scout"] -= 0.1 * actions.get("scout", 0)
        ended = {agent: agent == "scout" or self.time == 4 for agent in self.agents}
        self.agents = [agent for agent in self.agents if not ended[agent]]
        return self.observe(), rewards, ended, {}, {}


def not_an_environment():
    return 42


class Orchard(Base):
    """Each agent sees its taste and some fruit, and is paid 1 for picking the one that is nearest
    to its taste. Choice 0 picks nothing."""

    def __init__(self, fruit=3, agents=2, **declared):
        self.possible_agents = [f"agent_{i}" for i in range(agents)]
        self.seen, self.moves = spaces.Box(-2, 2, (1 + fruit,)), spaces.Discrete(1 + fruit)
        entities = {"name": "fruit", "start": 1, "count": fruit, "size": 1, "first_action": 1}
        self.metadata = {"entities": [entities | declared]}

    def reset(self, seed=None, options=None):
        self.agents, random = list(self.possible_agents), np.random.default_rng(seed)
        self.sights = {a: random.uniform(1, 2, self.seen.shape).astype("f") for a in self.agents}
        for sight in self.sights.values():
            sight[0] = random.choice([1, 2])
        return self.sights, {}

    def step(self, actions):
        wanted = {a: 1 + abs(x[1:] - x[0]).argmin() for a, x in self.sights.items()}
        rewards = {agent: float(actions[agent] == wanted[agent]) for agent in self.agents}
        ended, self.agents = dict.fromkeys(self.agents, True), []
        return self.sights, rewards, ended, dict.fromkeys(ended, False), {}


class Market(Orchard):
    """Its fruit is of two kinds."""

    def __init__(self, apples=2, pears=4, gap=0):
        super().__init__(apples + pears, count=apples)
        more = {"name": "pears", "start": 1 + apples, "count": pears, "size": 1}
        self.metadata["entities"].append(more | {"first_action": 1 + apples + gap})


class Wandering(Counter):
    """Its reward drifts at every step, and `prize` is added at the last."""

    def __init__(self, limit=20, prize=0.0):
        super().__init__(limit)
        self.prize = prize

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        reward = np.sin(self.time) + self.prize * (self.time == self.limit)
        return observations, dict.fromkeys(rewards, reward), *rest
