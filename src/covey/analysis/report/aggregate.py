"""Scores over several environments, after Agarwal et al. 2021 and their library, rliable."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np

from covey.analysis.report import curves
from covey.analysis.report.curves import Styles
from covey.analysis.report.runs import Task
from covey.statistics import Estimate, interquartile_mean, profile
from covey.store.figures import legible

THRESHOLDS = np.linspace(0, 1, 101)
MOST_DRAWN = 10
Key = tuple[str, str | None]  # a variant's label, and the version of any code of the user's


class Aggregate(NamedTuple):
    tasks: list[str]
    scores: dict[str, list[np.ndarray]]  # by variant, its seeds' in each task
    means: dict[str, Estimate]  # the best first
    left_out: list[str]


def aggregate(tasks: Sequence[Task]) -> Aggregate | None:
    """Pool the variants that most tasks share. In each task, the worst run is 0 and the best 1."""
    tables = [_main_scores(task) for task in tasks]
    common = _most_shared([set(table) for table in tables])
    kept = [(task, x) for task, x in zip(tasks, tables, strict=True) if common <= x.keys()]
    worlds = {repr(task.variants[0].runs[0].world | {"version": ""}) for task, _ in kept}
    if not common or len(worlds) < len(kept):  # versions are never pooled
        return None
    shared = [key for key in kept[0][1] if key in common]
    titles, scores = [], {label: list[np.ndarray]() for label, _ in shared}
    for task, table in kept:
        everyone = np.concatenate([table[key] for key in shared])
        if span := np.ptp(everyone):
            titles.append(task.title)
            for key in shared:
                scores[key[0]].append((table[key] - everyone.min()) / span)
    if len(titles) < 2:
        return None
    means = {label: interquartile_mean(*each) for label, each in scores.items()}
    best_first = dict(sorted(means.items(), key=lambda item: -item[1].value))
    left_out = dict.fromkeys(label for table in tables for label, _ in table if label not in scores)
    return Aggregate(titles, scores, best_first, [*left_out])


def _main_scores(task: Task) -> dict[Key, np.ndarray]:
    finals = {(v.label, v.settings.get("code")): v.finals(task.main_column) for v in task.variants}
    return {key: np.array(x) for key, x in finals.items() if x}


def _most_shared(by_task: list[set[Key]]) -> set[Key]:
    """Returns the two or more variants that the most tasks have all of, if there are any."""
    choices = [x for x in (set.intersection(*by_task or [set()]), *by_task) if len(x) > 1]
    return max(choices, key=lambda x: (sum(x <= each for each in by_task), len(x)), default=set())


def write_figures(folder: Path, found: Aggregate, styles: Styles) -> list[bytes]:
    """Write the means and the performance profile for a paper, and return them for the page."""
    labels, pictures = [*found.means][:MOST_DRAWN], []
    for name, drawing, height in [
        ("aggregate", _draw_means, 0.7 + 0.35 * len(labels)),
        ("profile", _draw_profile, 2.3 + 0.17 * curves.legend_shape(labels)[1]),
    ]:
        draw = partial(drawing, found=found, labels=labels, styles=styles)
        curves.write_for_paper(draw, height, folder / name)
        pictures.append(curves.for_page(draw, height * curves.PAGE_INCHES / curves.COLUMN_INCHES))
    return pictures


def _draw_means(figure: Any, found: Aggregate, labels: list[str], styles: Styles) -> None:
    axes = figure.subplots()
    for i, label in enumerate(labels):
        value, low, high = found.means[label]
        axes.plot(value, i, "o", color=styles[label]["color"])
        if low is not None:
            axes.plot([low, high], [i, i], color=styles[label]["color"])
    axes.set_yticks(range(len(labels)), [fill(legible(label), 20) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_xlabel("interquartile mean, normalised")
    axes.grid(axis="x")


def _draw_profile(figure: Any, found: Aggregate, labels: list[str], styles: Styles) -> None:
    axes, lines = figure.subplots(), []
    for label in labels:
        shares, low, high = profile(found.scores[label], THRESHOLDS)
        lines += axes.plot(THRESHOLDS, shares, label=label, drawstyle="steps-post", **styles[label])
        if low is not None:
            colour = styles[label]["color"]
            axes.fill_between(THRESHOLDS, low, high, step="post", color=colour, **curves.BAND)
    axes.set_xlabel("normalised score")
    axes.set_ylabel("share of runs above it")
    axes.grid()
    across, _ = curves.legend_shape(labels)
    curves.add_legend(figure, lines, loc="outside lower center", ncols=across)
