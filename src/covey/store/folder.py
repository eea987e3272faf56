"""Where things are in a run folder, and who may write there."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout

from covey.errors import InputError, brief
from covey.settings.base import parse_count
from covey.store.files import PARTIAL, creating_in, make_folder

Place = str | PathLike[str]


class RunFolder:
    def __init__(self, path: Place) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.toml"
        self.metrics = self.path / "metrics.csv"
        self.curve = self.path / "curve.png"
        self.summary = self.path / "summary.json"
        self.policy = self.path / "policy.safetensors"
        self.policies = self.path / "policies"
        self.best = self.policies / "best.safetensors"
        self.checkpoints = self.path / "checkpoints"
        self.code = self.path / "code"
        self.aside = self.path / "set-aside"
        self.seeds_file = self.path / "seeds.toml"  # in a folder of seeds
        self._lock = self.path / ".lock"

    @classmethod
    def existing(cls, path: Place) -> "RunFolder":
        folder = cls(path)
        if not folder.path.is_dir():
            raise InputError(f"There is no run folder at {folder.path}.")
        if not folder.config.is_file():
            within = sorted(folder.path.glob("*/config.toml"))
            cure = f" Name a run within it, such as {within[0].parent}." if within else ""
            raise InputError(f"{folder.path} isn't a run folder: it has no config.toml.{cure}")
        return folder

    @classmethod
    def unused(cls, *words: str) -> "RunFolder":
        """Claim a new folder under runs/."""
        name = folder_name(*words)
        make_folder(Path("runs"))
        for number in count(1):
            folder = cls(Path("runs", name if number == 1 else f"{name}-{number}"))
            with creating_in(folder.path), suppress(FileExistsError):
                folder.path.mkdir()
                break
        return folder

    def refuse_if_taken(self) -> None:
        has_seeds = self.seeds_file.exists() or any(self.path.glob("seed-*/config.toml"))
        if self.config.exists() or has_seeds:
            raise InputError(
                f"{self.path} already holds a run. Use `covey resume`, or choose another --out."
            )
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Choose another --out.")
        # A start that was killed before it wrote its config leaves these, and nothing of value.
        leftovers = {self._lock, self.policies, self.checkpoints, self.snapshot(0)}
        if any(path not in leftovers and not _is_partial(path) for path in self.path.rglob("*")):
            raise InputError(f"{self.path} isn't empty. Choose another --out.")

    @contextmanager
    def locked(self, patience: float = 0) -> Iterator[None]:
        """Hold the folder's lock. The system lets go of it if this process is killed."""
        lock = FileLock(self._lock, timeout=patience)
        make_folder(self.path)
        with creating_in(self.path):
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"Another process is writing {self.path}. Stop it first."
                ) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self.locked():
            with creating_in(self.path):
                for folder in (self.policies, self.checkpoints):
                    folder.mkdir(exist_ok=True)
                    for path in filter(_is_partial, folder.iterdir()):
                        path.unlink()
            yield

    def snapshot(self, steps: int) -> Path:
        return self.policies / f"{steps}.safetensors"

    def checkpoint(self, steps: int) -> Path:
        return self.checkpoints / f"{steps}.safetensors"

    def snapshot_steps(self) -> list[int]:
        return _numbers_in(self.policies)

    def policy_files(self) -> list[Path]:
        paths = [*map(self.snapshot, self.snapshot_steps()), self.best, self.policy]
        return [path for path in paths if path.exists()]

    def checkpoint_steps(self) -> list[int]:
        return _numbers_in(self.checkpoints)


def folder_name(*words: str) -> str:
    return re.sub(r"[^\w-]+", "-", "-".join(words))


def locate_policy(run: Place) -> tuple[RunFolder, Path]:
    """Returns the folder and the policy file that RUN, RUN@best or RUN@STEP names."""
    place, at, which = str(run).rpartition("@")
    if not at or Path(run).expanduser().exists() or not Path(place).expanduser().is_dir():
        folder = RunFolder(run)
        if folder.path.is_file():
            parent = folder.path.parent
            return RunFolder(parent.parent if parent.name == "policies" else parent), folder.path
        if not folder.policy.exists() and RunFolder.existing(run).snapshot_steps() == [0]:
            return folder, folder.snapshot(0)
        return folder, folder.policy
    folder = RunFolder(place)
    try:
        path = folder.best if which == "best" else _nearest_snapshot(folder, parse_count(which))
    except ValueError:
        raise InputError(f"In {brief(run)}, the part after @ must be `best` or a step.") from None
    if not path.exists():
        steps = ", ".join(map(str, folder.snapshot_steps())) or "none"
        raise InputError(f"{folder.path} has no policy @{which}. Its snapshots' steps: {steps}.")
    return folder, path


def _nearest_snapshot(folder: RunFolder, steps: int) -> Path:
    if steps < 0:
        raise ValueError(steps)
    nearest = min(folder.snapshot_steps(), key=lambda each: abs(each - steps), default=steps)
    if nearest != steps:
        warnings.warn(
            f"{folder.path} has no snapshot at step {steps:,}, so the nearest is taken: "
            f"step {nearest:,}.",
            stacklevel=1,
        )
    return folder.snapshot(nearest)


def _numbers_in(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob("*.safetensors") if path.stem.isdecimal())


def _is_partial(path: Path) -> bool:
    return path.name.startswith(".") and (PARTIAL in path.name or path.name.startswith(".tmp"))
