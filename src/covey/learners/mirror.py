"""One policy for the sides of a symmetric game: each plays as if it were the first."""

from collections.abc import Mapping
from dataclasses import replace

import jax
import numpy as np
from jax import Array

from covey.learners.base import Learner
from covey.learners.fixed import FixedLearner
from covey.learners.policy import Assessments, TeamPolicy, Wrapper
from covey.spaces.regroup import BY_AGENT
from covey.types import Actions, Frame, Team, Tree


def are_alike(a: Team, b: Team) -> bool:
    """Whether the two teams' groups match one for one, in their sizes and spaces."""

    def form(team: Team) -> list[tuple]:
        spec = team.spec
        return [
            (replace(g, name="", role="", agents=()), g.size, spec.entities_in(g))
            for g in team.groups
        ]

    return form(a) == form(b) and not a.spec.origins


def exchanged(frame: Frame, a: Team, b: Team) -> Frame:
    """Put each team's agents in the other's places. The environment's state stays as it is."""
    if a == b:
        return frame
    order, step = np.arange(len(a.spec.agents)), frame.step
    order[a.columns], order[b.columns] = b.columns, a.columns
    by_agent = {name: getattr(step, name) for name in BY_AGENT}
    step = step._replace(
        features=_renamed(step.features, a, b),
        masks=_renamed(step.masks, a, b),
        images=step.images and _renamed(step.images, a, b),
        position=step.position[..., order, :],
        **jax.tree.map(lambda x: x[..., order], by_agent),
    )
    return Frame(step, frame.fresh[..., order], _renamed(frame.previous, a, b))


def _renamed(by_group: Mapping[str, Tree], a: Team, b: Team) -> dict[str, Tree]:
    names = {x.name: y.name for x, y in zip(a.groups + b.groups, b.groups + a.groups, strict=True)}
    return {names.get(name, name): x for name, x in by_group.items()}


class MirrorPolicy(Wrapper):
    """Plays its team with another team's policy. The carry and the extras are that policy's."""

    original: TeamPolicy

    @property
    def inner(self) -> TeamPolicy:
        return self.original

    def act(
        self, carry: Tree, frame: Frame, noise: Array, explore: bool
    ) -> tuple[Tree, Actions, Tree]:
        teams = self.team, self.original.team
        carry, actions, extras = self.original.act(carry, exchanged(frame, *teams), noise, explore)
        return carry, _renamed(actions, *teams), extras

    def assess(self, carry: Tree, frame: Frame, noise: Array, explore: bool) -> Assessments:
        teams = self.team, self.original.team
        found = self.original.assess(carry, exchanged(frame, *teams), noise, explore)
        return _renamed(found, *teams)


class MirrorLearner(FixedLearner):
    """It only builds the policy. The original learns from both teams' decisions."""

    def __init__(self, team: Team, original: Learner) -> None:
        super().__init__(team)
        self.original, self.settings = original, original.settings

    def new_policy(self, key: Array) -> MirrorPolicy:
        return MirrorPolicy(self.team, self.original.new_policy(key))
