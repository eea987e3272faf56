"""Draws a run's learning curve."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from covey.store.figures import BLUE, GREY, as_bytes, new_figure
from covey.store.files import write_bytes
from covey.store.logs import AGAINST, Row

MOST_PANELS = 9
COLUMNS = 3
RETURN, TRAINING, EVALUATION = "episode return of one agent", "training (exploring)", "evaluation"
COLOURS = {TRAINING: "#a9b4c2", EVALUATION: BLUE}
Levels = Mapping[str, Row]  # of "random" play, and of the "start"
Lines = list[tuple[str, str]]  # columns and their labels


def write_curve(path: Path, rows: Sequence[Row], levels: Levels, title: str) -> None:
    write_bytes(path, draw_curve(rows, levels, title))


def from_step_0(rows: Sequence[Row], levels: Levels) -> list[Row]:
    return [{"steps": 0, "seconds": 0} | levels.get("start", {}), *rows]


def draw_curve(rows: Sequence[Row], levels: Levels, title: str) -> bytes:
    """A PNG with a panel for each team's return and for each metric, in evaluation and training."""
    panels = [*_panels(rows).items()][:MOST_PANELS]
    across = 2 if len(panels) == 4 else min(len(panels), COLUMNS)
    down = -(-len(panels) // across)
    with new_figure(max(6.0, 4.4 * across), 3.4 * down + 0.4) as figure:
        figure.suptitle(title)
        explained: list[str] = []
        for i, ((name, unit), lines) in enumerate(panels):
            axes = figure.add_subplot(down, across, i + 1)
            _draw_lines(axes, from_step_0(rows, levels), lines, levels.get("random", {}))
            axes.set_title(name, fontsize=10)
            axes.set_ylabel(unit)
            if (labels := axes.get_legend_handles_labels()[1]) != explained:
                explained = labels
                axes.legend(fontsize=8)
        return as_bytes(figure, "png")


def _panels(rows: Sequence[Row]) -> dict[tuple[str, str], Lines]:
    """By title and unit."""
    columns, panels = (
        dict.fromkeys(name for row in rows for name in row),
        dict[tuple[str, str], Lines](),
    )
    for column in sorted(columns, key=lambda x: (not x.startswith(AGAINST), "/metrics/" in x)):
        if column.startswith(AGAINST):
            reference, _, team = column.removeprefix(AGAINST).partition("/")
            lines = panels.setdefault((f"team {team}, against fixed opponents", RETURN), [])
            lines.append((column, reference))
        elif column.startswith("eval/"):
            kind, _, subject = (name := column.removeprefix("eval/")).partition("/")
            key = (
                (f"team {subject}", RETURN) if kind == "return" else (subject, "mean over episodes")
            )
            panels[key] = [(f"train/{name}", TRAINING), (column, EVALUATION)]
    return panels


def _draw_lines(axes: Any, rows: Sequence[Row], lines: Lines, random: Row) -> None:
    from matplotlib.ticker import EngFormatter

    for column, label in lines:
        if points := [(row["steps"], row[column]) for row in rows if column in row]:
            x, y = zip(*points, strict=True)
            axes.plot(
                x, y, ".-", color=COLOURS.get(label), label=label, markersize=4, clip_on=False
            )
        if column in random:
            axes.axhline(random[column], color=GREY, linestyle=":", label="random play")
    axes.set_xlim(left=0)
    axes.set_xlabel("environment steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid()
