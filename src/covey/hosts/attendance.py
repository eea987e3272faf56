"""Who acts, waits, is away or has ended, through one episode of a PettingZoo environment."""

from collections.abc import Mapping
from typing import Any

from pettingzoo import ParallelEnv

from covey.errors import InputError
from covey.spaces.agents import AgentCodec
from covey.types import TimeStep


class Attendance:
    """An agent in `env.agents` acts if it has an observation, and otherwise waits."""

    def __init__(self, env: ParallelEnv, observations: Mapping) -> None:
        self._env = env
        self._listed: set[Any] = set()
        self._ended: set[Any] = set()
        self.acting: list[Any] = []
        self.waiting: list[Any] = []
        self.update(observations, {}, {})
        if not env.agents:
            raise InputError("The environment has no agents after reset().")
        if not self.acting:
            raise InputError("After reset(), no agent in env.agents has an observation.")

    @property
    def alive(self) -> list[Any]:
        return self.acting + self.waiting

    def update(self, observations: Mapping, terminated: Mapping, truncated: Mapping) -> None:
        """Take in a step's result. Endings are read from it, as some keep ended agents listed."""
        listed = self._env.agents
        # Agents that were truncated: values bootstrap from their final observation.
        self.truncated = [
            a
            for a in self.alive
            if truncated.get(a) and not terminated.get(a) and a in observations
        ]
        self._ended -= {a for a in listed if a in observations or a not in self._listed}
        self._ended |= {a for flags in (terminated, truncated) for a in flags if flags[a]}
        self._listed = set(listed)
        alive = [a for a in listed if a not in self._ended]
        self.acting = [a for a in alive if a in observations]
        self.waiting = [a for a in alive if a not in observations]

    def write(
        self, codec: AgentCodec, step: TimeStep, copy: int, observations: Mapping, infos: Mapping
    ) -> None:
        """Fill in one copy's observations and flags."""
        for agent in self.acting + self.truncated:
            codec.write_observation(step, copy, agent, observations[agent], infos.get(agent) or {})
        known = self._listed | self._ended
        away = [agent for agent in self._env.possible_agents if agent not in known]
        codec.write_attendance(step, copy, self.acting, self.waiting, away)
