"""One run of a study."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from covey.config.file import Config, read_config
from covey.envs.source import Environment
from covey.errors import CoveyError
from covey.store.folder import RunFolder
from covey.store.logs import read_metrics
from covey.store.policies import steps_of
from covey.training.recorder import read_summary


@dataclass(frozen=True)
class Trial:
    name: str
    path: Path
    config: Config | None = None  # what to start, if the folder holds no run yet
    environment: Environment | None = None  # a callable, which no config can name
    sources: dict[str, bytes] = field(default_factory=dict)  # see `versions.pinning`
    afresh: bool = False  # if it was killed it starts over, since it wouldn't go on exactly
    size: int = 0  # the bytes that it needs, where that is known
    claim: Path | None = None  # the lock by which processes share out a sweep

    @contextmanager
    def claimed(self) -> Iterator[bool]:
        """Yields whether it is ours to train. The claim ends even if this process is killed."""
        if not self.claim:
            yield True
            return
        with ExitStack() as held:
            self.claim.parent.mkdir(exist_ok=True)
            try:
                held.enter_context(FileLock(self.claim, timeout=0))
            except Timeout:
                yield False
            else:
                yield not self.finished

    @property
    def is_free(self) -> bool:
        with self.claimed() as ours:
            return ours

    def to_start(self) -> Config | None:
        """Returns the config to start with. The trial's own process asks, at the last moment."""
        return self.config

    def stops(self, figures: dict[str, Any]) -> bool:
        """Whether to give up after this evaluation. The trial's own process asks."""
        return False

    @property
    def was_killed(self) -> bool:
        with suppress(CoveyError):
            return read_summary(RunFolder(self.path))["status"] == "running"
        return False

    @property
    def finished(self) -> bool:
        """Whether it has made all its steps, and has its last policy and its last row of logs."""
        folder = RunFolder(self.path)
        with suppress(CoveyError, KeyError):
            summary, total = read_summary(folder), read_config(folder.config).steps
            done = summary["status"] == "finished" and summary["steps"] >= total
            rows = read_metrics(folder.metrics)[-1:] if done else []
            return any(row["steps"] == summary["steps"] == steps_of(folder.policy) for row in rows)
        return False


def seed_trial(out: Path, variant: str, config: Config, seed: int) -> Trial:
    name = f"{variant}/seed-{seed}"
    return Trial(name, out.absolute() / name, config.model_copy(update={"seed": seed}))
