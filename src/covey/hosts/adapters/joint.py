"""Gymnasium's way to hold several agents: one joint observation, and one joint action."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covey.errors import InputError
from covey.hosts.adapters.base import Adapter, ByAgent, unwrapped
from covey.spaces.kinds import is_a
from covey.spaces.observations import MASK_KEYS

PER_AGENT_INFOS = (*MASK_KEYS, "position")


class Joint:
    """Splits joint observations and infos by agent, and joins the agents' actions.

    Two Tuples of one length hold several agents, as do two Dicts with the same keys, unless the
    environment says that it has `one_agent`.
    """

    def __init__(self, observations: Any, actions: Any, one_agent: bool) -> None:
        in_tuples = are_tuples(observations, actions) and len(observations) == len(actions)
        self._keys = range(len(actions)) if in_tuples else shared_keys(observations, actions)
        self.several = are_agents(len(self._keys), one_agent)
        self._in_dicts = self.several and not in_tuples
        numbered = [f"agent_{i}" for i in range(len(self._keys) if self.several else 1)]
        self.agents: list[Any] = list(self._keys) if self._in_dicts else numbered
        self.observation_spaces, self.action_spaces = self.split(observations), self.split(actions)

    def split(self, observation: Any) -> ByAgent:
        if not self.several:
            return {self.agents[0]: observation}
        if len(observation) != len(self.agents):
            raise InputError(
                f"The environment gave {len(observation)} observations, but its space has "
                f"{len(self.agents)} agents."
            )
        return {a: observation[key] for a, key in zip(self.agents, self._keys, strict=True)}

    def join(self, actions: ByAgent) -> Any:
        if self._in_dicts:
            return {agent: actions[agent] for agent in self.agents}
        joint = tuple(actions[agent] for agent in self.agents)
        return joint if self.several else joint[0]

    def by_agent(self, values: Any) -> ByAgent:
        """Key values by agent, from a dict by name or number, or a list with one for each."""
        if isinstance(values, Mapping):
            return {a: values[k] for i, a in enumerate(self.agents) for k in (a, i) if k in values}
        if (isinstance(values, Sequence) or np.ndim(values)) and len(values) == len(self.agents):
            return dict(zip(self.agents, values, strict=True))
        return {}

    def infos(self, info: Any, batched: bool = False) -> ByAgent:
        """Split an info by agent. If `batched`, its arrays are [copies, agents, ...]."""
        if isinstance(info, Sequence) and len(info) == len(self.agents):
            return self.by_agent(info)
        info = dict(info) if isinstance(info, Mapping) else {}
        if not self.several:
            return {self.agents[0]: info}
        infos = {agent: {"metrics": info.get("metrics")} for agent in self.agents}
        for agent, own in self.by_agent(info).items():
            infos[agent] |= own if isinstance(own, Mapping) else {}
        for key in PER_AGENT_INFOS:
            values = info.get(key)
            if batched and isinstance(values, np.ndarray) and values.ndim > 1:
                values = values.swapaxes(0, 1)
            if len(each := self.by_agent(values)) == len(infos):
                for agent, value in each.items():
                    infos[agent][key] = value
            elif values is not None and key in MASK_KEYS:
                raise InputError(f"info[{key!r}] must hold one mask for each agent.")
        return infos


class JointAdapter(Adapter):
    """An adapter whose agents and spaces are those of a `Joint`."""

    max_cycles: int | None

    def __init__(self, env: Any, joint: Joint) -> None:
        super().__init__(env)
        self.joint, self.possible_agents = joint, joint.agents
        self.observation_spaces, self.action_spaces = joint.observation_spaces, joint.action_spaces


def is_one_agent(env: Any) -> bool:
    """Whether an environment sets `n_agents = 1`, so that its spaces' parts are not agents."""
    first = unwrapped(env).envs[0] if is_a(unwrapped(env), "SyncVectorEnv") else env
    return any(getattr(x, "n_agents", None) == 1 for x in (env, unwrapped(env), unwrapped(first)))


def are_agents(parts: int, one_agent: bool) -> bool:
    """Whether each of the parts that the observation and action spaces share is an agent."""
    return parts == 1 or (parts > 1 and not one_agent)


def members(space: Any) -> Any:
    """The dict or the tuple that a space holds, and otherwise the space."""
    return getattr(space, "spaces", space)


def are_tuples(*spaces: Any) -> bool:
    return all(isinstance(members(space), tuple | list) for space in spaces)


def shared_keys(observations: Any, actions: Any) -> list[Any]:
    """The keys of the observation and action spaces if they match, since they then name agents."""
    observations, actions = members(observations), members(actions)
    are_dicts = isinstance(observations, Mapping) and isinstance(actions, Mapping)
    return list(observations) if are_dicts and set(observations) == set(actions) else []
