"""Draws a run's learning curve."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from covey.store.files import write_bytes
from covey.store.logs import AGAINST, Row

MOST_PANELS = 9
COLUMNS = 3
RETURN, TRAINING, EVALUATION = "episode return of one agent", "training (exploring)", "evaluation"
COLOURS = {TRAINING: "#a9b4c2", EVALUATION: "#1f6fd0"}


def write_curve(path: Path, rows: Sequence[Row], title: str) -> None:
    write_bytes(path, draw_curve(rows, title))


def draw_curve(rows: Sequence[Row], title: str) -> bytes:
    """A PNG with a panel for each team's return and for each metric, in evaluation and training."""
    from matplotlib.figure import Figure  # slow to import, and not needed until the run ends
    from matplotlib.ticker import EngFormatter

    columns = dict.fromkeys(name for row in rows for name in row)
    panels: dict[tuple[str, str], list[tuple[str, str]]] = {}  # title and unit: columns and labels
    for column in sorted(columns, key=lambda name: not name.startswith(AGAINST)):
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
    names = list(panels)[:MOST_PANELS]
    across = 2 if len(names) == 4 else min(len(names), COLUMNS)
    down = -(-len(names) // across)
    figure = Figure(figsize=(max(6.0, 4.4 * across), 3.4 * down + 0.4), layout="constrained")
    figure.suptitle(title, parse_math=False)
    explained: list[str] = []
    for i, (name, unit) in enumerate(names):
        axes = figure.add_subplot(down, across, i + 1)
        for column, label in panels[name, unit]:
            if points := [(row["steps"], row[column]) for row in rows if column in row]:
                x, y = zip(*points, strict=True)
                axes.plot(x, y, ".-", color=COLOURS.get(label), label=label, markersize=4)
        axes.set_title(name, fontsize=10, parse_math=False)
        axes.set_ylabel(unit)
        axes.set_xlabel("environment steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        if (labels := axes.get_legend_handles_labels()[1]) != explained:
            explained = labels
            axes.legend(frameon=False, fontsize=8)
    figure.savefig(picture := BytesIO(), format="png", dpi=110)
    return picture.getvalue()
