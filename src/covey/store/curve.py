"""Draws a run's learning curve."""

from collections.abc import Mapping, Sequence
from math import ceil
from pathlib import Path
from typing import Any

from covey.store.figures import BLUE, GREY, as_bytes, new_figure
from covey.store.files import write_bytes
from covey.store.logs import AGAINST, HELD_OUT, Row

MOST_PANELS = 9
COLUMNS = 3
RETURN, TRAINING, EVALUATION = "episode return of one agent", "training (exploring)", "evaluation"
LEARNT_FROM, UNSEEN = "training", "held-out episodes"
COLOURS = {TRAINING: "#a9b4c2", LEARNT_FROM: "#a9b4c2", EVALUATION: BLUE, UNSEEN: BLUE}
LEVELS = {"random": ("random play", ":"), "data": ("the data", "--"), "limits": ("limit", "--")}
Levels = Mapping[str, Row]  # of the "start", and those of LEVELS
Lines = list[tuple[str, str]]  # columns and their labels


def write_curve(path: Path, rows: Sequence[Row], levels: Levels, title: str) -> None:
    write_bytes(path, draw_curve(rows, levels, title))


def from_step_0(rows: Sequence[Row], levels: Levels) -> list[Row]:
    return [{"steps": 0, "seconds": 0} | levels.get("start", {}), *rows]


def draw_curve(rows: Sequence[Row], levels: Levels, title: str) -> bytes:
    """Returns a PNG with a panel for each team's return and each metric."""
    panels = [*_panels(rows).items()][:MOST_PANELS]
    across = 2 if len(panels) == 4 else min(len(panels), COLUMNS)
    down = ceil(len(panels) / across)
    with new_figure(max(6.0, 4.4 * across), 3.4 * down + 0.4) as figure:
        figure.suptitle(title)
        explained: list[str] = []
        for i, ((name, unit), lines) in enumerate(panels):
            axes = figure.add_subplot(down, across, i + 1)
            _draw_lines(axes, from_step_0(rows, levels), lines, levels)
            axes.set_title(name, fontsize=10)
            axes.set_ylabel(unit)
            if (labels := axes.get_legend_handles_labels()[1]) != explained:
                explained = labels
                axes.legend(fontsize=8)
        return as_bytes(figure, "png")


def _panels(rows: Sequence[Row]) -> dict[tuple[str, str], Lines]:
    """Returns the lines of each panel, by its title and unit."""
    columns = dict.fromkeys(name for row in rows for name in row)
    panels: dict[tuple[str, str], Lines] = {}
    for column in sorted(columns, key=lambda x: (not x.startswith(AGAINST), "/return/" not in x)):
        if column.startswith(AGAINST):
            reference, _, team = column.removeprefix(AGAINST).partition("/")
            lines = panels.setdefault((f"team {team}, against fixed opponents", RETURN), [])
            lines.append((column, reference))
        elif column.startswith(HELD_OUT):
            team, _, loss = (name := column.removeprefix(HELD_OUT)).rpartition("/")
            lines = [(f"learn/{name}", LEARNT_FROM), (column, UNSEEN)]
            panels[f"team {team}", loss.replace("_", " ")] = lines
        elif column.startswith("limits/"):
            name = column.removeprefix("limits/").removesuffix("/multiplier")
            panels[f"multiplier of {name}", "reward charged for each unit"] = [(column, TRAINING)]
        elif column.startswith("eval/"):
            kind, _, subject = (name := column.removeprefix("eval/")).partition("/")
            lines = [(f"train/{name}", TRAINING), (column, EVALUATION)]
            if kind == "return":
                panels[f"team {subject}", RETURN] = lines
            else:
                panels[subject, "mean over episodes"] = lines
    return panels


def _draw_lines(axes: Any, rows: Sequence[Row], lines: Lines, levels: Levels) -> None:
    from matplotlib.ticker import EngFormatter

    for column, label in lines:
        if points := [(row["steps"], row[column]) for row in rows if column in row]:
            x, y = zip(*points, strict=True)
            axes.plot(
                x, y, ".-", color=COLOURS.get(label), label=label, markersize=4, clip_on=False
            )
        for name, (label, style) in LEVELS.items():
            if column in levels.get(name, {}):
                axes.axhline(levels[name][column], color=GREY, linestyle=style, label=label)
    axes.set_xlim(left=0)
    axes.set_xlabel("steps of the data" if "data" in levels else "environment steps")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid()
