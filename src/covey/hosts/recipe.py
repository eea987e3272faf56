"""How to make a user's Python environment, in this process or another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import Any

from covey.errors import InputError
from covey.hosts.adapters.base import ParallelEnv, unwrapped
from covey.hosts.adapters.gym import GymAgents
from covey.hosts.adapters.rllib import RLlibAgents, looks_like_rllib
from covey.hosts.adapters.turns import TurnTaking
from covey.hosts.adapters.vector import GymVector, OneCopy, Vector
from covey.hosts.adapters.vmas import Vmas
from covey.spaces.kinds import is_a
from covey.system.importing import call_factory, find_factory

RUNNING_STATISTICS = {"obs_rms", "return_rms", "ret_rms"}  # as Gymnasium and its like name them
MOST_WRAPPERS = 50
RENDERING = {"render_mode": "rgb_array"}


@dataclass(frozen=True)
class Recipe:
    """All that a process needs to make the environment. It is pickled for the workers."""

    factory: str | Callable[..., Any]
    arguments: dict[str, Any] = field(default_factory=dict)
    python: str = ""  # the interpreter that can make it, unless that is covey's own
    vary: dict[str, Any] = field(default_factory=dict)  # by dotted key: a list, or a range's fields
    drawn: bool = False  # its copies are to be asked for pictures
    # The probe finds the rest.
    by_turns: bool = False  # play it by turns, although its metadata says `is_parallelizable`
    batched: bool = False
    fixed_copies: int = 0  # the size of a batch whose factory doesn't take `num_envs`, or 0
    seeds_episodes: bool = True  # an episode follows from a seed of its own

    @property
    def steps_at_once(self) -> bool:
        """Whether the simulator is truly batched. A `SyncVectorEnv` only loops over its copies."""
        return self.batched and not self.seeds_episodes

    @property
    def maker(self) -> Callable[..., Any]:
        factory = self.factory
        return find_factory(factory, "parallel_env", "env") if isinstance(factory, str) else factory

    def make(self, **more: Any) -> ParallelEnv:
        """Make one copy, with PettingZoo's parallel interface."""
        made = self.make_batch(1, **more)
        return OneCopy(made) if isinstance(made, Vector) else made

    def make_batch(self, copies: int, /, **more: Any) -> Any:
        """Make a `Vector` of so many copies if the simulator is batched, and otherwise one copy."""
        if self.drawn:
            return replace(self, drawn=False)._make_to_render(copies)
        made = call_factory(self.maker, self.arguments | more, num_envs=copies, _copies=copies)
        env = _adapted(made, self.by_turns)
        _refuse_learnt_statistics(env)
        return env

    def _make_to_render(self, copies: int) -> Any:
        try:
            return self.make_batch(copies, **RENDERING)
        except InputError:
            # Its factory takes no render_mode, but it may draw all the same.
            env = self.make_batch(copies)
            unwrapped(env).render_mode = "rgb_array"
            return env


def _adapted(env: Any, by_turns: bool) -> Any:
    """Wrap an environment as a parallel one, going by its attributes and not by its prefix."""

    def has(*names: str) -> bool:
        return all(getattr(env, name, None) is not None for name in names)

    def has_methods(*names: str) -> bool:
        return all(callable(getattr(env, name, None)) for name in names)

    if is_a(env, "turn_based_aec_to_parallel_wrapper"):
        return TurnTaking(env.aec_env)
    if is_a(env, "AECEnv"):
        if by_turns or not getattr(env, "metadata", {}).get("is_parallelizable"):
            return TurnTaking(env)
        env = import_module("pettingzoo.utils.conversions").aec_to_parallel(env)
        env.converted_by_covey = True
    if is_a(env, "aec_to_parallel_wrapper") and _inherits(env.aec_env, "last"):
        # The converter has every agent observe twice at each step, and drops the first.
        env.aec_env.last = partial(env.aec_env.last, observe=False)
    if has_methods("reset", "step"):
        if has_methods("observation_space", "action_space"):
            return env
        if has("num_envs") and has_methods("reset_at", "get_from_scenario"):
            return Vmas(env)
        if has("num_envs", "single_observation_space", "single_action_space"):
            return GymVector(env)
        if looks_like_rllib(env):
            return RLlibAgents(env)
        if has("observation_space", "action_space"):
            return GymAgents(env)
    raise InputError(
        f"The factory returned a {type(env).__name__}, not a PettingZoo environment, nor one of "
        "Gymnasium's, RLlib's or VMAS's. It needs reset(), step() and its spaces."
    )


def _inherits(env: Any, method: str) -> bool:
    return getattr(type(env), method).__module__ == "pettingzoo.utils.env"


def layers_of(env: Any) -> Iterator[Any]:
    """Yield `env`, and then each environment that it wraps."""
    for _ in range(MOST_WRAPPERS):
        if env is not None:
            yield env
            own = getattr(env, "__dict__", {})
            env = own.get("env", own.get("aec_env"))


def _refuse_learnt_statistics(env: Any) -> None:
    """Refuse wrappers with running statistics, which differ between copies and aren't saved."""
    for layer in layers_of(env):
        own, name = getattr(layer, "__dict__", {}), type(layer).__name__
        if isinstance(layer, GymVector) and layer.copies_have("update_running_mean"):
            learns, name = layer.unwrapped.get_attr("update_running_mean")[0], "a normaliser"
        else:
            learns = RUNNING_STATISTICS & own.keys() and getattr(layer, "update_running_mean", True)
        if learns:
            raise InputError(
                f"The environment is wrapped in {name}, whose statistics change as "
                "it plays and aren't saved. Remove it: covey scales observations and rewards "
                "itself, and stores that with the policy."
            )
