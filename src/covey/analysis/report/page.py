"""Works out the report's tables, and writes the page and the files beside it."""

import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from importlib.resources import files
from itertools import combinations
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from covey import statistics
from covey.analysis import comparison
from covey.analysis.report import curves, latex
from covey.analysis.report.aggregate import Aggregate, aggregate, write_figures
from covey.analysis.report.baselines import Baselines, play_baselines
from covey.analysis.report.curves import describe_column
from covey.analysis.report.runs import (
    WIN_RATE,
    Task,
    by_task,
    differing,
    distinct,
    find_comparisons,
    find_runs,
)
from covey.config import trust
from covey.errors import CoveyError, InputError, printable
from covey.notebook import embedded
from covey.run import Run
from covey.settings.text import figure
from covey.statistics import Estimate
from covey.store.files import check_suffix, make_folder, write_bytes
from covey.store.folder import Place
from covey.store.logs import metric_name
from covey.store.tables import write_csv
from covey.system.importing import blame

MOST_DRAWN = 20
MOST_PAIRED = 8
MOST_ANIMATED = 3  # environments, since each must be compiled
HEADINGS = {
    "scores": ["environment", "score", "variant", "seeds", "interquartile_mean", "low", "high"],
    "comparisons": ["environment", "score", "first", "second", "probability", "low", "high"],
    "baselines": ["environment", "score", "baseline", "mean", "low", "high"],
    "aggregate": ["variant", "environments", "interquartile_mean", "low", "high"],
    "settings": ["environment", "variant", "setting", "value"],
    "curves": ["environment", "score", "variant", "axis", "at", "seeds", "mean", "low", "high"],
    "runs": ["environment", "variant", "run", "seed", "steps", "score", "value"],
}


def write_report(
    places: Sequence[Place], out: Path, baselines: Mapping[str, str] = {}, animate: bool = False
) -> Path:
    """Write the report's page to `out`, and return the folder of its figures and tables.

    None of the user's code runs, except for `baselines`, or to `animate` runs that need it.
    """
    check_suffix(out, ".html", ".htm")
    runs = find_runs(places)
    compared = [
        (label or str(file.parent), comparison.read_comparison(file))
        for file, label in find_comparisons(places).items()
    ]
    kept, repeats = distinct([run for run in runs if run.rows and run.scores])
    if not (kept or compared):
        raise InputError(
            "None of these runs has an evaluation yet, so there is nothing to report. A run that "
            "learns from data with no environment never has one."
        )
    tasks = by_task(kept)
    played = play_baselines(tasks, baselines)
    report = Report(out.with_name(f"{out.stem}-files"), animate)
    sections = list(map(report.section, tasks, played))
    overall = report.overall(aggregate(tasks))
    report.write_tables()
    pages = Environment(autoescape=True, undefined=StrictUndefined, finalize=_as_text)
    page = pages.from_string(files(__package__).joinpath("page.html").read_text("utf-8")).render(
        sections=sections,
        overall=overall,
        compared=compared,
        runs=len(runs),
        left_out=[run.path for run in runs if not (run.rows and run.scores)],
        repeats=[run.path for run in repeats],
        unfinished=[run.path for run in kept if not run.finished],
        figure=figure,
        title_of=comparison.title_of,
        draw=lambda found, score: _svg(comparison.draw(found, [score], "svg")),
        fewest=statistics.FEWEST,
    )
    write_bytes(out, page.encode(errors="replace"))
    return report.folder


