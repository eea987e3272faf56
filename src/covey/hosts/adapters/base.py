"""The base classes of the adapters. They have a ParallelEnv's interface, and need no PettingZoo."""

from collections.abc import Mapping
from typing import Any

from covey.spaces.kinds import is_a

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
    shared_info: Mapping[str, Any] = {}  # the latest step's, where one is given for all agents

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


def is_one_agent(env: Any) -> bool:
    """Whether it says so, since its Tuple or Dict spaces would otherwise be read as several."""
    first = unwrapped(env).envs[0] if is_a(unwrapped(env), "SyncVectorEnv") else env
    return any(getattr(x, "n_agents", None) == 1 for x in (env, unwrapped(env), unwrapped(first)))


def are_agents(parts: int, is_one: bool) -> bool:
    """Whether so many parts that both spaces have are each an agent's."""
    return parts == 1 or (parts > 1 and not is_one)


def members(space: Any) -> Any:
    """The dict or the tuple that a space holds, and otherwise the space."""
    return getattr(space, "spaces", space)


def shared_keys(seen: Any, moves: Any) -> list[Any]:
    """The keys of the observation and action spaces if they match, since they then name agents."""
    seen, moves = members(seen), members(moves)
    keyed = isinstance(seen, Mapping) and isinstance(moves, Mapping) and set(seen) == set(moves)
    return list(seen) if keyed else []
