"""A run's config, as users give it and as config.toml holds it."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from covey.errors import prefaced
from covey.settings.base import (
    Count,
    Fraction,
    NonNegative,
    Number,
    Positive,
    Seed,
    Settings,
    Whole,
)
from covey.settings.text import Table, read_toml, to_toml
from covey.store.migrations import files_before_7, upgrade_config
from covey.store.tensors import FORMAT, check_format
from covey.workers.pool import WorkerSettings

TABLES = ("env", "algo", "team", "run")
DEFAULT_STEPS = 1_000_000
EpisodeCount = Annotated[Count, Field(le=10_000_000)]
Digests = Annotated[list[str], Field(min_length=1)]


class RunSettings(Settings):
    num_envs: Annotated[Count, Field(le=1_000_000)] = 64
    """Copies of the environment that run side by side."""
    rollout_length: Annotated[Count, Field(le=100_000)] = 26
    """Moves of each copy between updates. Starting a new episode takes one of them."""
    horizon: Whole = 0
    """Steps over which the schedules run; 0 takes the steps that the run starts with."""
    evaluations: Count = 40
    """Evaluations in each horizon. Each gives a row of the logs and a snapshot."""
    eval_episodes: EpisodeCount = 256
    """Episodes in each of those evaluations."""
    eval_sample: bool = False
    """Have those evaluations draw their actions, and not take the likeliest."""
    eval_env: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Other env settings for those evaluations, so that the best snapshot goes by held-out ones."""
    eval_step_limit: Count = 10_000
    """Steps after which an evaluated or rendered episode is cut short, if it has no limit."""
    checkpoint_seconds: NonNegative = 60.0
    """Time between checkpoints."""
    workers: Annotated[Whole, Field(le=1024)] = 0
    """Processes that step a Python environment; 0 steps it in covey's own."""
    worker_timeout: Annotated[Positive, Field(le=1e6)] = 60.0
    """Seconds that a worker may take to step all its copies once, before it counts as hung."""
    worker_restarts: Whole = 3
    """How often a worker that dies or hangs is replaced, before the run fails."""
    python: str = ""
    """The interpreter that workers run in. It needs the environment's packages, and not covey's."""
    vary: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """By env setting, a list or {low=, high=}. Each training episode gets a draw from it."""
    limits: dict[str, Number] = {}  # noqa: RUF012 (pydantic copies it)
    """By the name of a number in each step's infos, the most that its episode sum may average."""
    infos: tuple[str, ...] = Field((), validate_default=True)
    """Numbers of each step's infos that reach hooks and records. Their sums become metrics."""
    roles: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)
    """By role, a pattern such as car*. Agents whose names match it take that role."""
    team_reward: Literal["own", "sum", "mean"] = "own"
    """What each agent learns from: its own reward, or the sum or the mean of its team's."""
    self_play: bool = False
    """Train the sides against one another, and against one another's past."""
    share_policy: bool = False
    """In self-play, let sides with the same spaces share one policy: the game is symmetric."""
    pool_share: Fraction = 0.25
    """In self-play, the part of the copies in which a side plays past snapshots."""
    pool_size: Annotated[Count, Field(le=1000)] = 32
    """How many snapshots self-play keeps, or --team takes from a folder of seeds."""
    shaping: Fraction = 0.6
    """The part of the horizon over which an environment's shaped reward fades; 0 ignores it."""
    presets: bool = True
    """Use the settings that are known to suit this environment; false treats it as a new one."""
    width: Annotated[Whole, Field(le=1024)] = 0
    """Times a CPU's copies and batches that the defaults take; 0 takes up to 32 on a GPU."""
    kernels: Literal["auto", "native", "xla"] = "auto"
    """Train with covey's own CPU kernels, or with XLA's alone; auto takes covey's if it can."""
    wandb_project: str = ""
    """Also log to this Weights & Biases project. It needs the wandb extra."""

    @field_validator("infos")
    @classmethod
    def _with_limited(cls, infos: tuple[str, ...], known: ValidationInfo) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*infos, *known.data.get("limits", ())]))

    @property
    def worker_settings(self) -> WorkerSettings:
        return WorkerSettings(self.workers, self.worker_timeout, self.worker_restarts)


class Config(Settings):
    """A run's whole config. The environment and the algorithms check their own tables."""

    format: int = FORMAT
    algorithm: str
    environment: str
    steps: Count = DEFAULT_STEPS
    seed: Seed = 0
    init: str = ""
    data: str = ""
    data_digest: str = ""
    started_in: str = ""  # the working folder, from which a user's environment may read files
    from_run: dict[str, str] = Field(default_factory=dict)  # see places.py
    files: dict[str, Digests] = Field(default_factory=dict)  # see versions.py
    teams: dict[str, str] = Field(default_factory=dict)
    env: dict[str, Any] = Field(default_factory=dict)
    algo: dict[str, Any] = Field(default_factory=dict)
    team: dict[str, dict[str, Any]] = Field(default_factory=dict)
    run: dict[str, Any] = Field(default_factory=dict)

    def to_toml(self) -> bytes:
        kept = {key: x for key, x in self if x not in ("", {}) or key == "environment"}
        return to_toml(kept).encode()


def read_config_table(path: Path) -> Table:
    table = read_toml(path)
    check_format(table.get("format", FORMAT), path)
    return upgrade_config(table)


def read_config(path: Path) -> Config:
    table = read_config_table(path)
    with prefaced(f"{path} is damaged."):
        config = Config.parse(table)
    if config.format < 7:
        return config.model_copy(update={"files": files_before_7(path.parent / "code")})
    return config
