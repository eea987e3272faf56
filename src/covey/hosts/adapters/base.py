"""The base classes of the adapters. They have a ParallelEnv's interface, and need no PettingZoo."""

from collections.abc import Mapping
from typing import Any

ByAgent = dict[Any, Any]
ParallelEnv = Any  # PettingZoo's, or anything with its interface


class SpacesByAgent:
    possible_agents: list[Any]
    observation_spaces: ByAgent
    action_spaces: ByAgent

    def observation_space(self, agent: Any) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: Any) -> Any:
        return self.action_spaces[agent]


class Adapter(SpacesByAgent):
    """Wraps another kind of environment. Its `state`, `render` and `close` are passed on."""

    shared_info: Mapping[str, Any] = {}  # the latest step's info, if all agents share one

    def __init__(self, env: Any) -> None:
        self.env, self.metadata = env, getattr(env, "metadata", None) or {}
        self.agents: list[Any] = []

    @property
    def unwrapped(self) -> Any:
        return unwrapped(self.env)

    def state(self) -> Any:
        return self.unwrapped.state()

    def render(self) -> Any:
        return self.env.render() if hasattr(self.env, "render") else None

    def close(self) -> None:
        close(self.env)


def unwrapped(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def close(env: Any) -> None:
    if hasattr(env, "close"):
        env.close()
