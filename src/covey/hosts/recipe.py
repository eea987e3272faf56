"""How to make a user's Python environment, in this process or another."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel, aec_to_parallel_wrapper

from covey.errors import InputError
from covey.hosts.adapters.gym import GymAgents
from covey.hosts.adapters.rllib import RLlibAgents, looks_like_rllib
from covey.hosts.adapters.turns import TurnTaking
from covey.system.importing import call_factory, find_factory

RUNNING_STATISTICS = {"obs_rms", "return_rms", "ret_rms"}  # as Gymnasium and its like name them
MOST_WRAPPERS = 50


@dataclass(frozen=True)
class Recipe:
    factory: str | Callable[..., Any]
    arguments: dict[str, Any] = field(default_factory=dict)

    def make(self, **more: Any) -> ParallelEnv:
        factory = self.factory
        if isinstance(factory, str):
            factory = find_factory(factory, "parallel_env", "env")
        env = _as_parallel(call_factory(factory, self.arguments | more))
        _refuse_learnt_statistics(env)
        if isinstance(env, aec_to_parallel_wrapper) and type(env.aec_env).last is AECEnv.last:
            # The converter has every agent observe twice at each step, and drops the first.
            env.aec_env.last = partial(env.aec_env.last, observe=False)
        return env


def _as_parallel(env: Any) -> ParallelEnv:
    """Wrap an environment as a parallel one, going by its attributes and not by its prefix."""

    def has_methods(*names: str) -> bool:
        return all(callable(getattr(env, name, None)) for name in names)

    if isinstance(env, AECEnv):
        in_rounds = getattr(env, "metadata", {}).get("is_parallelizable")
        return aec_to_parallel(env) if in_rounds else TurnTaking(env)
    if has_methods("reset", "step"):
        if has_methods("observation_space", "action_space"):
            return env
        if looks_like_rllib(env):
            return RLlibAgents(env)
        if all(
            getattr(env, name, None) is not None for name in ("observation_space", "action_space")
        ):
            return GymAgents(env)
    raise InputError(
        f"The factory returned a {type(env).__name__}, not a PettingZoo environment, nor one of "
        "Gymnasium's or RLlib's. It needs reset(), step() and its spaces."
    )


def _refuse_learnt_statistics(env: Any) -> None:
    """They differ between copies and aren't saved, so neither a return nor a policy would hold."""
    for _ in range(MOST_WRAPPERS):
        own = getattr(env, "__dict__", {})
        if RUNNING_STATISTICS & own.keys() and getattr(env, "update_running_mean", True):
            raise InputError(
                f"The environment is wrapped in {type(env).__name__}, whose statistics change as "
                "it plays and aren't saved. Remove it: covey scales observations and rewards "
                "itself, and stores that with the policy."
            )
        env = own.get("env", own.get("aec_env"))


def close(env: ParallelEnv) -> None:
    if hasattr(env, "close"):
        env.close()
