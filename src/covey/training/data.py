"""A run's recorded episodes: those that it learns from, and any that are held out."""

from dataclasses import replace

import numpy as np

from covey.config.plan import Plan
from covey.data.files import open_data
from covey.data.tape import read_tape
from covey.errors import InputError
from covey.play.recorded import Reader

HELD_OUT_EVERY, HELD_OUT_ROLLOUTS = 10, 4
# Under these settings, an update draws from one rollout and changes no weight.
STILL = {"warmup": 0, "replay_size": 1, "update_interval": 64, "tau": 0.0}
STILL |= dict.fromkeys(("learning_rate", "actor_rate", "critic_rate", "temperature_rate"), 0.0)


class Data:
    """A run's readers of its data. Episodes are held out only if there is no environment."""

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
