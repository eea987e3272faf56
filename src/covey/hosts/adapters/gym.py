"""Gymnasium's environments: one agent, or several in Tuple spaces."""

import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from covey.errors import InputError
from covey.hosts.adapters.base import ByAgent
from covey.hosts.adapters.joint import Joint, JointAdapter, is_one_agent
from covey.hosts.episode import check_reset, check_step
from covey.system.importing import call_factory, find_factory, import_place, split_target


def make_gymnasium(target: Any, /, *, _copies: int = 1, **arguments: Any) -> Any:
    """Make an environment from ID, or from an ID or a factory's name after MODULE: or FILE.py:.

    `target` may also be what Gymnasium's registry holds for an ID. `_copies` is the size of a
    batch. It isn't named `num_envs`, which may be one of the user's `arguments`.
    """
    place, name = split_target(target) if isinstance(target, str) else ("", target)
    if not name:
        place, name = (place, "make_env") if place.endswith(".py") else ("", place)
    module = import_place(place) if place else None
    if module and not _is_registered(name) and (hasattr(module, name) or name.isidentifier()):
        return call_factory(find_factory(target, name), arguments, num_envs=_copies)
    gymnasium = import_module("gymnasium")
    entry = gymnasium.registry.get(name) if isinstance(name, str) else name
    if entry and not entry.entry_point:  # it comes only as a batch
        return gymnasium.make_vec(name, **{"num_envs": _copies} | arguments)
    try:
        # Gymnasium's checker is for one agent, and warns of a list of rewards.
        return gymnasium.make(name, **{"disable_env_checker": True} | arguments)
    except gymnasium.error.UnregisteredEnv as error:
        cure = "" if place else " If a package registers it, write gymnasium:PACKAGE:ID."
        raise InputError(f"{error}{cure}") from None


def _is_registered(name: str) -> bool:
    return name in getattr(sys.modules.get("gymnasium"), "registry", ())


class GymAgents(JointAdapter):
    def __init__(self, env: Any) -> None:
        super().__init__(env, Joint(env.observation_space, env.action_space, is_one_agent(env)))
        self._actions: ByAgent = {}
        self.max_cycles = getattr(getattr(env, "spec", None), "max_episode_steps", None)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        observation, info = check_reset(self.env.reset(seed=seed))
        self.agents = list(self.possible_agents)
        return self.joint.split(observation), self._infos(info)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        # The environment needs every agent's action, so an agent that has ended repeats its last.
        self._actions |= actions
        observation, *rest, info = check_step(self.env.step(self.joint.join(self._actions)))
        rewards, terminated, truncated = map(self._broadcast, rest, ("reward", "flag", "flag"))
        self.agents = [a for a in self.agents if not (terminated[a] or truncated[a])]
        return self.joint.split(observation), rewards, terminated, truncated, self._infos(info)

    def _broadcast(self, value: Any, what: str) -> ByAgent:
        """Give each agent its own entry of `value`, or all of them its single value."""
        if isinstance(value, int | float):
            return dict.fromkeys(self.possible_agents, value)
        values, agents = np.ravel(value), len(self.possible_agents)
        if values.size not in (1, agents) or values.dtype == object:
            raise InputError(
                f"step() gave the {what} {value!r}, which is neither one value nor one for each of "
                f"its {agents} agents. Several agents need two Tuple spaces of one length."
            )
        return self.joint.by_agent(np.broadcast_to(values, agents).tolist())

    def _infos(self, info: Any) -> ByAgent:
        if not isinstance(info, list | tuple):
            self.shared_info = info = dict(info) if isinstance(info, Mapping) else {}
            if hasattr(self.env, "has_wrapper_attr") and self.env.has_wrapper_attr("action_masks"):
                masks = self.env.get_wrapper_attr("action_masks")  # as Stable-Baselines3 asks
                info.setdefault("action_mask", masks() if callable(masks) else masks)
        return self.joint.infos(info)
