"""Finds runs, and sorts them by environment and into variants that differ only in seed."""

import json
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from covey.analysis import comparison
from covey.config import code
from covey.config.file import Config, read_config
from covey.config.versions import version
from covey.envs.source import environment_name, place_of
from covey.errors import CoveyError
from covey.settings.text import Table, flatten
from covey.store.curve import from_step_0
from covey.store.folder import Place, RunFolder
from covey.store.logs import AGAINST, Row, read_metrics
from covey.store.migrations import had_other_rules
from covey.system.importing import short_name
from covey.training.recorder import read_summary

# These change what is logged or how fast, and neither what is learnt nor how it is scored.
INCIDENTAL = (
    "run.checkpoint",
    "run.worker",
    "run.evaluations",
    "run.eval_episodes",
    "run.wandb",
    "run.presets",  # its effects are in the other settings
    "seed",
    "format",
    "started",
    "from_run",
)
MOST_IN_A_LABEL = 3
NAMELESS = ("callable:<lambda>", "callable:partial")
AGAINST_RANDOM = f"{AGAINST}random/"  # the one opponent that is the same for every run
WIN_RATE = "eval/metrics/win_rate"


@dataclass(frozen=True)
class Logged:
    """A run, as far as its config, logs and summary tell of it."""

    path: Path
    config: Config
    rows: list[Row]
    label: str = ""  # as the user gave it
    levels: dict[str, Row] = field(default_factory=dict)
    central: bool = False  # whether any of its teams acts centrally

    @property
    def finished(self) -> bool:
        return self.rows[-1]["steps"] >= self.config.steps

    @cached_property
    def scores(self) -> Row:
        """Its last evaluation. In self-play, only that against a fixed opponent counts."""
        wanted = [AGAINST_RANDOM]
        wanted += [] if self.config.run.get("self_play") else ["eval/return/", "eval/metrics/"]
        return {k: x for kind in wanted for k, x in self.rows[-1].items() if k.startswith(kind)}

    @cached_property
    def world(self) -> Table:
        """What tells its environment from others. A file counts by its content, wherever it was."""
        config, files = self.config, version(self.config, of_env=True)
        place = place_of(config.environment)
        name = config.environment.replace(place, Path(place).name) if files else config.environment
        settings = flatten({"env": config.env, "eval_env": config.run.get("eval_env", {})})
        rules = {"rules": "older"} if had_other_rules(config.format, config.env) else {}
        return {"environment": name, "version": files} | rules | settings

    @cached_property
    def settings(self) -> Table:
        """What tells it from other variants in that environment."""
        config = self.config
        table = config.model_dump(
            exclude={"environment": True, "env": True, "files": True, "run": {"eval_env"}}
        )
        dotted = flatten(code.located(table, lambda place: Path(place).name))
        dotted["code"] = version(config, of_env=False)
        if config.run.get("horizon") == config.steps:
            del dotted["run.horizon"]
        return {key: x for key, x in dotted.items() if not key.startswith(INCIDENTAL) and x != ""}

    def series(self, axis: str, column: str) -> np.ndarray:
        rows = from_step_0(self.rows, self.levels)
        return np.array([(r[axis], r[column]) for r in rows if column in r]).reshape(-1, 2).T


@dataclass(frozen=True)
class Variant:
    label: str
    settings: Table  # by dotted key
    runs: list[Logged]

    def finals(self, column: str) -> list[float]:
        return [run.scores[column] for run in self.runs if column in run.scores]


@dataclass(frozen=True)
class Task:
    """The variants that were trained in one environment."""

    title: str
    variants: list[Variant]

    @cached_property
    def columns(self) -> list[str]:
        """The scores' columns: returns against random play, learners' returns, others', metrics."""
        runs = [run for variant in self.variants for run in variant.runs]
        learning = {x.split("/")[1] for run in runs for x in run.rows[-1] if x.startswith("learn/")}
        learners = [f"eval/return/{team}" for team in learning]

        def is_later(name: str) -> list[bool]:
            kinds = AGAINST_RANDOM, "eval/return/", WIN_RATE
            return [*(not name.startswith(kind) for kind in kinds), name not in learners]

        return sorted(dict.fromkeys(name for run in runs for name in run.scores), key=is_later)

    @property
    def main_column(self) -> str:
        has_rivals = self.columns[0].startswith(AGAINST)
        return WIN_RATE if WIN_RATE in self.columns and not has_rivals else self.columns[0]


