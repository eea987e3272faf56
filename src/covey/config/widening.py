"""Widens a run's default sizes for an accelerator, where width is cheap and sequence is dear."""

from itertools import chain
from math import inf

from covey.config.file import Config, RunSettings
from covey.config.memory import halved, rows_that_fit
from covey.learners.algorithms import find_algorithm
from covey.learners.teams import Teams
from covey.settings.text import Table
from covey.system.compiler import on_cpu

WIDEST = 32
NARROW = {"run": {"width": 1}}
OF_AN_UPDATE = "num_envs", "batch_size", "update_interval"
OF_THE_RUN = "steps", "replay_size", "warmup"
RATES = "learning_rate", "actor_rate", "critic_rate", "tau"
SIZES = {*OF_AN_UPDATE, "rollout_length", "minibatches", "updates_per_round", "replay_size"}


def choose_width(asked: Config, teams: Teams, narrow: Table) -> int:
    """Returns the width for a compiled environment. `narrow` has a CPU's `steps` and `run`."""
    # Nothing says which settings of a learner written from scratch would have to follow the width.
    if on_cpu() or teams.any_from_scratch:
        return 1
    declared = (find_algorithm(x.algorithm).own_keys for x in teams.players if x.learns)
    if SIZES.intersection(chain(asked.run, asked.algo, *asked.team.values(), *declared)):
        return 1
    run = RunSettings.parse(narrow["run"], "run.")
    # A wide run of too few steps would make too few updates to learn.
    steps = min(run.horizon or inf, asked.steps if "steps" in asked.model_fields_set else inf)
    fitting = rows_that_fit(teams.spec, wide=True) // (run.rollout_length * run.num_envs)
    return halved(WIDEST, min(steps / narrow["steps"], fitting), 1)


def widened(table: Table, width: int) -> Table:
    """Returns the table's settings that follow the width. A wide run makes half as many updates."""
    if width == 1:
        return {}
    factors = dict.fromkeys(OF_AN_UPDATE, width) | dict.fromkeys(OF_THE_RUN, width // 2)
    sizes = {key: table[key] * factor for key, factor in factors.items() if key in table}
    rates = {key: table[key] * width ** (1 / 8) for key in RATES if key in table}
    return sizes | {key: float(f"{rate:.2g}") for key, rate in rates.items()}
