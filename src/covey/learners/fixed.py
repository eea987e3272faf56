"""Teams that don't learn: random play, rules, and frozen policies from earlier runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array

from covey.errors import InputError
from covey.hosts.rules import Rule
from covey.learners.base import Learner, Metrics
from covey.learners.policy import Assessment, Assessments, TeamPolicy, act_together, assess_together
from covey.learners.pool import Population
from covey.nn import heads
from covey.spaces.agents import AgentCodec
from covey.spaces.regroup import regrouped, reordered, restacked
from covey.types import Action, Actions, Clock, Frame, Rollout, Team, Tree


class RandomPolicy(TeamPolicy):
    """Uniform over legal actions, in evaluation as in training."""

    @property
    def noise_size(self) -> int:
        return sum(group.size * group.action.width for group in self.team.groups)

    def act(
        self, carry: Tree, frame: Frame, noise: Array, explore: bool
    ) -> tuple[Tree, Actions, Tree]:
        actions = {}
        for group in self.team.groups:
            spec = group.action
            own, noise = jnp.split(noise, [group.size * spec.width], -1)
            scores, uniform = jnp.split(own.reshape(-1, group.size, spec.width), [spec.choices], -1)
            legal = heads.mask_logits(scores, frame.step.masks.get(group.name))
            actions[group.name] = Action(heads.best_choices(spec, legal), 2 * uniform - 1)
        return carry, actions, ()

    def assess(self, carry: Tree, frame: Frame, noise: Array, explore: bool) -> Assessments:
        found = {}
        for g in self.team.groups:
            logits = jnp.zeros(g.action.choices)
            even = heads.probabilities(g.action, logits[None, None], frame.step.masks.get(g.name))
            even = jnp.broadcast_to(even, (len(noise), g.size, g.action.choices))
            found[g.name] = Assessment(even, even, jnp.full_like(even, jnp.nan))
        return found


class RulePolicy(TeamPolicy):
    """Takes the actions that its rule has put in the frame. Replayed frames hold them too."""

    name: str = eqx.field(static=True)

    @property
    def noise_size(self) -> int:
        return 0

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (Rule.of(self.name, self.team.agents),)

    def act(
        self, carry: Tree, frame: Frame, noise: Array, explore: bool
    ) -> tuple[Tree, Actions, Tree]:
        ruled = frame.step.ruled or AgentCodec(self.team.spec).blank_actions(len(noise))
        return carry, {group.name: ruled[group.name] for group in self.team.groups}, ()


class FrozenPolicy(TeamPolicy):
    """Plays a team's agents as the teams of an earlier run played them in evaluation.

    Those may have grouped the agents otherwise, and may choose for others too, who don't obey.
    """

    sources: tuple[TeamPolicy, ...]
    may_explore: bool = eqx.field(static=True, default=False)  # or it is always greedy

    def __check_init__(self) -> None:
        for source in self.sources:
            if source.acts_centrally and not set(source.team.agents) <= set(self.team.agents):
                raise InputError(
                    f"The team {source.team.name} has a joint policy, in which each agent answers "
                    "the actions of those before it. So its agents can't play apart."
                )

    @property
    def _delegates(self) -> Sequence[TeamPolicy]:
        return self.sources

    @property
    def noise_size(self) -> int:
        return sum(source.noise_size for source in self.sources)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(
            rule._replace(agents=own)
            for rule in super().rules
            if (own := tuple(agent for agent in rule.agents if agent in self.team.agents))
        )

    def initial_carry(self, copies: int) -> Tree:
        return tuple(source.initial_carry(copies) for source in self.sources)

    def playing(self, carry: Tree) -> Tree:
        return tuple(source.playing(own) for source, own in zip(self.sources, carry, strict=True))

    def as_played(self, playing: Tree) -> "FrozenPolicy":
        pairs = zip(self.sources, playing, strict=True)
        return replace(self, sources=tuple(source.as_played(own) for source, own in pairs))

    def act(
        self, carry: Tree, frame: Frame, noise: Array, explore: bool
    ) -> tuple[Tree, Actions, Tree]:
        explore = explore and self.may_explore
        carry, actions, _ = act_together(
            self.sources, carry, self._as_trained(frame), noise, explore
        )
        return carry, self._in_own_groups(actions), ()

    def assess(self, carry: Tree, frame: Frame, noise: Array, explore: bool) -> Assessments:
        explore = explore and self.may_explore
        found = assess_together(self.sources, carry, self._as_trained(frame), noise, explore)
        if not self.may_explore:
            found = {name: each._replace(sampled=each.greedy) for name, each in found.items()}
        return self._in_own_groups(found)

    def _as_trained(self, frame: Frame) -> Frame:
        """Group the frame's agents as the earlier run did."""
        ours, theirs = self.team.spec, self.sources[0].team.spec
        if ours.groups == theirs.groups:
            return frame
        return Frame(
            regrouped(frame.step, ours, theirs, 1),
            reordered(frame.fresh, ours, theirs, 1),
            restacked(frame.previous, ours, theirs.groups, 1),
        )

    def _in_own_groups(self, by_group: dict[str, Tree]) -> dict[str, Tree]:
        return restacked(by_group, self.sources[0].team.spec, self.team.groups, 1)


class FixedState(NamedTuple):
    policy: TeamPolicy


class FixedLearner(Learner):
    """Plays at random, by a rule, or as the learners in `sources` once taught their teams to."""

    def __init__(
        self, team: Team, sources: Sequence[Learner] = (), rule: str = "", population: int = 0
    ) -> None:
        super().__init__(None, team)
        self.sources, self.rule, self.population = sources, rule, population

    def new_policy(self, key: Array) -> TeamPolicy:
        if self.rule:
            return RulePolicy(self.team, self.rule)
        if not self.sources:
            return RandomPolicy(self.team)
        frozen = FrozenPolicy(self.team, tuple(source.new_policy(key) for source in self.sources))
        return Population.of([frozen] * self.population) if self.population else frozen

    def init(self, policy: TeamPolicy, example: Rollout, key: Array) -> FixedState:
        return FixedState(policy)

    def update(
        self, state: Tree, rollout: Rollout, peers: Sequence[TeamPolicy], clock: Clock, key: Array
    ) -> tuple[Tree, Metrics]:
        return state, {}
