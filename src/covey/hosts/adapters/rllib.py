"""RLlib-style environments, whose spaces are attributes and whose observations say who acts."""

from collections.abc import Mapping
from typing import Any

from covey.errors import InputError, brief
from covey.hosts.adapters.base import Adapter, ByAgent, unwrapped
from covey.hosts.adapters.joint import are_agents, are_tuples, is_one_agent, members, shared_keys
from covey.hosts.episode import EVERYONE, check_reset, check_step, endings
from covey.spaces.kinds import is_a

_AGENT_LISTS = ("possible_agents", "_agent_ids")


def looks_like_rllib(env: Any) -> bool:
    """Whether `env` has the attributes of RLlib's MultiAgentEnv. Ray needn't be installed."""
    inner = unwrapped(env)
    observations, actions = _spaces_of(env, "observation"), _spaces_of(env, "action")
    if observations is None or actions is None:
        return hasattr(inner, "get_action_space")
    derived = is_a(inner, "MultiAgentEnv")
    if are_tuples(observations, actions):
        return derived and is_a(observations, "Tuple")  # otherwise their entries are agents
    if derived or any(getattr(inner, name, None) for name in _AGENT_LISTS):
        return True
    return are_agents(len(shared_keys(observations, actions)), is_one_agent(env))


def _spaces_of(env: Any, kind: str) -> Any:
    """The environment's spaces by agent, or else the one space that all agents share."""
    shared = getattr(env, f"{kind}_space", None)
    return getattr(env, f"{kind}_spaces", None) or (None if callable(shared) else shared)


class RLlibAgents(Adapter):
    """An agent acts when it is given an observation. Between those it waits, until it ends."""

    leaves_agents_out = True  # so the inspection doesn't warn of missing observations and rewards

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        observations, actions = _spaces_of(env, "observation"), _spaces_of(env, "action")
        inner = self.unwrapped
        agent_lists = [getattr(inner, name, None) for name in _AGENT_LISTS]
        # `agents` may be only those who start, so the spaces' own keys come before it.
        agent_lists += [shared_keys(observations, actions), getattr(inner, "agents", None)]
        if not (named := next(filter(None, agent_lists), None)):
            raise InputError("The environment must list all its agents in possible_agents.")
        self.possible_agents = sorted(named, key=str) if isinstance(named, set) else list(named)
        self.observation_spaces = self._by_agent(observations, "observation")
        self.action_spaces = self._by_agent(actions, "action")

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        observations, infos = check_reset(self.env.reset(seed=seed))
        self.agents = list(observations)
        return observations, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        observations, rewards, terminated, truncated, infos = check_step(self.env.step(actions))
        self.shared_info = (infos or {}).get("__common__") or infos or {}
        if not isinstance(rewards, Mapping):
            raise InputError(
                f"step() must return its rewards as a dict by agent, not {brief(rewards)}. If the "
                "keys of its spaces are one agent's parts, give it the attribute n_agents = 1."
            )
        rewards = {agent: x for agent, x in rewards.items() if x is not None}
        # Some give one flag for the whole episode.
        terminated, truncated = (
            dict(x) if isinstance(x, Mapping) else {EVERYONE: x} for x in (terminated, truncated)
        )
        here = list(dict.fromkeys([*self.agents, *observations]))
        ended = set().union(*endings(here, terminated, truncated))
        self.agents = [agent for agent in here if agent not in ended]
        return observations, rewards, terminated, truncated, infos

    def _by_agent(self, declared: Any, kind: str) -> ByAgent:
        agents, method = self.possible_agents, f"get_{kind}_space"
        # RLlib's own method only looks in the attributes, but a subclass may know better.
        own = getattr(getattr(type(self.unwrapped), method, None), "__module__", "ray.rllib.env")
        if not own.startswith("ray.rllib.env"):
            return {agent: getattr(self.unwrapped, method)(agent) for agent in agents}
        if isinstance(members(declared), Mapping) and set(agents) <= set(members(declared)):
            return {agent: declared[agent] for agent in agents}
        if not is_a(declared, "Space"):
            raise InputError(f"The environment's spaces must name each of its agents: {agents}.")
        return dict.fromkeys(agents, declared)
