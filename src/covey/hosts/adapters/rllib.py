"""RLlib-style environments, whose spaces are attributes and whose observations say who acts."""

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces

from covey.errors import InputError
from covey.hosts.adapters.base import Adapter, ByAgent
from covey.hosts.episode import check_reset, check_step, endings

_AGENT_LISTS = ("possible_agents", "_agent_ids")


def looks_like_rllib(env: Any) -> bool:
    """Whether it has the attributes of RLlib's MultiAgentEnv. Ray needn't be installed."""
    inner = getattr(env, "unwrapped", env)
    seen, moves = (_spaces_of(env, name) for name in ("observation_space", "action_space"))
    if seen is None or moves is None:
        return False
    named = any(getattr(inner, name, None) for name in _AGENT_LISTS)
    derived = any(kind.__name__ == "MultiAgentEnv" for kind in type(inner).__mro__)
    if isinstance(seen, spaces.Tuple | list) and isinstance(moves, spaces.Tuple | list):
        return derived and isinstance(seen, spaces.Tuple)  # otherwise their entries are agents
    return named or derived or bool(_shared_keys(seen, moves))


def _shared_keys(seen: Any, moves: Any) -> list[Any]:
    """The keys of the observation and action spaces if they match, since they then name agents."""
    keyed = isinstance(seen, Mapping) and isinstance(moves, Mapping) and set(seen) == set(moves)
    return list(seen) if keyed else []


def _spaces_of(env: Any, name: str) -> Any:
    """The environment's spaces by agent, or else the one space that all agents share."""
    one = getattr(env, name, None)
    return getattr(env, f"{name}s", None) or (None if callable(one) else one)


class RLlibAgents(Adapter):
    """An agent acts when it is given an observation. Between those it waits, until it ends."""

    leaves_agents_out = True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        seen, moves = (_spaces_of(env, name) for name in ("observation_space", "action_space"))
        inner = self.unwrapped
        agent_lists = [getattr(inner, name, None) for name in _AGENT_LISTS]
        # `agents` may be only those who start, so the spaces' own keys come before it.
        agent_lists += [_shared_keys(seen, moves), getattr(inner, "agents", None)]
        if not (named := next(filter(None, agent_lists), None)):
            raise InputError("The environment must list all its agents in possible_agents.")
        self.possible_agents = sorted(named, key=str) if isinstance(named, set) else list(named)
        self.observation_spaces, self.action_spaces = map(self._by_agent, (seen, moves))

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        observations, infos = check_reset(self.env.reset(seed=seed))
        self.agents = list(observations)
        return observations, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        observations, rewards, terminated, truncated, infos = check_step(self.env.step(actions))
        here = list(dict.fromkeys([*self.agents, *observations]))
        ended = set().union(*endings(here, terminated, truncated))
        self.agents = [agent for agent in here if agent not in ended]
        return observations, rewards, terminated, truncated, infos

    def _by_agent(self, declared: Any) -> ByAgent:
        agents = self.possible_agents
        if isinstance(declared, Mapping) and set(agents) <= set(declared):
            return {agent: declared[agent] for agent in agents}
        if not isinstance(declared, spaces.Space):
            raise InputError(f"The environment's spaces must name each of its agents: {agents}.")
        return dict.fromkeys(agents, declared)
