"""Draws a run's learning curve."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from covey.store.files import write_bytes
from covey.store.logs import Row

MOST_PANELS = 9
COLUMNS = 3


def write_curve(path: Path, rows: Sequence[Row], title: str) -> None:
    write_bytes(path, draw_curve(rows, title))


def draw_curve(rows: Sequence[Row], title: str) -> bytes:
    """A PNG with a panel for each team's return and for each metric, in evaluation and training."""
    from matplotlib.figure import Figure  # slow to import, and not needed until the run ends
    from matplotlib.ticker import EngFormatter

    columns = dict.fromkeys(name for row in rows for name in row)
    names = [name.removeprefix("eval/") for name in columns if name.startswith("eval/")][
        :MOST_PANELS
    ]
    across = 2 if len(names) == 4 else min(len(names), COLUMNS)
    down = -(-len(names) // across)
    figure = Figure(figsize=(max(6.0, 4.4 * across), 3.4 * down + 0.4), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for i, name in enumerate(names):
        axes = figure.add_subplot(down, across, i + 1)
        for phase, label, colour in [
            ("train", "training (exploring)", "#a9b4c2"),
            ("eval", "evaluation", "#1f6fd0"),
        ]:
            points = [(r["steps"], r[f"{phase}/{name}"]) for r in rows if f"{phase}/{name}" in r]
            if points:
                axes.plot(*zip(*points, strict=True), ".-", color=colour, label=label, markersize=4)
        kind, _, subject = name.partition("/")
        is_return = kind == "return"
        axes.set_title(f"team {subject}" if is_return else subject, fontsize=10, parse_math=False)
        axes.set_ylabel("episode return of one agent" if is_return else "mean over episodes")
        axes.set_xlabel("environment steps")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        if i == 0:
            axes.legend(frameon=False, fontsize=8)
    figure.savefig(picture := BytesIO(), format="png", dpi=110)
    return picture.getvalue()
