"""Plays one episode of a PettingZoo environment, checking its results and tracking its agents."""

from collections.abc import Callable, Collection, Mapping
from inspect import signature
from typing import Any

import numpy as np

from covey.errors import InputError, brief
from covey.hosts.adapters.base import ParallelEnv
from covey.hosts.infos import read_info
from covey.spaces.agents import AgentCodec
from covey.types import Actions, TimeStep

EVERYONE = "__all__"  # RLlib's key for the end of the whole episode


def start(env: ParallelEnv, seed: int) -> tuple[Mapping, Mapping]:
    """Reset the environment, and return its first observations and infos."""
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "seed" in signature(env.reset).parameters and "'seed'" not in str(error):
            raise
        raise InputError(
            "reset() must take a seed: def reset(self, seed=None, options=None)."
        ) from None
    observations, infos = check_reset(result)
    if not isinstance(observations, Mapping):
        raise InputError("reset() must return its observations as a dict by agent.")
    if not hasattr(env, "agents"):
        raise InputError("The environment must list the agents that are in play in env.agents.")
    return observations, infos or {}


def check_reset(result: Any) -> tuple:
    if not (
        isinstance(result, tuple)
        and len(result) == 2
        and isinstance(result[1] or {}, Mapping | list)
    ):
        raise InputError("reset() must return (observations, infos). The infos may be {}.")
    return result


def check_step(result: Any) -> tuple:
    if not isinstance(result, tuple | list) or len(result) != 5:
        raise InputError(
            "step() must return five things: observations, rewards, terminations, truncations and "
            "infos. If it has one `dones`, split that: a time limit truncates, the rest terminates."
        )
    return tuple(result)


def endings(agents: Collection[Any], terminated: Any, truncated: Any) -> tuple[set, set]:
    """The sets of terminated and of truncated agents. An agent's own flag overrides `__all__`."""
    if not (isinstance(terminated, Mapping) and isinstance(truncated, Mapping)):
        raise InputError("step() must return its terminations and truncations as dicts by agent.")
    over, cut = ({a for a in flags if flags[a]} for flags in (terminated, truncated))
    if EVERYONE in cut:
        cut |= set(agents)
    elif EVERYONE in over:
        over |= set(agents) - cut
    return over - {EVERYONE}, cut - over - {EVERYONE}


class Episode:
    """One episode. An agent in `env.agents` acts if it has an observation, and otherwise waits.

    Some environments go on listing an agent that has ended. Others bring it back in the same step,
    which shows only when they ask for its action. That request sets `respawns`.
    """

    def __init__(self, env: ParallelEnv, codec: AgentCodec, seed: int, respawns: bool) -> None:
        self.env, self.codec, self.respawns = env, codec, respawns
        self.observations, self.infos = start(env, seed)
        self.rewards: dict[Any, float] = {}
        self.ruled: dict[Any, Any] = {}  # the next actions of the agents that rules play
        self.acting: list[Any] = []
        self.waiting: list[Any] = []
        self._with_infos: list[Any] = []  # the agents whose infos are of the latest step
        self._listed: set[Any] = set()
        self._ended: set[Any] = set()
        self._update_agents({}, {})
        if not env.agents:
            raise InputError("The environment has no agents after reset().")
        if not self.acting:
            raise InputError("After reset(), no agent in env.agents has an observation.")

    @property
    def alive(self) -> list[Any]:
        return self.acting + self.waiting

    def step(self, actions: Actions, copy: int) -> None:
        chosen = self.codec.read_actions(actions, copy, self.acting) | self.ruled
        if self._listed & self._ended:
            chosen = _ActionsWithFallback(chosen, self._action_on_respawning)
        self.observations, rewards, terminated, truncated, infos = check_step(self.env.step(chosen))
        if not isinstance(rewards, Mapping):
            raise InputError(
                f"step() must return its rewards as a dict by agent, not {brief(rewards)}. "
                "To give all agents one reward, return dict.fromkeys(agents, reward)."
            )
        self.rewards = {a: _number(a, reward) for a, reward in rewards.items() if a != EVERYONE}
        self.infos = infos or {}
        before = self.alive
        self._update_agents(terminated, truncated)
        self._with_infos = [a for a in dict.fromkeys(before + self.acting) if a not in self.waiting]

    def numbers(self, name: str) -> dict[Any, np.ndarray]:
        """The latest step's info `name`, by agent. An agent that waits gets it on its next turn."""
        shared = getattr(self.env, "shared_info", None) or self.infos
        found = read_info(name, self.env.possible_agents, self.infos, shared)
        return {agent: found[agent] for agent in self._with_infos if agent in found}

    def write(self, step: TimeStep, copy: int) -> None:
        """Fill in one copy's observations, rewards and flags."""
        codec = self.codec
        for agent in self.acting + self.final:
            info = self.infos.get(agent) or {}
            codec.write_observation(step, copy, agent, self.observations[agent], info)
        for agent, reward in self.rewards.items():
            step.reward[copy, codec.place(agent).column] = reward
        for name, numbers in (step.infos or {}).items():
            for agent, number in self.numbers(name).items():
                numbers[copy, codec.place(agent).column] = number
        known = self._listed | self._ended
        away = [agent for agent in self.env.possible_agents if agent not in known]
        codec.write_attendance(step, copy, self.acting, self.waiting, away)

    def _update_agents(self, terminated: Mapping, truncated: Mapping) -> None:
        listed, seen = self.env.agents, self.observations
        self.terminated, self.truncated = endings([*self.alive, *listed], terminated, truncated)
        flagged = self.terminated | self.truncated
        if self.respawns and not flagged.issuperset(listed):
            flagged -= {a for a in listed if a in seen}
        # Agents that were truncated: values bootstrap from their final observation.
        self.final = [a for a in self.alive if a in flagged and a in self.truncated and a in seen]
        self._ended -= {a for a in listed if a in seen or a not in self._listed}
        self._ended |= flagged
        self._listed = set(listed)
        alive = [a for a in listed if a not in self._ended]
        self.acting = [a for a in alive if a in seen]
        self.waiting = [a for a in alive if a not in seen]

    def _action_on_respawning(self, agent: Any) -> Any:
        """Note that an ended agent is back. No policy has chosen for it, so give a blank action."""
        if agent not in self._listed & self._ended:
            raise KeyError(agent)
        self.respawns = True
        return self.codec.read_actions(self.codec.blank_actions(1), 0, [agent])[agent]


class _ActionsWithFallback(dict):
    def __init__(self, items: Mapping, fallback: Callable[[Any], Any]) -> None:
        super().__init__(items)
        self._fallback = fallback

    def __missing__(self, key: Any) -> Any:
        return self._fallback(key)


def _number(agent: Any, reward: Any) -> float:
    try:
        return float(reward if isinstance(reward, float) else np.asarray(reward).item())
    except (ValueError, TypeError):
        raise InputError(
            f"The reward of {agent} isn't one number: {brief(reward)}. "
            "If it has several objectives, weigh them into one."
        ) from None
