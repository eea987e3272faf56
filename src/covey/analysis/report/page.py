"""Works out the report's tables, and writes the page and the files beside it."""

import json
from collections.abc import Sequence
from importlib.resources import files
from itertools import combinations
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from covey.analysis import statistics
from covey.analysis.report import curves
from covey.analysis.report.curves import describe_column
from covey.analysis.report.runs import (
    Comparison,
    Variant,
    compare,
    differing,
    distinct,
    find_runs,
)
from covey.errors import CoveyError
from covey.notebook import embedded
from covey.run import Run
from covey.store.files import check_suffix, make_folder, write_bytes
from covey.store.folder import Place
from covey.store.tables import write_csv
from covey.system.importing import blame

MOST_DRAWN = 20
MOST_PAIRED = 8
MOST_ANIMATED = 3  # environments, since each must be compiled
HEADINGS = {
    "scores": ["environment", "score", "variant", "seeds", "interquartile_mean", "low", "high"],
    "comparisons": ["environment", "score", "first", "second", "probability", "low", "high"],
    "settings": ["environment", "variant", "setting", "value"],
    "curves": ["environment", "score", "variant", "axis", "at", "seeds", "mean", "low", "high"],
    "runs": ["environment", "variant", "run", "seed", "steps", "score", "value"],
}


def write_report(places: Sequence[Place], out: Path) -> Path:
    """Write the report's page to `out`, and return the folder of its figures and tables."""
    check_suffix(out, ".html", ".htm")
    runs = find_runs(places)
    kept = distinct(runs)
    report = Report(out.with_name(f"{out.stem}-files"))
    sections = [report.section(each) for each in compare(kept)]
    for name, rows in report.tables.items():
        write_csv(report.folder / f"{name}.csv", rows)
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(
        files(__package__).joinpath("page.html").read_text("utf-8")
    )
    page = template.render(
        sections=sections,
        runs=len(runs),
        left_out=[run.path for run in runs if not run.rows],
        repeats=[run.path for run in runs if run.rows and run not in kept],
        unfinished=[run.path for run in kept if not run.finished],
        fewest=statistics.FEWEST_SEEDS,
    )
    write_bytes(out, page.encode(errors="replace"))
    return report.folder


class Report:
    def __init__(self, folder: Path) -> None:
        make_folder(folder)
        self.folder, self._sections = folder, 0
        self.tables: dict[str, list[Any]] = {name: [row] for name, row in HEADINGS.items()}

    def section(self, comparison: Comparison) -> dict[str, Any]:
        self._sections += 1
        env, variants = comparison.environment, comparison.variants
        keys = differing([variant.settings for variant in variants])
        for v in variants:
            self.tables["settings"] += [
                [env, v.label, k, v.settings[k]] for k in keys if k in v.settings
            ]
        return {
            "title": env,
            "scores": [self._score(comparison, i, c) for i, c in enumerate(comparison.columns, 1)],
            "labels": [variant.label for variant in variants],
            "settings": {key: [_shown(v.settings, key) for v in variants] for key in keys},
            "best": self._animation(comparison),
        }

    def _score(self, comparison: Comparison, number: int, column: str) -> dict[str, Any]:
        env, title = comparison.environment, describe_column(column)
        scored = [
            (v, statistics.interquartile_mean(x))
            for v in comparison.variants
            if (x := v.finals(column))
        ]
        scored.sort(key=lambda pair: -pair[1].value)
        ranked: list[Variant] = [variant for variant, _ in scored]
        pairs = [
            (a.label, b.label, statistics.chance_to_beat(a.finals(column), b.finals(column)))
            for a, b in combinations(ranked[:MOST_PAIRED], 2)
        ]
        rows = [(v.label, v.finals(column), estimate) for v, estimate in scored]
        self.tables["scores"] += [[env, title, label, len(x), *e] for label, x, e in rows]
        self.tables["comparisons"] += [[env, title, a, b, *e] for a, b, e in pairs]
        for variant in ranked:
            for run in variant.runs:
                if column in (last := run.rows[-1]):
                    which = variant.label, str(run.path), run.config.seed, int(last["steps"])
                    self.tables["runs"].append([env, *which, title, last[column]])
        path = self.folder / f"curves-{self._sections}-{number}.png"
        best = {variant.label for variant in ranked[:MOST_DRAWN]}
        drawn = [variant for variant in comparison.variants if variant.label in best]
        by_axis = {axis: curves.curves_of(drawn, column, axis) for axis in curves.AXES}
        for axis, each in by_axis.items():
            self.tables["curves"] += [[env, title, *row] for row in curves.curve_rows(each, axis)]
        curves.write_for_page(path, by_axis, column)
        for_paper = [path.with_suffix(suffix) for suffix in (".pdf", ".svg")]
        curves.write_for_paper(for_paper, by_axis["steps"], column)
        return {
            "title": title,
            "curves": _embedded(path),
            "rows": rows,
            "pairs": pairs,
            "drawn": len(drawn),
            "paired": min(len(ranked), MOST_PAIRED),
        }

    def _animation(self, comparison: Comparison) -> dict[str, Any]:
        column = comparison.columns[0]
        runs = [run for v in comparison.variants for run in v.runs if column in run.rows[-1]]
        best = max(runs, key=lambda run: run.rows[-1][column])
        result = {"path": best.path, "by": describe_column(column), "gif": "", "reason": ""}
        if self._sections > MOST_ANIMATED:
            return result | {"reason": f"Only the first {MOST_ANIMATED} environments are drawn."}
        path = self.folder / f"best-{self._sections}.gif"
        try:
            Run(best.path).render(path, episodes=2, settings={"run.eval_step_limit": 300})
        except Exception as error:  # a user's render() mustn't cost the whole report
            return result | {
                "reason": str(error) if isinstance(error, CoveyError) else blame(error)
            }
        return result | {"gif": _embedded(path)}


def _shown(settings: dict[str, Any], key: str) -> str:
    value = settings.get(key, "")
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _embedded(path: Path) -> str:
    return embedded(f"image/{path.suffix[1:]}", path.read_bytes())
