"""Learning curves of several variants on one axis, with bands over seeds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import EngFormatter

from covey.analysis.comparison import title_of
from covey.analysis.report.runs import AGAINST_RANDOM, Variant
from covey.statistics import Estimate, band
from covey.store.figures import as_bytes, new_figure, save
from covey.store.logs import metric_name

POINTS = 60
AXES = {"steps": "environment steps", "seconds": "seconds of training, without compiling"}
COLUMN_INCHES, PAGE_INCHES, LEGEND_LETTERS = 3.25, 4.4, 44
FOR_PRINT = {"font.size": 8, "lines.linewidth": 1.2}
BAND = {"alpha": 0.15, "linewidth": 0}
LEVEL_DASHES = "--", ":", "-.", (0, (8, 2, 1, 2, 1, 2))
Levels = Mapping[str, float]  # by each baseline's label
Draw = Callable[[Any], None]  # draws on the Matplotlib figure that it is given


class Curve(NamedTuple):
    """A variant's learning curve, over the stretch that all of its seeds reached."""

    label: str
    grid: np.ndarray
    seeds: np.ndarray  # [points, seeds]
    mean: Estimate
    style: dict[str, str]


class Styles(dict[str, dict[str, str]]):
    """The style of each variant's line, by its label. It stays the same in every figure."""

    def __missing__(self, label: str) -> dict[str, str]:
        dashes = ["-", "--", ":", "-."][len(self) // 10 % 4]
        return self.setdefault(label, {"color": f"C{len(self) % 10}", "linestyle": dashes})


def curves_of(variants: Sequence[Variant], column: str, axis: str, styles: Styles) -> list[Curve]:
    curves = []
    for variant in variants:
        if series := [s for run in variant.runs if (s := run.series(axis, column)).size]:
            end = min(x[-1] for x, _ in series)
            grid = np.linspace(min(max(x[0] for x, _ in series), end), end, POINTS)
            seeds = np.stack([np.interp(grid, *each) for each in series], -1)
            mean = band(seeds, metric_name(column))
            curves.append(Curve(variant.label, grid, seeds, mean, styles[variant.label]))
    return curves


def curve_rows(curves: Sequence[Curve], axis: str) -> Iterator[list[Any]]:
    for label, grid, seeds, mean, _ in curves:
        for i, x in enumerate(grid):
            figures = (None if y is None or np.isnan(y[i]) else y[i] for y in mean)
            yield [label, axis, x, seeds.shape[1], *figures]


def draw_curves(
    axes: Any, curves: Sequence[Curve], column: str, axis: str, levels: Levels
) -> list[Any]:
    """Plot each mean with its band, or its seeds if they are too few. Return the legend's lines."""
    lines = []
    for label, grid, seeds, (centre, low, _), own in curves:
        style = own | {"marker": "o" if grid[0] == grid[-1] else ""}  # a point has no line
        lines += axes.plot(grid, centre, label=f"{label} (n={seeds.shape[1]})", **style)
        if low is None and seeds.shape[1] > 1:
            axes.plot(grid, seeds, alpha=0.45, linewidth=0.6, markersize=3, **style)
        axes.update_datalim([(grid[0], seeds.min()), (grid[0], seeds.max())])
    for i, (label, value) in enumerate(levels.items()):
        dashes = LEVEL_DASHES[i % len(LEVEL_DASHES)]
        lines.append(axes.axhline(value, color="0.2", linestyle=dashes, linewidth=1, label=label))
    axes.autoscale_view()
    axes.set_ylim(axes.get_ylim())  # a band of few seeds is wide, and would flatten the curves
    for _, grid, _, (_, low, high), own in curves:
        if low is not None:
            axes.fill_between(grid, low, high, color=own["color"], **BAND)
    axes.set_xlabel(AXES[axis])
    axes.set_ylabel(fill(describe_column(column), 30))
    if axis == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid()
    return lines


def add_legend(owner: Any, lines: Sequence[Any], **options: Any) -> None:
    owner.legend(lines, [fill(line.get_label(), LEGEND_LETTERS) for line in lines], **options)


def legend_shape(labels: Sequence[str]) -> tuple[int, float]:
    """Returns how many columns a legend takes, and how many lines."""
    lengths = [len(label) + len(" (n=10)") for label in labels]
    across = 2 if max(lengths) < LEGEND_LETTERS // 2 else 1
    return across, sum(-(-length // LEGEND_LETTERS) for length in lengths) / across


def for_page(draw: Draw, height: float, png: Path | None = None) -> bytes:
    """Returns the figure as an SVG that is narrow enough for a phone, and writes any `png`."""
    with new_figure(PAGE_INCHES, height) as figure:
        draw(figure)
        if png:
            save(figure, png)
        return as_bytes(figure, "svg")


def write_for_paper(draw: Draw, height: float, stem: Path) -> None:
    """Write a PDF and an SVG as wide as one of a paper's two columns, so they need no scaling."""
    with new_figure(COLUMN_INCHES, height, FOR_PRINT) as figure:
        draw(figure)
        for suffix in (".pdf", ".svg"):
            save(figure, stem.with_suffix(suffix))


def publish_curves(
    curves: Sequence[Curve], column: str, axis: str, levels: Levels, stem: Path
) -> bytes:
    """Returns the page's SVG. Curves against steps are also written to files named `stem`."""
    across, down = legend_shape([*(curve.label for curve in curves), *levels])

    def draw(figure: Any) -> None:
        lines = draw_curves(figure.subplots(), curves, column, axis, levels)
        add_legend(figure, lines, loc="outside lower center", ncols=across, columnspacing=1)

    if axis == "steps":
        write_for_paper(draw, 2.3 + 0.17 * down, stem)
    return for_page(draw, 3 + 0.22 * down, stem.with_suffix(".png") if axis == "steps" else None)


def describe_column(column: str) -> str:
    if column.startswith(AGAINST_RANDOM):
        return f"{title_of(('return', column.removeprefix(AGAINST_RANDOM)))}, against random play"
    _, kind, subject = column.split("/", 2)
    return title_of((kind, subject))
