"""Policy ensembles (Lowe et al. 2017): one of K sub-policies plays each episode."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from covey.learners.base import Learner, Metrics
from covey.learners.policy import Assessments, TeamPolicy, Wrapper
from covey.types import Actions, Clock, Frame, Rollout, Tree


class ByMember(NamedTuple):
    """A carry, or extras: who plays each copy's episode, and each sub-policy's own part."""

    playing: Array  # [copies]; the sub-policy's number, counted from 1, or 0 before the first draw
    parts: tuple


class EnsemblePolicy(Wrapper):
    members: tuple[TeamPolicy, ...]
    pinned: Array | None = None  # [copies]: who must play, as in `ByMember`; 0 leaves it to chance

    @property
    def inner(self) -> TeamPolicy:
        return self.members[0]

    @property
    def noise_size(self) -> int:
        return 1 + self.inner.noise_size

    def initial_carry(self, copies: int) -> ByMember:
        carries = tuple(member.initial_carry(copies) for member in self.members)
        return ByMember(jnp.zeros(copies, jnp.int32), carries)

    def playing(self, carry: ByMember) -> Array:
        return carry.playing

    def as_played(self, playing: Array) -> "EnsemblePolicy":
        return EnsemblePolicy(self.team, self.members, playing)

    def act(
        self, carry: ByMember, frame: Frame, noise: Array, explore: bool
    ) -> tuple[ByMember, Actions, ByMember]:
        playing = self._draw(carry, frame, noise)
        results = [
            member.act(own, frame, noise[:, 1:], explore)
            for member, own in zip(self.members, carry.parts, strict=True)
        ]
        carries, proposals, extras = zip(*results, strict=True)
        actions = _of_playing_member(playing, proposals)
        return ByMember(playing, carries), actions, ByMember(playing, extras)

    def assess(self, carry: ByMember, frame: Frame, noise: Array, explore: bool) -> Assessments:
        pairs = zip(self.members, carry.parts, strict=True)
        each = [member.assess(own, frame, noise[:, 1:], explore) for member, own in pairs]
        return _of_playing_member(self._draw(carry, frame, noise), each)

    def _draw(self, carry: ByMember, frame: Frame, noise: Array) -> Array:
        size = len(self.members)
        drawn = 1 + jnp.minimum(noise[:, 0] * size, size - 1).astype(jnp.int32)
        playing = jnp.where(frame.first | (carry.playing == 0), drawn, carry.playing)
        return playing if self.pinned is None else jnp.where(self.pinned > 0, self.pinned, playing)


def _of_playing_member(playing: Array, by_member: Sequence[Tree]) -> Tree:
    """For each copy, pick the result of the member that plays it."""

    def choose(chosen: Array, *others: Array) -> Array:
        for number, other in enumerate(others, 2):
            chosen = jnp.where(playing[:, None, None] == number, other, chosen)
        return chosen

    return jax.tree.map(choose, *by_member)


class EnsembleLearner(Learner):
    """Its state is a whole learner's for each sub-policy: they share no critic and no replay."""

    def __init__(self, learner: Learner, size: int) -> None:
        super().__init__(learner.settings, learner.team)
        self.learner, self.size, self.pools_rewards = learner, size, learner.pools_rewards

    def check(self, copies: int, rollout_length: int) -> None:
        self.learner.check(copies, rollout_length)

    def new_policy(self, key: Array) -> EnsemblePolicy:
        keys = jax.random.split(key, self.size)
        return EnsemblePolicy(self.team, tuple(map(self.learner.new_policy, keys)))

    def init(self, policy: EnsemblePolicy, example: Rollout, key: Array) -> tuple:
        pairs = zip(policy.members, jax.random.split(key, self.size), strict=True)
        return tuple(self.learner.init(member, example, key) for member, key in pairs)

    def policy(self, state: tuple) -> EnsemblePolicy:
        return EnsemblePolicy(self.team, tuple(map(self.learner.policy, state)))

    def behaviour_policy(self, state: tuple, progress: Array) -> EnsemblePolicy:
        return EnsemblePolicy(
            self.team, tuple(self.learner.behaviour_policy(x, progress) for x in state)
        )

    def target_policy(self, state: tuple) -> EnsemblePolicy:
        return EnsemblePolicy(self.team, tuple(map(self.learner.target_policy, state)))

    def update(
        self, state: tuple, rollout: Rollout, peers: Sequence[TeamPolicy], clock: Clock, key: Array
    ) -> tuple[Tree, Metrics]:
        update = jax.jit(self.learner.update)  # traced once for all
        results = [
            update(own, _members_episodes(rollout, i), peers, clock, jax.random.fold_in(key, i))
            for i, own in enumerate(state)
        ]
        states, metrics = zip(*results, strict=True)
        weights = jnp.array([each.pop("updates", 1) for each in metrics])
        shares = weights / jnp.maximum(weights.sum(), 1)
        means = jax.tree.map(lambda *each: shares @ jnp.array(each), *metrics)
        return states, means | {"updates": weights.sum()}


def _members_episodes(rollout: Rollout, member: int) -> Rollout:
    """Empty the episodes that other sub-policies played, so that this one learns from its own."""
    played = rollout.extras.playing == member + 1
    own = jnp.concatenate([played, played[-1:]])[..., None]
    step, fresh, previous = rollout.frames
    flags = {name: getattr(step, name) for name in ("present", "acting", "waiting", "away")}
    frames = Frame(step._replace(**jax.tree.map(lambda x: x & own, flags)), fresh | ~own, previous)
    carry, extras = rollout.carry.parts[member], rollout.extras.parts[member]
    return rollout._replace(frames=frames, carry=carry, extras=extras)
