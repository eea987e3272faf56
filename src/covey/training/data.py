"""A run's recorded episodes: those that it learns from, and any that are held out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jax import Array

from covey.config.plan import Plan
from covey.data.files import open_data
from covey.data.tape import read_tape
from covey.errors import InputError
from covey.learners.base import Learner, Metrics
from covey.learners.policy import TeamPolicy
from covey.play.recorded import Reader
from covey.store.logs import HELD_OUT
from covey.types import Clock, Rollout, Tree

HELD_OUT_EVERY, HELD_OUT_ROLLOUTS = 10, 4
# Under these settings, an update draws from one rollout and changes no weight.
STILL = {"warmup": 0, "replay_size": 1, "update_interval": 64, "tau": 0.0}
STILL |= dict.fromkeys(("learning_rate", "actor_rate", "critic_rate", "temperature_rate"), 0.0)


class Data:
    """Episodes are held out only where there is no environment to evaluate in."""

    def __init__(self, plan: Plan) -> None:
        run, path = plan.run, plan.config.data
        spec = replace(plan.teams.spec, infos=run.infos)
        with open_data(path, spec if plan.source.name else None, plan.source.order) as file:
            tape = read_tape(file, spec)
        numbers, self.held_out = np.arange(tape.episodes), None
        if not plan.source.name:
            if tape.episodes < 2:
                raise InputError(
                    f"{path} has one episode, so none can be held out. Cut it into several, or "
                    "name an environment to evaluate in."
                )
            is_held = numbers[::-1] % HELD_OUT_EVERY == 0
            length = HELD_OUT_ROLLOUTS * run.rollout_length
            self.held_out = Reader(tape, numbers[is_held], spec, run.num_envs, length)
            numbers = numbers[~is_held]
        self.reader = Reader(tape, numbers, spec, run.num_envs, run.rollout_length)
        means = tape.returns.mean(0)
        self.returns = {f"eval/return/{x.name}": float(x.take(means).mean()) for x in plan.teams}


def losses_of(
    learner: Learner,
    state: Tree,
    held_out: Rollout,
    peers: Sequence[TeamPolicy],
    clock: Clock,
    key: Array,
) -> Metrics:
    """By their columns in the logs, the losses that the learner would have on that rollout."""
    changes = {k: x for k, x in STILL.items() if k in type(learner.settings).model_fields}
    still = type(learner)(learner.settings.model_copy(update=changes), learner.team)
    _, means = still.update(still.without_past(state, held_out), held_out, peers, clock, key)
    return {f"{HELD_OUT}{still.team.name}/{k}": x for k, x in means.items() if k.endswith("loss")}
