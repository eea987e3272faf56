"""How a finished run went, judged from its logs, and what to try next."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from covey.store.logs import Row

STANDARD_ERRORS = 2  # a smaller difference may be chance
LATE_GAIN, SAMPLING_GAIN = 0.1, 0.25  # as shares of all that was gained since the start
FEWEST_ROWS = 4  # to fit a slope to


class Symptom(Enum):
    NO_GAIN = auto()
    STILL_IMPROVING = auto()
    BETTER_SAMPLED = auto()


class Finding(NamedTuple):
    symptom: Symptom
    before: float  # the return at the start, at two thirds of the run, or of greedy play
    after: float


def judge(
    rows: Sequence[Row], team: str, first: Mapping[str, float], episodes: int, sampled: bool
) -> list[Finding]:
    """Returns what is amiss. `first` describes the first episodes; an evaluation has `episodes`."""
    evaluated, trained = (
        np.array([row.get(f"{kind}/return/{team}", np.nan) for row in rows])
        for kind in ("eval", "train")
    )
    start, end, drawn = first["mean"], evaluated[-1], trained[-1]
    chance = STANDARD_ERRORS * first["deviation"] * (1 / first["episodes"] + 1 / episodes) ** 0.5
    if np.fmax(end, drawn) <= start + chance:
        return [Finding(Symptom.NO_GAIN, start, end)]

    found = []
    late = evaluated[len(rows) * 2 // 3 :]
    if len(late) >= FEWEST_ROWS:
        (slope, _), covariance = np.polyfit(np.linspace(0, 1, len(late)), late, 1, cov=True)
        least = LATE_GAIN * abs(end - start)
        if min(slope, end - late[0]) > least and slope > STANDARD_ERRORS * covariance[0, 0] ** 0.5:
            found.append(Finding(Symptom.STILL_IMPROVING, late[0], end))
    if not sampled and drawn - end > max(SAMPLING_GAIN * (drawn - start), chance):
        found.append(Finding(Symptom.BETTER_SAMPLED, end, drawn))
    return found
