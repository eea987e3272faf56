"""How to make a user's PettingZoo environment, in this process or another."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel

from covey.errors import InputError
from covey.hosts.turns import TurnTaking
from covey.importing import call_factory, find_factory

_PARALLEL_METHODS = ("reset", "step", "observation_space", "action_space")


@dataclass(frozen=True)
class Recipe:
    factory: str | Callable[..., Any]
    arguments: dict[str, Any] = field(default_factory=dict)

    def make(self, **more: Any) -> ParallelEnv:
        factory = self.factory
        if isinstance(factory, str):
            factory = find_factory(factory, "parallel_env", "env")
        env = call_factory(factory, self.arguments | more)
        if isinstance(env, AECEnv):
            in_rounds = getattr(env, "metadata", {}).get("is_parallelizable")
            return aec_to_parallel(env) if in_rounds else TurnTaking(env)
        if not all(callable(getattr(env, name, None)) for name in _PARALLEL_METHODS):
            raise InputError(
                f"The factory returned a {type(env).__name__}, not a PettingZoo environment."
            )
        return env


def close(env: ParallelEnv) -> None:
    if hasattr(env, "close"):
        env.close()
