"""The one way that episodes are played: the teams act on a frame, and the next frame follows.

Training, evaluating and rendering call `advance`, over either back end. `Policy` and an exported
model are shown each time step by their user, and call `respond`. Both are made of `act`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.hosts.rules import Rule
from covey.learners.policy import TeamPolicy, act_together
from covey.spaces.agents import AgentCodec
from covey.system.keys import Integer, Purpose
from covey.types import NO_ACTION, Action, Actions, EnvSpec, Frame, TimeStep, Tree

Policies = Sequence[TeamPolicy]
Randomness = Callable[[Integer], tuple[Array, Any]]  # from a step's number, its noise and its key


class Memory(NamedTuple):
    """What the teams bring to the next time step."""

    carries: tuple  # by team
    alive: Array
    previous: Actions

    @classmethod
    def blank(cls, policies: Policies, spec: EnvSpec, copies: int, xp: Any = np) -> "Memory":
        """`xp` is NumPy, or JAX's, which allocates nothing while shapes are traced."""
        carries = tuple(policy.initial_carry(copies) for policy in policies)
        previous = jax.tree.map(
            lambda x: xp.zeros((copies, *x.shape[1:]), x.dtype), AgentCodec(spec).blank_actions(1)
        )
        return cls(carries, xp.zeros((copies, len(spec.agents)), bool), previous)

    def frame(self, step: TimeStep) -> Frame:
        return Frame(step, ~self.alive, self.previous)


class Move(NamedTuple):
    actions: Actions
    memory: Memory
    extras: tuple  # by team
    playing: tuple  # by team: see `TeamPolicy.playing`


class RolloutState(NamedTuple):
    """Where the copies stand between steps."""

    world: Tree  # a compiled environment's state
    frame: Frame
    carries: tuple  # by team


class Drawing(NamedTuple):
    picture: np.ndarray | None  # None where a batched simulator has none of this copy
    places: dict[str, tuple[float, float]]  # by agent, if known: see `Env.places_in_picture`


class Backend(ABC):
    """Several copies of an environment, and the loops that run where they do."""

    spec: EnvSpec
    copies: int

    @abstractmethod
    def program(self, function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        """A function that plays, made ready to run. `options` are those of `jax.jit`."""

    @abstractmethod
    def shapes(self, policies: Policies) -> tuple[Tree, TimeStep]:
        """Of what `start_training` gives, without starting anything."""

    @abstractmethod
    def start_training(
        self, policies: Policies, seed: Integer, iteration: Integer
    ) -> tuple[Tree, TimeStep]: ...

    @abstractmethod
    def start_evaluation(
        self, policies: Policies, seed: Integer, purpose: Purpose, first: Integer, count: Integer
    ) -> tuple[Tree, TimeStep, Randomness]:
        """Episodes number `first` and on, of which only `count` are needed."""

    @abstractmethod
    def act(self, policies: Policies, state: RolloutState, noise: Array, explore: bool) -> Move: ...

    @abstractmethod
    def step(
        self, state: RolloutState, actions: Actions, key: Any, restart: bool
    ) -> tuple[Tree, TimeStep, Array]:
        """The next world and time step, and for each copy whether a step led there.

        If `restart`, a copy whose episode is over starts another.
        """

    @abstractmethod
    def metrics(self, step: TimeStep) -> dict[str, Array]:
        """Of the latest step, for each copy; NaN where a copy has none of that name."""

    @abstractmethod
    def scan(self, body: Callable[..., Any], start: Tree, noise: Array, key: Array) -> Tree:
        """As `jax.lax.scan`. `body` is given a row of noise and a key."""

    @abstractmethod
    def while_loop(
        self, going: Callable[..., Any], body: Callable[..., Any], start: Tree
    ) -> Tree: ...

    @abstractmethod
    def draw(self, state: RolloutState, copies: np.ndarray) -> list[Drawing]:
        """Some of the copies, as they stand after the latest step."""

    @abstractmethod
    def metadata(self) -> dict[str, Any]:
        """How the environment wants to be shown: its frame rate, and its names for things."""

    def episode_seeds(self, seed: int, purpose: Purpose, count: int) -> list[int]:
        """What `reset` is given in each evaluated episode, if the environment is Python's."""
        return []

    def take_episode_metrics(self) -> list[dict[str, float]]:
        """Of training episodes that have ended since the last call, unless frames hold them."""
        return []

    def close(self) -> None:  # noqa: B027
        pass


def act(
    policies: Policies, carries: tuple, frame: Frame, noise: Array, explore: bool, spec: EnvSpec
) -> Move:
    carries, actions, extras = act_together(policies, carries, frame, noise, explore)
    previous = dict(actions)
    if frame.step.waiting is not None:
        for group, slot in spec.slots():
            waiting, fresh = frame.step.waiting[:, slot, None], frame.fresh[:, slot, None]
            parts = zip(actions[group.name], frame.previous[group.name], NO_ACTION, strict=True)
            previous[group.name] = Action(
                *(jnp.where(waiting, jnp.where(fresh, none, old), new) for new, old, none in parts)
            )
    playing = tuple(policy.playing(own) for policy, own in zip(policies, carries, strict=True))
    return Move(actions, Memory(carries, frame.step.alive, previous), extras, playing)


def respond(
    policies: Policies, memory: Memory, step: TimeStep, noise: Array, explore: bool, spec: EnvSpec
) -> tuple[Memory, Actions]:
    move = act(policies, memory.carries, memory.frame(step), noise, explore, spec)
    return move.memory, move.actions


def begin(backend: Backend, policies: Policies, world: Tree, step: TimeStep) -> RolloutState:
    memory = Memory.blank(policies, backend.spec, backend.copies, step.acting.__array_namespace__())
    return RolloutState(world, memory.frame(step), memory.carries)


def advance(
    backend: Backend,
    policies: Policies,
    state: RolloutState,
    noise: Array,
    key: Any,
    *,
    explore: bool,
    restart: bool,
) -> tuple[RolloutState, Move]:
    move = backend.act(policies, state, noise, explore)
    world, step, stepped = backend.step(state, move.actions, key, restart)
    memory = move.memory._replace(alive=move.memory.alive & stepped[:, None])
    return RolloutState(world, memory.frame(step), memory.carries), move


def rules_of(policies: Policies) -> list[Rule]:
    return [rule for policy in policies for rule in policy.rules]


def ruled_agents(policies: Policies) -> list[str]:
    return [agent for rule in rules_of(policies) for agent in rule.agents]


def noise_size(policies: Policies) -> int:
    return sum(policy.noise_size for policy in policies)
