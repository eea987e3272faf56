"""What a learner and its policy are."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import equinox as eqx
import jax
from jax import Array

from covey.errors import InputError
from covey.nn.heads import one_hot
from covey.nn.noise import uniform
from covey.types import Actions, Clock, Frame, Rollout, Team, Tree

Metrics = dict[str, Array]
SHORT_LOOKBACK = 4  # written out, so that XLA drops the outputs of all steps but the last


class TeamPolicy(eqx.Module):
    """All that a team needs in order to act. Its arrays are what a stored policy holds."""

    team: Team = eqx.field(static=True)

    @property
    @abstractmethod
    def noise_size(self) -> int:
        """How many uniform numbers `act` takes for each copy."""

    @property
    def lookback(self) -> int:
        """How many earlier frames it takes to rebuild the memory, exactly or well enough."""
        return 0

    @property
    def needs_positions(self) -> bool:
        return False

    def initial_carry(self, copies: int) -> Tree:
        return ()

    def playing(self, carry: Tree) -> Tree:
        """Which sub-policy plays each copy's episode, where there are several."""
        return ()

    def as_played(self, playing: Tree) -> "TeamPolicy":
        """The same policy, with those sub-policies in place of new draws."""
        return self

    @abstractmethod
    def act(
        self, carry: Tree, frame: Frame, noise: Array, explore: bool
    ) -> tuple[Tree, Actions, Tree]:
        """The next carry, actions for each copy in the frame, and extras for the learner."""

    def probabilities(
        self, carry: Tree, frame: Frame, noise: Array, explore: bool
    ) -> dict[str, Array]:
        """By group [copies, n, choices], the chance that `act` takes each discrete choice."""
        if explore:
            raise InputError(f"A {type(self).__name__} doesn't tell its probabilities.")
        _, actions, _ = act_together([self], [carry], frame, noise, explore)
        return {g.name: one_hot(g.action, actions[g.name].discrete) for g in self.team.groups}

    def act_after(self, frames: Frame, key: Array) -> Actions:
        """What the team would do at the last of some frames, having seen those before it."""
        recent = jax.tree.map(lambda x: x[-1 - self.lookback :], frames)
        steps, copies = recent.fresh.shape[:2]
        noise = uniform(key, steps, copies, self.noise_size)
        _, actions = jax.lax.scan(
            lambda carry, row: self.act(carry, row[0], row[1], True)[:2],
            self.initial_carry(copies),
            (recent, noise),
            unroll=steps <= SHORT_LOOKBACK,
        )
        return jax.tree.map(lambda x: x[-1], actions)


def act_together(
    policies: Sequence[TeamPolicy],
    carries: Sequence[Tree],
    frame: Frame,
    noise: Array,
    explore: bool,
) -> tuple[tuple, Actions, tuple]:
    """Each policy's next carry, everyone's actions, and each policy's extras."""
    next_carries, extras, actions = [], [], {}
    for policy, carry, own in _each(policies, carries, noise):
        carry, chosen, noted = policy.act(carry, frame, own, explore)
        next_carries.append(carry)
        extras.append(noted)
        actions.update(chosen)
    return tuple(next_carries), actions, tuple(extras)


def probabilities_together(
    policies: Sequence[TeamPolicy],
    carries: Sequence[Tree],
    frame: Frame,
    noise: Array,
    explore: bool,
) -> dict[str, Array]:
    found: dict[str, Array] = {}
    for policy, carry, own in _each(policies, carries, noise):
        found |= policy.probabilities(carry, frame, own, explore)
    return found


def _each(
    policies: Sequence[TeamPolicy], carries: Sequence[Tree], noise: Array
) -> Iterator[tuple[TeamPolicy, Tree, Array]]:
    """Each policy, with its carry and its part of the noise."""
    for policy, carry in zip(policies, carries, strict=True):
        yield policy, carry, noise[..., : policy.noise_size]
        noise = noise[..., policy.noise_size :]


class Learner(ABC):
    """Trains one team. Its methods are pure: all that changes is in the state that they pass on.

    The constructor raises `InputError` if the settings don't fit the team.
    """

    pools_rewards = False  # whether it learns from the mean of its agents' rewards
    reads_decisions = False  # and not single transitions, so that it can learn turn-based games

    def __init__(self, settings: Any, team: Team) -> None:
        self.settings, self.team = settings, team

    @abstractmethod
    def new_policy(self, key: Array) -> TeamPolicy:
        """An untrained policy."""

    @abstractmethod
    def init(self, policy: Any, example: Rollout, key: Array) -> Tree:
        """The first state. `example` has the shapes of the frames that `update` will get."""

    @abstractmethod
    def update(
        self, state: Any, rollout: Rollout, peers: Sequence[TeamPolicy], clock: Clock, key: Array
    ) -> tuple[Tree, Metrics]:
        """Learn from a rollout. `peers` are the other teams' target policies.

        The metrics are means. One named `updates`, if given, is their weight in the logs.
        """

    def policy(self, state: Any) -> TeamPolicy:
        return state.policy

    def target_policy(self, state: Any) -> TeamPolicy:
        """What other teams' critics should expect this team to do next."""
        return self.policy(state)

    def check(self, copies: int, rollout_length: int) -> None:  # noqa: B027
        """Raise `InputError` if rollouts of this shape won't do."""
