"""The base classes of the adapters."""

from typing import Any

from gymnasium import spaces
from pettingzoo import ParallelEnv

ByAgent = dict[Any, Any]


class SpacesByAgent(ParallelEnv):
    """A subclass sets `possible_agents`, `observation_spaces` and `action_spaces`."""

    def observation_space(self, agent: Any) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: Any) -> spaces.Space:
        return self.action_spaces[agent]


class Adapter(SpacesByAgent):
    def __init__(self, env: Any) -> None:
        self.env, self.metadata = env, getattr(env, "metadata", {})
        self.agents: list[Any] = []

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def state(self) -> Any:
        return self.unwrapped.state()

    def render(self) -> Any:
        return self.env.render() if hasattr(self.env, "render") else None

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()
