"""One configuration with several seeds: a folder of run folders, seed-0 and so on."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, overload

import numpy as np

from covey.config import code, places, trust, versions
from covey.config.file import Config
from covey.config.plan import Plan, plan_run
from covey.envs.source import Environment
from covey.errors import InputError, Interrupted, command
from covey.learners.policy import TeamPolicy
from covey.play.evaluate import Figures
from covey.play.result import Result
from covey.run import Run
from covey.settings.base import Settings
from covey.store.folder import Place, RunFolder
from covey.store.logs import as_columns, read_metrics
from covey.store.seeds import seed_folders, split_at
from covey.studies import lockstep
from covey.studies.reuse import differences
from covey.studies.seeds_file import SeedCount, SeedsFile, read_seeds_file, write_seeds_file
from covey.studies.study import in_processes, raise_failures, run_study
from covey.studies.trial import Trial
from covey.system import machine
from covey.system.compiler import single_precision
from covey.system.sources import pinning
from covey.training import launch
from covey.training.on_cluster import ONE_RUN
from covey.training.session import Callback


class _Asked(Settings):
    seeds: SeedCount


class Seeds(Sequence[Run]):
    """The runs of `covey.train(..., seeds=K)`, in the order of their seeds."""

    def __init__(self, path: Place, env: Environment | None = None) -> None:
        (self.path, self._suffix), self._env = split_at(path), env
        self._name = str(self.path) + self._suffix
        self._find_runs()

    def __repr__(self) -> str:
        return f"covey.open({self._name!r})"

    def _repr_html_(self) -> str:
        return "".join(run._repr_html_() for run in self)

    @property
    def metrics(self) -> dict[str, np.ndarray]:
        """Every seed's metrics.csv, one after another, with a column of `seed`s."""
        logs = {seed: read_metrics(RunFolder(path).metrics) for seed, path in self._folders.items()}
        return as_columns([row | {"seed": seed} for seed, rows in logs.items() for row in rows])

    def __len__(self) -> int:
        return len(self._runs)

    @overload
    def __getitem__(self, index: int) -> Run: ...
    @overload
    def __getitem__(self, index: slice) -> list[Run]: ...
    def __getitem__(self, index: int | slice) -> Run | list[Run]:
        return self._runs[index]

    @single_precision()
    def resume(
        self,
        steps: int | str | None = None,
        *,
        env: str | None = None,
        callback: Callback | None = None,
        quiet: bool = False,
        accept_changes: bool = False,
        ray: str | None = None,
    ) -> "Seeds":
        """Train every seed that isn't finished. See `Run.resume`."""
        if ray:
            raise InputError(ONE_RUN)
        if self._suffix:
            raise InputError(f"Only whole runs can be resumed. Leave out {self._suffix}.")
        again = command("resume", self.path)
        with RunFolder(self.path).locked(), _suggesting_on_interrupt(again):
            configs = self._amend(steps, env, accept_changes)
        trials = [Trial(f.name, f, environment=self._env) for f in self._folders.values()]
        train = lockstep.in_lockstep if lockstep.suits(configs) else in_processes
        runner = partial(train, callback=callback)
        with versions.pinning(configs, self._env):
            failures = run_study(self.path, trials, runner, again, quiet)
        self._find_runs()
        raise_failures(failures, len(trials))
        return self

    @pinning()
    def evaluate(self, episodes: int = 1000, **options: Any) -> Figures:
        """The means over seeds, and each seed's figures under `seeds`. See `Run.evaluate`."""
        runs = dict(zip(self._folders, self, strict=True))
        played = {seed: runs[seed].play(episodes, **options) for seed in _to_pool(self.path)}
        figures = pool({seed: each.figures for seed, each in played.items()})
        result = Result([each.played for each in played.values()], are_seeds=True)
        return figures | {"intervals": result.intervals()}

    def _find_runs(self) -> None:
        self._folders = seed_folders(self.path)
        self._runs = [Run(f"{path}{self._suffix}", self._env) for path in self._folders.values()]

    def _amend(
        self, steps: int | str | None, env: str | None, accept_changes: bool
    ) -> list[Config]:
        """Store the changes, make the folders of any missing seeds, and return every config.

        seeds.toml is written first, so that new steps reach every seed even after an interruption.
        """
        self._find_runs()
        folders = [RunFolder(path) for path in self._folders.values()]
        configs = [
            launch.amended(folder, steps, env, self._env, accept_changes) for folder in folders
        ]
        listed = _listed(self.path) or SeedsFile(configs[0], tuple(self._folders))
        config, plan = launch.with_changes(listed.config, steps, env), None
        if missing := [seed for seed in listed.seeds if seed not in self._folders]:
            named = code.places_in(config.model_dump()) if env else trust.code_of(config)
            trust.require(RunFolder(self.path), config, named)
            trust.require_interpreter(RunFolder(self.path), config)
            places.look_where_started(config)
            plan = plan_run(config.algorithm, self._env or config.environment, config.model_dump())
            plan = replace(plan, config=config.model_copy(update={"files": plan.config.files}))
        elif env:
            launch.replan(folders[0], configs[0], None)
        if steps is not None or env:
            write_seeds_file(self.path, listed._replace(config=config))
        for folder, own in zip(folders, configs, strict=True):
            if steps is not None or env or accept_changes or own.steps < config.steps:
                launch.store_config(folder, launch.with_changes(own, max(own.steps, config.steps)))
        if plan:
            _create(self.path, plan, launch.validate(plan).inherited, missing)
        self._find_runs()
        return [places.read_run_config(RunFolder(path)) for path in self._folders.values()]


