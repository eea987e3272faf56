"""Scores over several environments, after Agarwal et al. 2021 and their library, rliable."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np

from covey.analysis.report.curves import (
    COLUMN_INCHES,
    FOR_PRINT,
    PAGE_INCHES,
    Styles,
    add_legend,
    legend_shape,
)
from covey.analysis.report.runs import Task
from covey.statistics import Estimate, interquartile_mean, profile
from covey.store.figures import as_bytes, legible, new_figure, save

THRESHOLDS = np.linspace(0, 1, 101)
MOST_DRAWN = 10


class Aggregate(NamedTuple):
    tasks: list[str]
    scores: dict[str, list[np.ndarray]]  # by variant, the best first: its seeds' in each task
    means: dict[str, Estimate]
    left_out: list[str]


def aggregate(tasks: Sequence[Task]) -> Aggregate | None:
    """Of the variants that most environments share. In each, their worst run is 0 and best 1."""
    tables = [
        {
            (v.label, v.settings.get("code")): np.array(x)
            for v in task.variants
            if (x := v.finals(task.main_column))
        }
        for task in tasks
    ]
    labels = [set(table) for table in tables]
    choices = [x for x in (set.intersection(*labels or [set()]), *labels) if len(x) > 1]
    common = max(choices, key=lambda x: (sum(x <= each for each in labels), len(x)), default=None)
    kept = [
        (task, x) for task, x in zip(tasks, tables, strict=True) if common and common <= x.keys()
    ]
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
    order = sorted(means, key=lambda label: -means[label].value)
    left_out = dict.fromkeys(label for table in tables for label, _ in table if label not in scores)
    return Aggregate(
        titles, {x: scores[x] for x in order}, {x: means[x] for x in order}, [*left_out]
    )


def write_figures(folder: Path, found: Aggregate, styles: Styles) -> list[bytes]:
    """Write both for a paper, and return them as SVG for the page."""
    labels, pictures = [*found.means][:MOST_DRAWN], []
    sizes = {"aggregate": 0.7 + 0.35 * len(labels), "profile": 2.3 + 0.17 * legend_shape(labels)[1]}
    for (name, height), draw in zip(sizes.items(), (_draw_means, _draw_profile), strict=True):
        with new_figure(COLUMN_INCHES, height, FOR_PRINT) as figure:
            draw(figure, found, labels, styles)
            for suffix in (".pdf", ".svg"):
                save(figure, folder / f"{name}{suffix}")
        with new_figure(PAGE_INCHES, height * PAGE_INCHES / COLUMN_INCHES) as figure:
            draw(figure, found, labels, styles)
            pictures.append(as_bytes(figure, "svg"))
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
            axes.fill_between(
                THRESHOLDS, low, high, step="post", color=colour, alpha=0.15, linewidth=0
            )
    axes.set_xlabel("normalised score")
    axes.set_ylabel("share of runs above it")
    axes.grid()
    add_legend(figure, lines, loc="outside lower center", ncols=legend_shape(labels)[0])
