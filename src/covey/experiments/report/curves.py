"""Learning curves of several variants on one axis, with bands over seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from covey.experiments.report.runs import Variant
from covey.experiments.statistics import band

POINTS = 60
AXES = {"steps": "environment steps", "seconds": "seconds of training, without compiling"}


def draw_curves(axes: Any, variants: Sequence[Variant], column: str, axis: str) -> list[Any]:
    """Each curve covers the stretch that all of its seeds reached. Returns the lines."""
    lines = []
    for i, variant in enumerate(variants):
        series = [s for run in variant.runs if (s := run.series(axis, column)).size]
        if not series:
            continue
        end = min(x[-1] for x, _ in series)
        grid = np.linspace(min(max(x[0] for x, _ in series), end), end, POINTS)
        centre, low, high = band(np.stack([np.interp(grid, *each) for each in series], -1))
        style = {"color": colormaps["tab10"](i % 10), "label": f"{variant.label} (n={len(series)})"}
        dashes, dot = ["-", "--", ":", "-."][i // 10 % 4], "o" * int(grid[0] == grid[-1])
        lines += axes.plot(grid, centre, linestyle=dashes, marker=dot, **style)
        if low is not None:
            axes.fill_between(grid, low, high, color=style["color"], alpha=0.18, linewidth=0)
    axes.set_xlabel(AXES[axis])
    axes.set_ylabel(describe_column(column), parse_math=False)
    if axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return lines


def add_legend(owner: Any, lines: Sequence[Any], **options: Any) -> None:
    labels = [line.get_label() for line in lines]
    for text in owner.legend(lines, labels, frameon=False, fontsize=9, **options).get_texts():
        text.set_parse_math(False)


def curves_figure(variants: Sequence[Variant], column: str) -> Figure:
    figure = Figure(figsize=(10, 3.8 + 0.11 * len(variants)), layout="constrained")
    for axes, axis in zip(figure.subplots(1, 2, sharey=True), AXES, strict=True):
        lines = draw_curves(axes, variants, column, axis)
    figure.axes[1].set_ylabel("")
    add_legend(figure, lines, loc="outside lower center", ncols=2)
    return figure


def describe_column(column: str) -> str:
    _, kind, subject = column.split("/", 2)
    if kind == "return":
        return f"episode return of one {subject.replace(',', ' or ')}"
    return subject.replace("_", " ")
