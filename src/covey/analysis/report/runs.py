"""Finds runs, and sorts them by environment and into variants that differ only in seed."""

import json
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from covey.config import code
from covey.config.file import Config, read_config
from covey.errors import InputError
from covey.settings.text import Table, flatten
from covey.store.folder import Place, RunFolder
from covey.store.logs import Row, read_metrics
from covey.system.importing import short_name

# These change what is logged or how fast, and not what is learnt.
INCIDENTAL = (
    "run.checkpoint",
    "run.worker",
    "run.eval",
    "run.wandb",
    "run.presets",  # its effects are in the other settings
    "seed",
    "format",
    "started",
    "from_run",
)
MOST_IN_A_LABEL = 3
NAMELESS = ("callable:<lambda>", "callable:partial")


@dataclass(frozen=True)
class Logged:
    path: Path
    config: Config
    rows: list[Row]
    label: str = ""  # as the user gave it

    @property
    def finished(self) -> bool:
        return self.rows[-1]["steps"] >= self.config.steps

    def series(self, axis: str, column: str) -> np.ndarray:
        return np.array([(r[axis], r[column]) for r in self.rows if column in r]).reshape(-1, 2).T


@dataclass(frozen=True)
class Variant:
    label: str
    settings: Table  # by dotted key
    runs: list[Logged]

    def finals(self, column: str) -> list[float]:
        return [run.rows[-1][column] for run in self.runs if column in run.rows[-1]]


@dataclass(frozen=True)
class Comparison:
    """The variants that were trained in one environment."""

    environment: str
    variants: list[Variant]

    @property
    def columns(self) -> list[str]:
        """Each team's return, and the win rate where there is one."""
        names = dict.fromkeys(n for v in self.variants for run in v.runs for n in run.rows[-1])
        returns = [name for name in names if name.startswith("eval/return/")]
        return returns + [name for name in names if name == "eval/metrics/win_rate"]


def find_runs(places: Iterable[Place]) -> list[Logged]:
    """Each place is a run, or a folder with runs anywhere below it, after any `LABEL=`."""
    found: dict[tuple[str, Path], Logged] = {}
    for label, place in map(_labelled, places):
        folder = RunFolder(place)
        below = (
            [] if folder.config.exists() else sorted(folder.path.rglob("policies/0.safetensors"))
        )
        for path in [file.parent.parent for file in below] or [RunFolder.existing(place).path]:
            run = RunFolder(path)
            logged = Logged(path, read_config(run.config), read_metrics(run.metrics), label)
            found.setdefault((label, path.resolve()), logged)
    labelled = {path for label, path in found if label}
    runs = [run for (label, path), run in found.items() if label or path not in labelled]
    if not any(run.rows for run in runs):
        raise InputError("None of these runs has an evaluation yet, so there is nothing to report.")
    if sum(run.config.environment in NAMELESS for run in runs) > 1:
        warnings.warn(
            "Runs on a lambda or a partial are taken to share one environment. "
            "To keep environments apart, train on functions with names of their own.",
            stacklevel=1,
        )
    return runs


def _labelled(place: Place) -> tuple[str, str]:
    """Either part may hold "=", so the split is at the first that leaves a folder."""
    text = str(place)
    splits = [("", text), *((text[:i], text[i + 1 :]) for i, x in enumerate(text) if x == "=")]
    exists = (each for each in splits if each[1] and RunFolder(each[1]).path.exists())
    return next(exists, splits[-1])


def distinct(runs: Sequence[Logged]) -> list[Logged]:
    """Those that have an evaluation. Of repeats of one seed, only the one that got furthest."""
    kept: dict[str, Logged] = {}
    for run in sorted((run for run in runs if run.rows), key=lambda run: -run.rows[-1]["steps"]):
        c = run.config
        kept.setdefault(_key([c.environment, c.env, run.label, _settings(run), c.seed]), run)
    chosen = {(run.label, run.path) for run in kept.values()}
    return [run for run in runs if (run.label, run.path) in chosen]


def compare(runs: Sequence[Logged]) -> list[Comparison]:
    worlds: dict[str, dict[str, list[Logged]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        world = _key([run.config.environment, run.config.env])
        worlds[world][_key([run.label, _settings(run)])].append(run)
    configs = [next(iter(groups.values()))[0].config for groups in worlds.values()]
    titles = _labels([c.environment for c in configs], [flatten({"env": c.env}) for c in configs])
    comparisons = []
    for title, groups in zip(titles, worlds.values(), strict=True):
        for group in groups.values():
            if len({code.digest(RunFolder(run.path)) for run in group}) > 1:
                warnings.warn(
                    f"The runs labelled {group[0].label} had different versions of your code.",
                    stacklevel=1,
                )
        firsts = [group[0] for group in groups.values()]
        settings = [_settings(run) for run in firsts]
        names = [run.label or short_name(run.config.algorithm) for run in firsts]
        variants = list(map(Variant, _labels(names, settings), settings, groups.values()))
        if not any(run.label for run in firsts):  # otherwise they keep the user's order
            variants.sort(key=lambda each: each.label)
        comparisons.append(Comparison(title, variants))
    return comparisons


def differing(tables: Sequence[Table]) -> list[str]:
    keys = dict.fromkeys(key for table in tables for key in table)
    return [key for key in keys if any(t.get(key) != tables[0].get(key) for t in tables)]


def _key(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _settings(run: Logged) -> Table:
    """A user's file counts by its name and its content, wherever it was."""
    config = run.config
    table = config.model_dump(exclude={"environment", "env"})
    dotted = flatten(code.located(table, lambda place: Path(place).name))
    if not run.label:
        dotted["code"] = code.digest(RunFolder(run.path))
    if config.run.get("horizon") == config.steps:
        del dotted["run.horizon"]
    return {key: x for key, x in dotted.items() if not key.startswith(INCIDENTAL) and x != ""}


def _labels(names: Sequence[str], tables: Sequence[Table]) -> list[str]:
    """Each name, with what tells it from the others of that name."""
    labels = []
    counted: Counter[str] = Counter()
    for name, table in zip(names, tables, strict=True):
        keys = differing([t for other, t in zip(names, tables, strict=True) if other == name])
        counted[name] += 1
        told = [f"{key.removeprefix('algo.')}={table[key]}" for key in keys if key in table]
        told = told if len(keys) <= MOST_IN_A_LABEL else [f"#{counted[name]}"]
        labels.append(" ".join([name, *told]))
    return labels