class Report:
    """Makes the parts of the page, and gathers the files that go beside it as it does so."""

    def __init__(self, folder: Path, animate: bool) -> None:
        make_folder(folder)
        self.folder, self._animate, self._sections = folder, animate, 0
        self.tables: dict[str, list[Any]] = {name: [row] for name, row in HEADINGS.items()}
        self._styles = curves.Styles()
        self._latex: dict[str, dict[str, Estimate]] = {}

    def section(self, task: Task, baselines: Baselines) -> dict[str, Any]:
        self._sections += 1
        variants, keys = task.variants, differing([variant.settings for variant in task.variants])
        for v in variants:
            own = [key for key in keys if key in v.settings]
            self.tables["settings"] += [[task.title, v.label, key, v.settings[key]] for key in own]
        return {
            "title": task.title,
            "sampled": [v.label for v in variants if v.settings.get("run.eval_sample")],
            "central": [v.label for v in variants if any(run.central for run in v.runs)],
            "unplayed": baselines.unplayed,
            "scores": [self._score(task, column, baselines) for column in task.columns],
            "labels": [variant.label for variant in variants],
            "settings": {key: [_shown(v.settings, key) for v in variants] for key in keys},
            "best": self._best_run(task),
        }

    def overall(self, found: Aggregate | None) -> dict[str, Any] | None:
        if not found:
            return None
        self.tables["aggregate"] += [[x, len(found.tasks), *e] for x, e in found.means.items()]
        self._latex["all, normalised"] = found.means
        pictures = write_figures(self.folder, found, self._styles)
        return found._asdict() | {"pictures": [*map(_svg, pictures)]}

    def write_tables(self) -> None:
        for name, rows in self.tables.items():
            write_csv(self.folder / f"{name}.csv", rows)
        write_bytes(self.folder / "scores.tex", latex.table(self._latex).encode(errors="replace"))

    def _score(self, task: Task, column: str, others: Baselines) -> dict[str, Any]:
        env, title, metric = task.title, describe_column(column), metric_name(column)
        baselines = {label: x[column] for label, x in others.played.items() if column in x}
        scored = [(v, x) for v in task.variants if (x := v.finals(column))]
        rows = [(v, x, statistics.interquartile_mean(x, name=metric)) for v, x in scored]
        # Of another metric, nothing says whether more is better.
        is_ranked = not metric or column == WIN_RATE
        if is_ranked:
            rows.sort(key=lambda row: -row[2].value)
        pairs = [
            (a.label, b.label, statistics.chance_to_beat(x, y))
            for (a, x, _), (b, y, _) in combinations(rows[:MOST_PAIRED] if is_ranked else [], 2)
        ]
        self.tables["scores"] += [[env, title, v.label, len(x), *e] for v, x, e in rows]
        self.tables["comparisons"] += [[env, title, a, b, *e] for a, b, e in pairs]
        self.tables["baselines"] += [[env, title, label, *e] for label, e in baselines.items()]
        for variant, _, _ in rows:
            for run in (run for run in variant.runs if column in run.scores):
                which = variant.label, str(run.path), run.config.seed, int(run.rows[-1]["steps"])
                self.tables["runs"].append([env, *which, title, run.scores[column]])
        if column == task.main_column:
            self._latex[env] = {v.label: e for v, _, e in rows} | baselines
        best = {variant.label for variant, _, _ in rows[:MOST_DRAWN]}
        drawn = [variant for variant, _ in scored if variant.label in best]
        levels = {label: each.value for label, each in baselines.items()}
        stem = self.folder / f"curves-{self._sections}-{task.columns.index(column) + 1}"
        pictures = []
        for axis in curves.AXES if is_ranked else ["steps"]:
            found = curves.curves_of(drawn, column, axis, self._styles)
            self.tables["curves"] += [[env, title, *row] for row in curves.curve_rows(found, axis)]
            pictures.append(_svg(curves.publish_curves(found, column, axis, levels, stem)))
        return {
            "title": title,
            "pictures": pictures,
            "rows": rows,
            "baselines": baselines,
            "pairs": pairs,
            "drawn": len(drawn),
            "paired": min(len(rows), MOST_PAIRED),
        }

    def _best_run(self, task: Task) -> dict[str, Any]:
        """Returns where it is, and its animation or the reason that it has none."""
        column = task.columns[0]
        runs = [run for v in task.variants for run in v.runs if column in run.scores]
        best = max(runs, key=lambda run: run.scores[column]).path
        result = {"path": best, "by": describe_column(column), "gif": "", "reason": ""}
        if self._sections > MOST_ANIMATED:
            return result | {"reason": f"Only the first {MOST_ANIMATED} environments are drawn."}
        path = self.folder / f"best-{self._sections}.gif"
        try:
            with nullcontext() if self._animate else trust.nothing():
                Run(best.absolute()).render(path, episodes=2, settings={"run.eval_step_limit": 300})
        except Exception as error:  # a user's render() mustn't cost the whole report
            reason = str(error) if isinstance(error, CoveyError) else blame(error)
            if isinstance(error, trust.Untrusted) and not self._animate:
                reason = "It needs your code, which runs only with --animate."
            return result | {"reason": reason}
        return result | {"gif": embedded("image/gif", path.read_bytes())}


def _shown(settings: dict[str, Any], key: str) -> str:
    value = settings.get(key, "")
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _svg(content: bytes) -> str:
    return embedded("image/svg+xml", content)