def _listed(path: Path) -> SeedsFile | None:
    """Read seeds.toml. If some seeds have folders, damage to it is only warned of."""
    try:
        return read_seeds_file(path)
    except InputError as error:
        if not seed_folders(path):
            raise
        warnings.warn(f"{error} The seeds that have folders are taken to be all.", stacklevel=1)
        return None


@contextmanager
def _suggesting_on_interrupt(again: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Interrupted(f"Interrupted before training began. Go on with: {again}") from None


def pool(by_seed: dict[int, Figures]) -> Figures:
    """Returns the seeds' evaluations as one, with each seed's own under `seeds`."""
    each = list(by_seed.values())
    pooled: Figures = {"episodes": each[0]["episodes"]}
    for part in ("return", "metrics", "team_return"):
        tables = [figures.get(part, {}) for figures in each]
        names = dict.fromkeys(name for table in tables for name in table)
        pooled[part] = {name: fmean(x[name] for x in tables if name in x) for name in names}
    pooled["episodes_cut"] = sum(figures.get("episodes_cut", 0) for figures in each)
    if limits := [figures["cut_by"] for figures in each if "cut_by" in figures]:
        pooled["cut_by"] = limits[0]
    pooled["distinct_episodes"] = min(x.get("distinct_episodes") or x["episodes"] for x in each)
    shared = [figures.get("shared_reward", []) for figures in each]
    pooled["shared_reward"] = [team for team in shared[0] if all(team in x for x in shared)]
    return pooled | {"seeds": {str(seed): figures for seed, figures in by_seed.items()}}


def seeds_to_pool(path: Place) -> list[str]:
    """Returns the policies whose scores make the folder's, each with its @best or @STEP."""
    return [f"{folder}{split_at(path)[1]}" for folder in _to_pool(path).values()]


def _to_pool(path: Place) -> dict[int, Path]:
    """Returns the trained seeds' folders. They must be of one version, and have one config."""
    trained = _trained(path)
    configs = {x.name: places.read_run_config(RunFolder(x)) for x in trained.values()}
    (first, config), *others = configs.items()
    for name, other in others:
        if keys := [key for key in differences(config, other) if key != "steps"]:
            raise InputError(
                f"In {path}, {name} has another {keys[0]} than {first}, so they have no common "
                "score. Name each seed's folder on its own."
            )
    return trained


def holds_seeds(path: Place) -> bool:
    return bool(seed_folders(path)) or RunFolder(split_at(path)[0]).seeds_file.exists()


def each_run(path: Place) -> list[str]:
    """Returns the run itself, or each trained seed of a folder of seeds."""
    if not holds_seeds(path):
        return [str(path)]
    return [f"{folder}{split_at(path)[1]}" for folder in _trained(path).values()]


def _trained(path: Place) -> dict[int, Path]:
    """Returns the folders of the seeds that have been evaluated, and warns of unfinished ones."""
    folders, parent = seed_folders(path), split_at(path)[0]
    trained = {s: f for s, f in folders.items() if any(RunFolder(f).snapshot_steps())}
    again = command("resume", parent)
    if not trained:
        raise InputError(f"No seed in {path} has been trained yet. Go on with: {again}")
    if listed := _listed(parent):
        folders = {seed: parent / f"seed-{seed}" for seed in listed.seeds} | folders
    if unfinished := [f.name for f in folders.values() if not Trial(f.name, f).finished]:
        warnings.warn(
            f"Unfinished: {', '.join(unfinished)}. {len(folders) - len(trained)} of them, with no "
            f"evaluation yet, are left out. Go on with: {again}",
            stacklevel=1,
        )
    return trained


def cores_for_each(seeds: int) -> int:
    return max(machine.cores() // _Asked.parse({"seeds": seeds}).seeds, 1)


def create_seeds(plan: Plan, count: int, out: Place | None) -> Path:
    """Write every seed's folder at once, so that all that is left is to resume them."""
    first = plan.config.seed
    seeds = tuple(range(first, first + _Asked.parse({"seeds": count}).seeds))
    Config.parse(plan.config.model_dump() | {"seed": seeds[-1]})
    if out is not None:
        RunFolder(out).refuse_if_taken()
    inherited, parent = launch.validate(plan).inherited, launch.claim(plan, out)
    with parent.locked():
        parent.refuse_if_taken()
        write_seeds_file(parent.path, SeedsFile(plan.config, seeds))
        with _suggesting_on_interrupt(command("resume", parent.path)):
            _create(parent.path, plan, inherited, seeds)
    return parent.path


def _create(path: Path, plan: Plan, inherited: dict[int, TeamPolicy], seeds: Iterable[int]) -> None:
    for seed in seeds:
        folder = RunFolder(path / f"seed-{seed}")
        config = plan.config.model_copy(update={"seed": seed})
        if any(folder.snapshot_steps()) or folder.checkpoint_steps():
            raise InputError(
                f"{folder.config} is missing. Copy another seed's there, and set seed = {seed}."
            )
        with folder.writing():
            launch.create(folder, replace(plan, config=config), inherited)
