"""What `covey compare` found: as tables, as a picture, and as the folder that a report reads."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from textwrap import fill
from typing import Any, NamedTuple

from covey.statistics import Estimate
from covey.store.figures import as_bytes, legible, new_figure
from covey.store.files import make_folder, write_bytes
from covey.store.tables import write_csv
from covey.store.tensors import FORMAT, Damaged, check_format
from covey.system.importing import short_name

Row = dict[str, Any]
Score = tuple[str, str]  # "return" and a team, or "metrics" and a name
FILE, PICTURE = "compare.json", "compare.png"
MOST_PANELS, MOST_DRAWN, ACROSS = 9, 200, 3
MARKERS = "osD^vP"
HEADING = ["score", "settings", "policy", "mean", "low", "high", "lead", "lead_low", "lead_high"]


class Cell(NamedTuple):
    """One score of one policy, under one combination of settings."""

    settings: str
    policy: str
    mean: Estimate
    lead: Estimate | None  # over the first policy


@dataclass(frozen=True)
class Comparison:
    environment: str
    sampled: bool
    rows: list[Row]

    @property
    def scores(self) -> list[Score]:
        kinds = "return", "metrics"
        return [*dict.fromkeys((k, name) for k in kinds for row in self.rows for name in row[k])]

    @property
    def method(self) -> str:
        first = self.rows[0]
        manner = "drawing their actions" if self.sampled else "acting greedily"
        text = (
            f"Means of the same {first['episodes']:,} episodes, with 95% intervals. "
            f"Trained policies are {manner}. A lead is over {first['policy']}, episode by episode."
        )
        if any(row["seeds"] for row in self.rows):
            text += " A folder's samples are its seeds."
        return text

    @property
    def cautions(self) -> list[str]:
        found, fewest = [], min(row["distinct_episodes"] for row in self.rows)
        if fewest < self.rows[0]["episodes"]:
            found.append(f"Episodes repeat: one row has only {fewest:,} distinct.")
        if cut := sum(row["episodes_cut"] for row in self.rows):
            found.append(
                f"{cut:,} episodes were cut short. Raise run.eval_step_limit to play them out."
            )
        return found

    def cells(self, score: Score) -> list[Cell]:
        """Returns a cell for each row that has the score."""
        (kind, name), found = score, []
        for row in self.rows:
            if name in row[kind]:
                ahead = row["lead"] and row["lead"][kind].get(name)
                mean = Estimate.from_json(row[kind][name])
                lead = ahead and Estimate.from_json(ahead)
                policy = row["policy"] + (f" ({row['seeds']} seeds)" if row["seeds"] else "")
                found.append(Cell(describe(row["settings"]), policy, mean, lead))
        return found


def describe(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key.removeprefix('env.')}={value}" for key, value in settings.items())


def title_of(score: Score) -> str:
    kind, name = score
    if kind == "return":
        return f"episode return of one {name.replace(',', ' or ')}"
    return name.replace("_", " ")


def write_comparison(folder: Path, found: Comparison) -> None:
    make_folder(folder)
    write_bytes(folder / FILE, json.dumps({"format": FORMAT} | vars(found), default=str).encode())
    records = [
        ["/".join(score), settings, policy, *own, *(ahead or [None] * 3)]
        for score in found.scores
        for settings, policy, own, ahead in found.cells(score)
    ]
    write_csv(folder / "compare.csv", [HEADING, *records])
    write_bytes(folder / PICTURE, draw(found, found.scores[:MOST_PANELS], "png"))


def read_comparison(path: Path) -> Comparison:
    try:
        stored = json.loads(path.read_bytes())
        check_format(stored.pop("format"), path)
        found = Comparison(**stored)
        # Everything that a report will show is read now, so that any damage is found here.
        _ = found.method, found.cautions
        _ = [cell.mean.text() for score in found.scores for cell in found.cells(score)]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Damaged(path, error) from None
    return found


def draw(found: Comparison, scores: list[Score], kind: str) -> bytes:
    """Returns a picture with a panel for each score, and a line for each row of the table."""
    across, lines = min(len(scores), ACROSS), min(len(found.rows), MOST_DRAWN)
    down = -(-len(scores) // across)
    policies = [*dict.fromkeys(cell.policy for score in scores for cell in found.cells(score))]
    height = down * (1.1 + 0.22 * lines) + 0.25 * len(policies)
    with new_figure(1.2 + 3.4 * across, height) as figure:
        marks: dict[str, Any] = {}
        for i, score in enumerate(scores):
            axes = figure.add_subplot(down, across, i + 1)
            marks |= _draw_panel(axes, found.cells(score)[:MOST_DRAWN], policies, i % across == 0)
            axes.set_xlabel(fill(title_of(score), 44))
        names = [fill(_short(name, policies), 40) for name in marks]
        figure.legend(marks.values(), names, loc="outside lower center", ncols=across)
        return as_bytes(figure, kind)


def _draw_panel(
    axes: Any, cells: list[Cell], policies: list[str], labelled: bool
) -> dict[str, Any]:
    """Returns each policy's mark, for the legend."""
    points, marks = [*dict.fromkeys(cell.settings for cell in cells)], {}
    for settings, policy, (value, low, high), _ in cells:
        number = policies.index(policy)
        y = points.index(settings) + 0.7 * ((number + 0.5) / len(policies) - 0.5)
        marker, colour = MARKERS[number % len(MARKERS)], f"C{number}"
        [marks[policy]] = axes.plot(value, y, marker, color=colour, markersize=4)
        if low is not None:
            axes.plot([low, high], [y, y], color=colour)
    axes.set_yticks(range(len(points)), [fill(legible(x), 18) if labelled else "" for x in points])
    for i in range(1, len(points), 2):
        axes.axhspan(i - 0.5, i + 0.5, color="0.95", zorder=0)
    axes.set_ylim(len(points) - 0.5, -0.5)
    axes.tick_params(left=False)
    axes.locator_params("x", nbins=5)
    axes.grid(axis="x")
    return marks


def _short(policy: str, policies: list[str]) -> str:
    return short_name(policy) if len({*map(short_name, policies)}) == len(policies) else policy
