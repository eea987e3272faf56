"""Learning curves of several variants on one axis, with bands over seeds."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from covey.analysis.report.runs import Variant
from covey.analysis.statistics import Estimate, band
from covey.store.files import replacing

POINTS = 60
AXES = {"steps": "environment steps", "seconds": "seconds of training, without compiling"}
COLUMN_INCHES, LEGEND_LETTERS = 3.25, 44
# Publishers refuse Type 3 fonts. In an SVG, text stays text, so that it can be edited.
FOR_PRINT = {"font.size": 8, "pdf.fonttype": 42, "svg.fonttype": "none", "lines.linewidth": 1.2}


class Curve(NamedTuple):
    """A variant's learning curve, over the stretch that all of its seeds reached."""

    label: str
    grid: np.ndarray
    seeds: np.ndarray  # [points, seeds]
    mean: Estimate


def curves_of(variants: Sequence[Variant], column: str, axis: str) -> list[Curve]:
    curves = []
    for variant in variants:
        if series := [s for run in variant.runs if (s := run.series(axis, column)).size]:
            end = min(x[-1] for x, _ in series)
            grid = np.linspace(min(max(x[0] for x, _ in series), end), end, POINTS)
            seeds = np.stack([np.interp(grid, *each) for each in series], -1)
            curves.append(Curve(variant.label, grid, seeds, band(seeds)))
    return curves


def curve_rows(curves: Sequence[Curve], axis: str) -> Iterator[list[Any]]:
    for label, grid, seeds, mean in curves:
        for i, x in enumerate(grid):
            yield [label, axis, x, seeds.shape[1], *(None if y is None else y[i] for y in mean)]


def draw_curves(axes: Any, curves: Sequence[Curve], column: str, axis: str) -> list[Any]:
    """Plot each mean with its band, or its seeds if they are too few. Return the means' lines."""
    lines = []
    for i, (label, grid, seeds, (centre, low, high)) in enumerate(curves):
        colour, dashes = colormaps["tab10"](i % 10), ["-", "--", ":", "-."][i // 10 % 4]
        marker = "o" if grid[0] == grid[-1] else ""  # a single point has no line to show
        style = {"color": colour, "linestyle": dashes, "marker": marker}
        lines += axes.plot(grid, centre, label=f"{label} (n={seeds.shape[1]})", **style)
        if low is not None:
            axes.fill_between(grid, low, high, color=colour, alpha=0.18, linewidth=0)
        elif seeds.shape[1] > 1:
            axes.plot(grid, seeds, alpha=0.45, linewidth=0.6, markersize=3, **style)
    axes.set_xlabel(AXES[axis])
    axes.set_ylabel(describe_column(column), parse_math=False)
    if axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return lines


def add_legend(owner: Any, lines: Sequence[Any], **options: Any) -> None:
    labels = [fill(line.get_label(), LEGEND_LETTERS) for line in lines]
    for text in owner.legend(lines, labels, frameon=False, **options).get_texts():
        text.set_parse_math(False)


def write_for_page(path: Path, by_axis: dict[str, list[Curve]], column: str) -> None:
    figure = Figure(figsize=(10, 3.8 + 0.13 * len(by_axis["steps"])), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (axis, curves) in zip(panels, by_axis.items(), strict=True):
        lines = draw_curves(axes, curves, column, axis)
    figure.axes[1].set_ylabel("")
    add_legend(figure, lines, loc="outside lower center", ncols=2)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)


def write_for_paper(paths: Sequence[Path], curves: Sequence[Curve], column: str) -> None:
    """Write the figure as wide as one of a paper's two columns, so that it needs no scaling."""
    lengths = [len(curve.label) + len(" (n=10)") for curve in curves]
    across = 2 if max(lengths) < LEGEND_LETTERS // 2 else 1
    legend_lines = sum(-(-length // LEGEND_LETTERS) for length in lengths) / across
    with rc_context(FOR_PRINT):  # type: ignore[arg-type]
        figure = Figure(figsize=(COLUMN_INCHES, 2.3 + 0.17 * legend_lines), layout="constrained")
        lines = draw_curves(figure.subplots(), curves, column, "steps")
        figure.axes[0].set_ylabel(fill(describe_column(column), 30))
        add_legend(figure, lines, loc="outside lower center", ncols=across, columnspacing=1)
        for path in paths:
            with replacing(path) as partial:
                figure.savefig(partial)


def describe_column(column: str) -> str:
    _, kind, subject = column.split("/", 2)
    if kind == "return":
        return f"episode return of one {subject.replace(',', ' or ')}"
    return subject.replace("_", " ")
