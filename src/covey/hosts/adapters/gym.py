"""Gymnasium's environments: one agent, or several in Tuple spaces."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from covey.errors import InputError
from covey.hosts.adapters.base import Adapter, ByAgent
from covey.hosts.episode import check_reset, check_step
from covey.spaces.observations import MASK_KEYS
from covey.system.importing import call_factory, find_factory, import_place, split_target


def make_gymnasium(target: str, /, **arguments: Any) -> Any:
    """Make an environment from ID, or from an ID or a factory's name after MODULE: or FILE.py:."""
    place, name = split_target(target)
    if not name:
        place, name = (place, "make_env") if place.endswith(".py") else ("", place)
    if place:
        module = import_place(place)
        if name not in gymnasium.registry and (hasattr(module, name) or name.isidentifier()):
            return call_factory(find_factory(target, name), arguments)
    try:
        # Gymnasium's checker is for one agent, and warns of a list of rewards.
        return gymnasium.make(name, **{"disable_env_checker": True} | arguments)
    except gymnasium.error.UnregisteredEnv as error:
        cure = "" if place else " If a package registers it, write gymnasium:PACKAGE:ID."
        raise InputError(f"{error}{cure}") from None


class GymAgents(Adapter):
    """Has several agents if both spaces are Tuples or lists of one length, and otherwise one."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        seen, moves = env.observation_space, env.action_space
        tuples = all(isinstance(each, spaces.Tuple | list | tuple) for each in (seen, moves))
        self._several = tuples and len(seen) == len(moves)
        if not self._several:
            seen, moves = [seen], [moves]
        self.possible_agents = [f"agent_{i}" for i in range(len(seen))]
        self.observation_spaces, self.action_spaces = self._named(seen), self._named(moves)
        self._actions: ByAgent = {}
        self.max_cycles = getattr(getattr(env, "spec", None), "max_episode_steps", None)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        observation, info = check_reset(self.env.reset(seed=seed))
        self.agents = list(self.possible_agents)
        return self._observations(observation), self._infos(info)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        # The environment needs every agent's action, so an agent that has ended repeats its last.
        self._actions |= actions
        joint = tuple(self._actions[agent] for agent in self.possible_agents)
        observation, *rest, info = check_step(self.env.step(joint if self._several else joint[0]))
        rewards, terminated, truncated = map(self._broadcast, rest, ("reward", "flag", "flag"))
        self.agents = [a for a in self.agents if not (terminated[a] or truncated[a])]
        return self._observations(observation), rewards, terminated, truncated, self._infos(info)

    def _named(self, values: Any) -> ByAgent:
        return dict(zip(self.possible_agents, values, strict=True))

    def _observations(self, observation: Any) -> ByAgent:
        if self._several and len(observation) != len(self.possible_agents):
            raise InputError(
                f"The environment gave {len(observation)} observations, but its space has "
                f"{len(self.possible_agents)} agents."
            )
        return self._named(observation if self._several else [observation])

    def _broadcast(self, value: Any, what: str) -> ByAgent:
        """Give each agent its own entry of `value`, or all of them its single value."""
        values, agents = np.ravel(value), len(self.possible_agents)
        if values.size not in (1, agents) or values.dtype == object:
            raise InputError(
                f"step() gave the {what} {value!r}, which is neither one value nor one for each of "
                f"its {agents} agents. Several agents need two Tuple spaces of one length."
            )
        return self._named(np.broadcast_to(values, agents).tolist())

    def _by_agent(self, values: Any) -> ByAgent:
        """Key values by agent, from a dict by name or number, or a list with one for each."""
        agents = self.possible_agents
        if isinstance(values, Mapping):
            return {a: values[k] for i, a in enumerate(agents) for k in (a, i) if k in values}
        fits = hasattr(values, "__len__") and len(values) == len(agents)
        return self._named(values) if fits else {}

    def _infos(self, info: Any) -> ByAgent:
        if isinstance(info, Sequence) and len(info) == len(self.possible_agents):
            return self._named(info)
        info = dict(info) if isinstance(info, Mapping) else {}
        if hasattr(self.env, "has_wrapper_attr") and self.env.has_wrapper_attr("action_masks"):
            masks = self.env.get_wrapper_attr("action_masks")  # as Stable-Baselines3 asks
            info.setdefault("action_mask", masks() if callable(masks) else masks)
        if not self._several:
            return self._named([info])
        infos = {agent: {"metrics": info.get("metrics")} for agent in self.possible_agents}
        for agent, own in self._by_agent(info).items():
            infos[agent] |= own if isinstance(own, Mapping) else {}
        for key in (*MASK_KEYS, "position"):
            if len(each := self._by_agent(values := info.get(key))) == len(infos):
                for agent, value in each.items():
                    infos[agent][key] = value
            elif values is not None and key in MASK_KEYS:
                raise InputError(f"info[{key!r}] must hold one mask for each agent.")
        return infos
