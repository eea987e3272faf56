"""What a team's policy is, and how several teams act together."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array

from covey.hosts.rules import Rule
from covey.nn.heads import one_hot
from covey.nn.noise import uniform
from covey.types import Actions, Frame, Team, Tree

SHORT_LOOKBACK = 4  # written out, so that XLA drops the outputs of all steps but the last


class Assessment(NamedTuple):
    """What a policy makes of a group's discrete choices [copies, n, choices]. NaN is unknown."""

    greedy: Array  # the chance of each when it doesn't explore
    sampled: Array  # and when it does
    values: Array  # a Q-learner's


Assessments = dict[str, Assessment]  # by group


class TeamPolicy(eqx.Module):
    """All that a team needs in order to act. Its arrays are what a stored policy holds."""

    team: Team = eqx.field(static=True)

    @property
    @abstractmethod
    def noise_size(self) -> int:
        """How many uniform numbers `act` takes for each copy."""

    @property
    def _delegates(self) -> Sequence["TeamPolicy"]:
        """The policies through which this one acts. By default, it needs what they need."""
        return ()

    @property
    def lookback(self) -> int:
        """How many earlier frames it takes to rebuild the memory, exactly or well enough."""
        return max((each.lookback for each in self._delegates), default=0)

    @property
    def needs_positions(self) -> bool:
        return any(each.needs_positions for each in self._delegates)

    @property
    def acts_centrally(self) -> bool:
        """Whether an agent's action depends on those that its team-mates take at the same step."""
        return any(each.acts_centrally for each in self._delegates)

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The rules that must play beside the environment, for this policy to act."""
        return tuple(rule for each in self._delegates for rule in each.rules)

    def initial_carry(self, copies: int) -> Tree:
        return ()

    def playing(self, carry: Tree) -> Tree:
        """Which sub-policy plays each copy's episode, where there are several."""
        return ()

    def as_played(self, playing: Tree) -> "TeamPolicy":
        """Return a copy in which the sub-policies that `playing` gave act, and none are drawn."""
        return self

    @abstractmethod
    def act(
        self, carry: Tree, frame: Frame, noise: Array, explore: bool
    ) -> tuple[Tree, Actions, Tree]:
        """The next carry, actions for each copy in the frame, and extras for the learner."""

    def assess(self, carry: Tree, frame: Frame, noise: Array, explore: bool) -> Assessments:
        """In a joint policy, each agent answers the actions that `act` gives those before it."""
        _, actions, _ = self.act(carry, frame, noise, False)
        found = {}
        for group in self.team.groups:
            greedy = one_hot(group.action, actions[group.name].discrete)
            unknown = jnp.full(greedy.shape, jnp.nan)
            found[group.name] = Assessment(greedy, unknown, unknown)
        return found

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


class Wrapper(TeamPolicy):
    """A policy that acts through another, and so needs what that one needs."""

    @property
    @abstractmethod
    def inner(self) -> TeamPolicy: ...

    @property
    def noise_size(self) -> int:
        return self.inner.noise_size

    @property
    def _delegates(self) -> Sequence[TeamPolicy]:
        return (self.inner,)

    def initial_carry(self, copies: int) -> Tree:
        return self.inner.initial_carry(copies)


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


def assess_together(
    policies: Sequence[TeamPolicy],
    carries: Sequence[Tree],
    frame: Frame,
    noise: Array,
    explore: bool,
) -> Assessments:
    found: Assessments = {}
    for policy, carry, own in _each(policies, carries, noise):
        found |= policy.assess(carry, frame, own, explore)
    return found


def _each(
    policies: Sequence[TeamPolicy], carries: Sequence[Tree], noise: Array
) -> Iterator[tuple[TeamPolicy, Tree, Array]]:
    """Each policy, with its carry and its part of the noise."""
    for policy, carry in zip(policies, carries, strict=True):
        yield policy, carry, noise[..., : policy.noise_size]
        noise = noise[..., policy.noise_size :]