def find_runs(places: Iterable[Place]) -> list[Logged]:
    """Read the runs at or below each place. A place may begin with `LABEL=`."""
    found: dict[tuple[str, Path], Logged] = {}
    for label, place in map(_labelled, places):
        for path in _runs_in(place):
            found.setdefault((label, path.resolve()), _read(RunFolder(path), label))
    labelled = {path for label, path in found if label}
    runs = [run for (label, path), run in found.items() if label or path not in labelled]
    if sum(run.config.environment in NAMELESS for run in runs) > 1:
        warnings.warn(
            "Runs on a lambda or a partial are taken to share one environment. "
            "To keep environments apart, train on functions with names of their own.",
            stacklevel=1,
        )
    return runs


def find_comparisons(places: Iterable[Place]) -> dict[Path, str]:
    """Returns the files that `covey compare` wrote below the places, each with any label."""
    found: dict[Path, tuple[Path, str]] = {}
    for label, place in map(_labelled, places):
        for file in sorted(RunFolder(place).path.rglob(comparison.FILE)):
            found.setdefault(file.resolve(), (file, label))
    return dict(found.values())


def _runs_in(place: Place) -> list[Path]:
    """Returns the run itself, or those below it. A place with nothing to report is refused."""
    if not (folder := RunFolder(place)).config.exists():
        below = sorted(folder.path.rglob("policies/0.safetensors"))
        if below or find_comparisons([place]):
            return [file.parent.parent for file in below]
    return [RunFolder.existing(place).path]


def _read(folder: RunFolder, label: str) -> Logged:
    summary = {}
    with suppress(CoveyError):  # a run that was killed early has no summary
        summary = read_summary(folder)
    config, rows = read_config(folder.config), read_metrics(folder.metrics)
    return Logged(folder.path, config, rows, label, summary.get("levels", {}), "central" in summary)


def _labelled(place: Place) -> tuple[str, str]:
    """Split LABEL=PLACE. Both may hold "=", so it splits at the first that leaves a folder."""
    text = str(place)
    splits = [("", text), *((text[:i], text[i + 1 :]) for i, x in enumerate(text) if x == "=")]
    exists = (each for each in splits if each[1] and RunFolder(each[1]).path.exists())
    return next(exists, splits[-1])


def distinct(runs: Sequence[Logged]) -> tuple[list[Logged], list[Logged]]:
    """Returns the runs to keep, and the repeats. Of one seed's runs, the furthest is kept."""
    best: dict[str, Logged] = {}
    for run in sorted(runs, key=lambda run: -run.rows[-1]["steps"]):
        best.setdefault(_key([run.world, run.label, run.settings, run.config.seed]), run)
    kept = {id(run) for run in best.values()}
    return [run for run in runs if id(run) in kept], [run for run in runs if id(run) not in kept]


def by_task(runs: Sequence[Logged]) -> list[Task]:
    worlds: dict[str, dict[str, list[Logged]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        worlds[_key(run.world)][_key([run.label, run.settings])].append(run)
    examples = [next(iter(groups.values()))[0] for groups in worlds.values()]
    names = [environment_name(run.config.environment) for run in examples]
    titles, tasks = _labels(names, [run.world for run in examples]), []
    for title, groups in zip(titles, worlds.values(), strict=True):
        firsts = [group[0] for group in groups.values()]
        settings = [run.settings for run in firsts]
        names = [run.label or short_name(run.config.algorithm) for run in firsts]
        variants = list(map(Variant, _labels(names, settings), settings, groups.values()))
        if not any(run.label for run in firsts):  # otherwise they keep the user's order
            variants.sort(key=lambda each: each.label)
        tasks.append(Task(title, variants))
    return tasks


def differing(tables: Sequence[Table]) -> list[str]:
    """Returns the keys that differ, but for `algo.*` ones that some algorithms merely lack."""
    values = defaultdict(list)
    for table in tables:
        for key, value in table.items():
            values[key].append(_key(value))
    return [
        key
        for key, each in values.items()
        if len({*each}) > 1 or (len(each) < len(tables) and not key.startswith("algo."))
    ]


def _key(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _labels(names: Sequence[str], tables: Sequence[Table]) -> list[str]:
    """Returns each name, with the settings that tell it from the others of that name."""
    namesakes = defaultdict(list)
    for name, table in zip(names, tables, strict=True):
        namesakes[name].append(table)
    keys = {name: differing(each) for name, each in namesakes.items()}
    labels, counted, taken = [], Counter[str](), set[str]()
    for name, table in zip(names, tables, strict=True):
        counted[name] += 1
        told = [
            f"{k.removeprefix('algo.').removeprefix('env.')}={table[k]}"
            for k in keys[name]
            if table.get(k, "") != ""
        ]
        label = " ".join([name, *told])
        if len(keys[name]) > MOST_IN_A_LABEL or label in taken:
            label = f"{name} #{counted[name]}"
        labels.append(label)
        taken.add(label)
    return labels
