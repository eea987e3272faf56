"""A run's config, as users give it and as config.toml holds it."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from covey.errors import prefaced
from covey.hosts.pool import WorkerSettings
from covey.settings.base import Count, NonNegative, Positive, Seed, Settings, Whole
from covey.settings.text import Table, read_toml, to_toml
from covey.store.tensors import FORMAT, check_format

TABLES = ("env", "algo", "team", "run")


class RunSettings(Settings):
    num_envs: Count = 64
    """Copies of the environment that run side by side."""
    rollout_length: Count = 26
    """Moves of each copy between updates. Starting a new episode takes one of them."""
    horizon: Whole = 0
    """Steps over which the schedules run; 0 takes the steps that the run starts with."""
    evaluations: Count = 40
    """Evaluations in each horizon. Each gives a row of the logs and a snapshot."""
    eval_episodes: Count = 256
    """Episodes in each of those evaluations."""
    eval_step_limit: Count = 10_000
    """Steps after which an evaluated or rendered episode is cut short, if it has no limit."""
    checkpoint_seconds: NonNegative = 60.0
    """Time between checkpoints."""
    workers: Whole = 0
    """Processes that step a PettingZoo environment; 0 steps it in covey's own."""
    worker_timeout: Annotated[Positive, Field(le=1e6)] = 60.0
    """Seconds that a worker may take to step all its copies once, before it counts as hung."""
    worker_restarts: Whole = 3
    """How many dead or hung workers are replaced before the run fails."""
    wandb_project: str = ""
    """Also log to this Weights & Biases project. It needs the wandb extra."""

    @property
    def worker_settings(self) -> WorkerSettings:
        return WorkerSettings(self.workers, self.worker_timeout, self.worker_restarts)


class Config(Settings):
    """The tables are checked by those who know their keys: the environment, and the algorithms."""

    format: int = FORMAT
    algorithm: str
    environment: str
    steps: Count = 1_000_000
    seed: Seed = 0
    init: str = ""
    teams: dict[str, str] = Field(default_factory=dict)
    env: dict[str, Any] = Field(default_factory=dict)
    algo: dict[str, Any] = Field(default_factory=dict)
    team: dict[str, dict[str, Any]] = Field(default_factory=dict)
    run: dict[str, Any] = Field(default_factory=dict)

    def to_toml(self) -> bytes:
        return to_toml({key: value for key, value in self if value not in ("", {})}).encode()


def read_config_table(path: Path) -> Table:
    table = read_toml(path)
    check_format(table.get("format", FORMAT), path)
    return table


def read_config(path: Path) -> Config:
    table = read_config_table(path)
    with prefaced(f"{path} is damaged."):
        return Config.parse(table)
