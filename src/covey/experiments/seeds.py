"""One configuration with several seeds: a folder of run folders, seed-0 and so on."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, overload

from pydantic import Field

from covey.config.file import Config
from covey.config.plan import Plan
from covey.envs.source import Environment
from covey.errors import InputError, command
from covey.experiments import lockstep
from covey.experiments.study import conduct, in_processes, raise_failures
from covey.experiments.trial import Trial
from covey.play.evaluate import Figures
from covey.run import Run
from covey.settings.base import Count, Settings
from covey.store.files import write_bytes
from covey.store.folder import Place, RunFolder
from covey.training import launch
from covey.training.loop import Callback


class _Asked(Settings):
    seeds: Annotated[Count, Field(le=1000)]


class Seeds(Sequence[Run]):
    """The runs of `covey.train(..., seeds=K)`, in the order of their seeds."""

    def __init__(self, path: Place, env: Environment | None = None) -> None:
        self._folders, self._env = seed_folders(path), env
        self.path, self._suffix = _split(path)
        self._runs = [Run(f"{folder}{self._suffix}", env) for folder in self._folders.values()]

    def __repr__(self) -> str:
        return f"covey.open({str(self.path) + self._suffix!r})"

    def __len__(self) -> int:
        return len(self._runs)

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> list[Run]: ...
    def __getitem__(self, index: int | slice) -> Run | list[Run]:
        return self._runs[index]

    def resume(
        self,
        steps: int | str | None = None,
        *,
        callback: Callback | None = None,
        quiet: bool = False,
    ) -> "Seeds":
        """Train every seed that isn't finished. `steps` is the new total of each."""
        if self._suffix:
            raise InputError(f"Only whole runs can be resumed. Leave out {self._suffix}.")
        folders = [RunFolder(path) for path in self._folders.values()]
        configs = [launch.with_total(folder, steps) for folder in folders]
        if steps is not None:
            with RunFolder(self.path).locked():
                for folder, config in zip(folders, configs, strict=True):
                    write_bytes(folder.config, config.to_toml())
        trials = [Trial(f.path.name, f.path, environment=self._env) for f in folders]
        runner = lockstep.in_lockstep if lockstep.suits(configs) else in_processes
        again = command("resume", self.path)
        failures = conduct(self.path, trials, partial(runner, callback=callback), again, quiet)
        self._runs = [Run(folder.path, self._env) for folder in folders]
        raise_failures(failures, len(trials))
        return self

    def evaluate(self, episodes: int = 1000, **options: Any) -> Figures:
        """The means over seeds, and each seed's figures under `seeds`. See `Run.evaluate`."""
        runs = dict(zip(self._folders, self, strict=True))
        return pool(
            {seed: runs[seed].evaluate(episodes, **options) for seed in _trained(self.path)}
        )


def pool(by_seed: dict[int, Figures]) -> Figures:
    each = list(by_seed.values())
    means = {
        part: {
            name: fmean(figures[part][name] for figures in each if name in figures.get(part, ()))
            for name in dict.fromkeys(name for figures in each for name in figures.get(part, ()))
        }
        for part in ("return", "metrics", "team_return")
    }
    cut: Figures = {"episodes_cut": sum(figures.get("episodes_cut", 0) for figures in each)}
    cut |= next(({"cut_by": figures["cut_by"]} for figures in each if "cut_by" in figures), {})
    seeds = {str(seed): figures for seed, figures in by_seed.items()}
    return {"episodes": each[0]["episodes"], **means, **cut, "seeds": seeds}


def seed_folders(path: Place) -> dict[int, Path]:
    """By seed, the runs in a folder that isn't a run itself."""
    parent = _split(path)[0]
    if RunFolder(parent).config.exists():
        return {}
    found = {file.parent.name[5:]: file.parent for file in parent.glob("seed-*/config.toml")}
    return dict(sorted((int(seed), folder) for seed, folder in found.items() if seed.isdecimal()))


def each_run(path: Place) -> list[str]:
    """The run itself, or each of its seeds that has a policy to show."""
    if not seed_folders(path):
        return [str(path)]
    return [f"{folder}{_split(path)[1]}" for folder in _trained(path).values()]


def _trained(path: Place) -> dict[int, Path]:
    """The seeds that have been evaluated. It warns of any that aren't finished."""
    folders = seed_folders(path)
    trained = {s: f for s, f in folders.items() if any(RunFolder(f).snapshot_steps())}
    again = command("resume", _split(path)[0])
    if not trained:
        raise InputError(f"No seed in {path} has been trained yet. Go on with: {again}")
    if unfinished := [f.name for f in folders.values() if not Trial(f.name, f).finished]:
        warnings.warn(
            f"Unfinished: {', '.join(unfinished)}. {len(folders) - len(trained)} of them, with no "
            f"evaluation yet, are left out. Go on with: {again}",
            stacklevel=1,
        )
    return trained


def create_seeds(plan: Plan, count: int, out: Place | None) -> Path:
    """Write every seed's folder at once, so that all that is left is to resume them."""
    first, config = plan.config.seed, plan.config.model_dump()
    seeds = range(first, first + _Asked.parse({"seeds": count}).seeds)
    configs = [Config.parse(config | {"seed": seed}) for seed in seeds]
    if out is not None:
        RunFolder(out).refuse_if_taken()
    _, inherited = launch.validate(plan)
    parent = launch.claim(plan, out)
    with parent.locked():
        parent.refuse_if_taken()
        for each in configs:
            folder = RunFolder(parent.path / f"seed-{each.seed}")
            with folder.writing():
                launch.create(folder, replace(plan, config=each), inherited)
    return parent.path


def _split(path: Place) -> tuple[Path, str]:
    """The folder, and any @best or @STEP after it."""
    whole = Path(path).expanduser()
    place, at, which = str(whole).rpartition("@")
    return (Path(place), at + which) if at and not whole.exists() else (whole, "")
