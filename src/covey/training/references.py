"""Scores against opponents that stay the same. Where rivals both learn, a return says little."""

from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from covey.config.places import read_run_policy
from covey.config.plan import Plan
from covey.errors import InputError
from covey.learners.fixed import RandomPolicy
from covey.learners.policy import TeamPolicy, Wrapper
from covey.play.evaluate import Evaluator
from covey.play.stepper import Policies
from covey.store.folder import RunFolder
from covey.store.logs import AGAINST, Row
from covey.system.keys import Purpose
from covey.system.trees import from_tensors, to_tensors
from covey.types import Actions, Frame, Tree

SNAPSHOTS = {"early": 0.1, "later": 0.3}  # each is the first from this part of the horizon on
AS_EVALUATED, SAMPLING, AT_RANDOM = map(np.int32, range(3))


class Switch(Wrapper):
    """Plays as evaluated, by sampling or at random, so that one program serves every pairing."""

    policy: TeamPolicy
    manner: Array | np.int32

    @property
    def inner(self) -> TeamPolicy:
        return self.policy

    @property
    def noise_size(self) -> int:
        return max(self.policy.noise_size, RandomPolicy(self.team).noise_size)

    def act(
        self, carry: Tree, frame: Frame, noise: Array, explore: bool
    ) -> tuple[Tree, Actions, Tree]:
        each = [(self.policy, explore), (self.policy, True), (RandomPolicy(self.team), True)]
        moves = [p.act(carry, frame, noise[:, : p.noise_size], draws)[:2] for p, draws in each]
        carry, actions = jax.tree.map(lambda *xs: jnp.stack(xs)[self.manner], *moves)
        return carry, actions, ()


def measure_levels(
    plan: Plan, folder: RunFolder, evaluator: Evaluator, policies: Policies
) -> dict[str, Row]:
    """The evaluation's scores at step 0, and with the teams that learn playing at random."""
    pairs = zip(plan.teams.players, policies, strict=True)
    lineups = {"random": tuple(RandomPolicy(x.team) if p.learns else x for p, x in pairs)}
    with suppress(InputError):  # the user may have deleted it
        stored = read_run_policy(folder.snapshot(0)).policies
        lineups["start"] = from_tensors(policies, to_tensors(stored))
    levels = {}
    for name, lineup in lineups.items():
        played = evaluator.play(lineup, plan.config.seed, Purpose.MONITOR, plan.run.eval_sample)
        scores = played.scores().items()
        levels[name] = {
            f"eval/{k}": float(x[np.isfinite(x)].mean()) for k, x in scores if np.isfinite(x).any()
        }
    return levels


def scores_against_references(
    plan: Plan,
    folder: RunFolder,
    evaluator: Evaluator,
    policies: Policies,
    evaluated: Sequence[int],
) -> Row:
    """Each learning team's return. `evaluated` are the steps of all evaluations, and this one's.

    References draw their actions, or a game without chance would be the same every time.
    """
    references = {"random": (policies, AT_RANDOM)}
    for name, part in SNAPSHOTS.items():
        steps = next((x for x in evaluated if x >= part * plan.run.horizon), None)
        if steps == evaluated[-1]:
            references[name] = policies, SAMPLING
        elif steps:
            with suppress(InputError):  # the user may have deleted it
                stored = read_run_policy(folder.snapshot(steps)).policies
                references[name] = from_tensors(policies, to_tensors(stored)), SAMPLING
    row: Row = {}
    for name, (others, manner) in references.items():
        for team, rivals in plan.rivals.items():
            playing = tuple(
                Switch(own.team, others[i], manner)
                if i in rivals
                else Switch(own.team, own, AS_EVALUATED)
                for i, own in enumerate(policies)
            )
            played = evaluator.play(
                playing, plan.config.seed, Purpose.MONITOR, plan.run.eval_sample
            )
            returns = policies[team].team.take(played.returns.mean(0, float))
            row[f"{AGAINST}{name}/{policies[team].team.name}"] = fmean(returns)
    return row
