"""Gymnasium's way to hold several agents: one joint observation, and one joint action."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from covey.errors import InputError
from covey.hosts.adapters.base import ByAgent, are_agents, members, shared_keys
from covey.spaces.observations import MASK_KEYS

AGENTS_OWN = (*MASK_KEYS, "position")  # the infos that have a value for each agent


class Joint:
    """Two Tuples of one length hold several agents, and so do two Dicts with the same keys.

    An environment that says `is_one` has one all the same.
    """

    def __init__(self, seen: Any, moves: Any, is_one: bool) -> None:
        parts = members(seen), members(moves)
        in_tuples = all(isinstance(x, list | tuple) for x in parts) and len(seen) == len(moves)
        self._keys: Sequence[Any] = range(len(seen)) if in_tuples else shared_keys(seen, moves)
        self.several = are_agents(len(self._keys), is_one)
        self._in_dicts = self.several and not in_tuples
        numbered = [f"agent_{i}" for i in range(len(self._keys) if self.several else 1)]
        self.agents: list[Any] = list(self._keys) if self._in_dicts else numbered
        self.observation_spaces, self.action_spaces = self.split(seen), self.split(moves)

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
        if values is None:
            return {}
        if isinstance(values, Mapping):
            return {a: values[k] for i, a in enumerate(self.agents) for k in (a, i) if k in values}
        fits = isinstance(values, Sequence) or np.ndim(values)
        fits = fits and len(values) == len(self.agents)
        return dict(zip(self.agents, values, strict=True)) if fits else {}

    def infos(self, info: Any, batched: bool = False) -> ByAgent:
        """Each agent's part. If `batched`, an array has the copies first, and the agents next."""
        if isinstance(info, Sequence) and len(info) == len(self.agents):
            return self.by_agent(info)
        info = dict(info) if isinstance(info, Mapping) else {}
        if not self.several:
            return {self.agents[0]: info}
        infos = {agent: {"metrics": info.get("metrics")} for agent in self.agents}
        for agent, own in self.by_agent(info).items():
            infos[agent] |= own if isinstance(own, Mapping) else {}
        for key in AGENTS_OWN:
            values = info.get(key)
            if batched and isinstance(values, np.ndarray) and values.ndim > 1:
                values = values.swapaxes(0, 1)
            if len(each := self.by_agent(values)) == len(infos):
                for agent, value in each.items():
                    infos[agent][key] = value
            elif values is not None and key in MASK_KEYS:
                raise InputError(f"info[{key!r}] must hold one mask for each agent.")
        return infos
