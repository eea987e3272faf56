"""Scores against opponents that stay the same. Where rivals both learn, a return says little."""

from contextlib import suppress
from statistics import fmean
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax import Array

from covey.config.places import read_run_policy
from covey.config.plan import Plan
from covey.errors import InputError
from covey.learners.fixed import RandomPolicy
from covey.learners.policy import TeamPolicy, Wrapper
from covey.play.evaluate import Evaluator, Played
from covey.play.stepper import Policies
from covey.store.folder import RunFolder
from covey.store.logs import AGAINST, Row
from covey.system.keys import Purpose
from covey.system.trees import from_tensors, to_tensors
from covey.types import Actions, Frame, Tree

SNAPSHOTS = {"early": 0.1, "later": 0.3}  # each is the first from this part of the horizon on
AS_EVALUATED, AT_RANDOM, SAMPLING = map(np.int32, range(3))


class Switch(Wrapper):
    """Plays as evaluated, at random or by sampling, so that one program serves all three."""

    policy: TeamPolicy
    manner: Array | np.int32
    may_sample: bool = eqx.field(static=True)

    @property
    def inner(self) -> TeamPolicy:
        return self.policy

    @property
    def noise_size(self) -> int:
        return max(self.policy.noise_size, RandomPolicy(self.team).noise_size)

    def act(
        self, carry: Tree, frame: Frame, noise: Array, explore: bool
    ) -> tuple[Tree, Actions, Tree]:
        each = [(self.policy, explore), (RandomPolicy(self.team), True)]
        each += [(self.policy, True)] if self.may_sample else []
        moves = [p.act(carry, frame, noise[:, : p.noise_size], draws)[:2] for p, draws in each]
        carry, actions = jax.tree.map(lambda *xs: jax.lax.select_n(self.manner, *xs), *moves)
        return carry, actions, ()


def switched(plan: Plan, policies: Policies, manner: Any = AS_EVALUATED) -> tuple[TeamPolicy, ...]:
    """Wraps the policies for an evaluation in training. Teams that learn play in this `manner`."""
    return tuple(
        Switch(policy.team, policy, manner, bool(plan.rivals)) if player.learns else policy
        for player, policy in zip(plan.teams.players, policies, strict=True)
    )


def play_evaluation(plan: Plan, evaluator: Evaluator, policies: Policies) -> Played:
    """Plays the episodes that all of a run's evaluations in training share."""
    return evaluator.play(policies, plan.config.seed, Purpose.MONITOR, plan.run.eval_sample)


def measure_levels(
    plan: Plan, folder: RunFolder, evaluator: Evaluator, policies: Policies
) -> dict[str, Row]:
    """Returns the evaluation's scores at step 0, and with the learning teams playing at random."""
    lineups = {"random": switched(plan, policies, AT_RANDOM)}
    with suppress(InputError):  # the user may have deleted it
        lineups["start"] = switched(plan, jax.device_put(read_snapshot(folder, 0, policies)))
    levels = {}
    for name, lineup in lineups.items():
        played = play_evaluation(plan, evaluator, lineup)
        finite = {key: x[np.isfinite(x)] for key, x in played.scores().items()}
        levels[name] = {f"eval/{key}": float(x.mean()) for key, x in finite.items() if x.size}
    return levels


def scores_against_references(
    plan: Plan, folder: RunFolder, evaluator: Evaluator, policies: Policies, evaluated: list[int]
) -> Row:
    """Returns each rival's score against each reference. `evaluated` are all evaluations' steps.

    References draw their actions, or a game without chance would be the same every time.
    """
    references = {"random": (policies, AT_RANDOM)}
    for name, part in SNAPSHOTS.items():
        steps = next((x for x in evaluated if x >= part * plan.run.horizon), None)
        if steps == evaluated[-1]:
            references[name] = policies, SAMPLING
        elif steps:
            with suppress(InputError):  # the user may have deleted it
                references[name] = read_snapshot(folder, steps, policies), SAMPLING
    row: Row = {}
    ours = switched(plan, policies)
    for name, (others, manner) in references.items():
        theirs = switched(plan, others, manner)
        for team, rivals in plan.rivals.items():
            playing = tuple(theirs[i] if i in rivals else own for i, own in enumerate(ours))
            played = play_evaluation(plan, evaluator, playing)
            returns = policies[team].team.take(played.returns.mean(0, float))
            row[f"{AGAINST}{name}/{policies[team].team.name}"] = fmean(returns)
    return row


def read_snapshot(folder: RunFolder, steps: int, like: Policies) -> Policies:
    """Reads a snapshot's weights into the trees of `like`, so that compiled programs fit them."""
    return from_tensors(like, to_tensors(read_run_policy(folder.snapshot(steps)).policies))
