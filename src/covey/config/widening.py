"""Widens a run's default sizes for an accelerator, where width is cheap and sequence is dear."""

from collections.abc import Iterable

from covey.config.file import RunSettings
from covey.config.memory import halved, most_copies
from covey.settings.text import Table
from covey.system.compiler import on_cpu
from covey.types import EnvSpec

WIDEST = 32
NARROW = {"run": {"width": 1}}
OF_AN_UPDATE = "num_envs", "batch_size", "update_interval"
OF_THE_RUN = "steps", "replay_size", "warmup"
RATES = "learning_rate", "actor_rate", "critic_rate", "tau"
SIZES = {*OF_AN_UPDATE, "rollout_length", "minibatches", "updates_per_round", "replay_size"}


def choose_width(spec: EnvSpec, run: RunSettings, given: Iterable[str], longer: float) -> int:
    """The width of a run in a compiled environment, whose user set the `given` keys.

    Where the user set the steps, they are `longer` times the default. A wide run of too few steps
    would make too few updates to learn.
    """
    if on_cpu() or SIZES.intersection(given):
        return 1
    return halved(WIDEST, min(longer, most_copies(spec, run, wide=True) // run.num_envs), 1)


def widened(table: Table, width: int) -> Table:
    """Those of a table's settings that follow the width. The run makes half as many updates."""
    if width == 1:
        return {}
    factors = dict.fromkeys(OF_AN_UPDATE, width) | dict.fromkeys(OF_THE_RUN, width // 2)
    sizes = {key: table[key] * factor for key, factor in factors.items() if key in table}
    rates = {key: table[key] * width ** (1 / 8) for key in RATES if key in table}
    return sizes | {key: float(f"{rate:.2g}") for key, rate in rates.items()}
