"""Every interval that covey shows. Each is one of 95%, and is left out where none would be honest.

docs/statistics.md gives the methods, and how often each was measured to hold the truth.
"""

from collections.abc import Sequence
from math import floor, lcm, log10
from typing import Any, NamedTuple

import numpy as np
from scipy import special

Scores = Sequence[float] | np.ndarray
FEWEST = 3  # samples, for an interval
LEVEL = 0.975  # of each end
UNSEEN_SKEW = 2  # an exponential's. A few samples often miss a long tail altogether.
MANY = 30  # samples, among which two values are taken to be the only ones
ROUNDING = 1e-6  # of a score's size: float32 sums differ by this much
TRIMMED = 0.25
RATES = "rate", "success", "accuracy", "reached", "covered", "cleared"  # how their names end


class Estimate(NamedTuple):
    """A value and its interval, whose ends are None where there is none."""

    value: Any  # a number, or for a curve an array, with NaN at points that have no interval
    low: Any = None
    high: Any = None

    @classmethod
    def from_json(cls, figures: dict[str, Any]) -> "Estimate":
        return cls(figures["mean"], figures["low"], figures["high"])

    def as_json(self) -> dict[str, Any]:
        return {"mean": self.value, "low": self.low, "high": self.high}

    def moved_to(self, value: float) -> "Estimate":
        """Returns `value` with an interval of the same width."""
        return Estimate(value, *(x if x is None else x + value - self.value for x in self[1:]))

    def within(self, least: float, most: float) -> "Estimate":
        if self.low is None:
            return self
        return Estimate(self.value, max(self.low, least), min(self.high, most))

    def text(self, form: str = "") -> str:
        """Returns "value [low, high]", by default to two digits of the interval's width."""
        if not form and self.low is not None and self.high - self.low > ROUNDING:
            form = f".{max(1 - floor(log10(self.high - self.low)), 0)}f"
        form = form or (".3g" if 0 < abs(self.value) < 0.1 else ".2f")
        interval = "no interval" if self.low is None else f"{self.low:{form}}, {self.high:{form}}"
        return f"{self.value:{form}} [{interval}]"


def mean(values: Scores, independent: int | None = None, name: str = "") -> Estimate:
    """The mean of values that are worth `independent` samples. A metric's `name` tells a rate."""
    x = np.asarray(values, float)
    count, centre, kinds = min(independent or len(x), len(x)), float(x.mean()), np.unique(x)
    if count < FEWEST:
        return Estimate(centre)
    is_share = _is_share(name, x)
    if {*kinds} <= {0, 1} and (is_share or len(kinds) == 2):
        return share(centre, count)
    if _are_alike(x):
        return Estimate(centre)
    if len(kinds) == 2 and count >= MANY:
        least, span = float(kinds[0]), float(np.ptp(kinds))
        _, low, high = share((x > least).mean(), count)
        return Estimate(centre, least + span * low, least + span * high)
    found = around(centre, x.std(ddof=1) / count**0.5, count - 1, _skew(x))
    return found.within(0, 1) if is_share else found


def over_seeds(scores: np.ndarray, independent: int, name: str = "") -> Estimate:
    """The mean of [seeds, episodes]. The seeds share their episodes, so those add doubt too."""
    by_seed, by_episode = _means(scores, 1), _means(scores, 0)
    found = total([mean(by_seed, name=name)], mean(by_episode, independent, name))
    return found.within(0, 1) if _is_share(name, by_seed) else found


def total(parts: Sequence[Estimate], noise: Estimate) -> Estimate:
    """The sum of independent parts, widened by any interval of `noise` (Zou and Donner 2008)."""
    value = sum(part.value for part in parts)
    if any(part.low is None for part in parts):
        return Estimate(value)
    centres, *ends = np.array([*parts, *([] if noise.low is None else [noise])]).T
    below, above = (float(np.linalg.norm(end - centres)) for end in ends)
    return Estimate(value, value - below, value + above)


def share(value: float, count: float, level: float = LEVEL) -> Estimate:
    """Clopper and Pearson's exact interval, for a share of so many trials."""
    wins, losses = value * count, (1 - value) * count
    low = special.betaincinv(wins, losses + 1, 1 - level) if wins > 0 else 0
    high = special.betaincinv(wins + 1, losses, level) if losses > 0 else 1
    return Estimate(float(value), float(low), float(high))


def interquartile_mean(*by_task: Scores, name: str = "") -> Estimate:
    """The mean without the lowest and the highest quarter, over tasks that count equally.

    Its standard error is that of the winsorised scores (Tukey and McLaughlin 1963).
    """
    from scipy.stats import trim_mean  # it takes half a second to import

    tasks, counts = [np.asarray(x, float) for x in by_task], np.array([*map(len, by_task)])
    pooled = np.sort(np.concatenate([x.repeat(lcm(*counts) // len(x)) for x in tasks]))
    centre, cut = float(trim_mean(pooled, TRIMMED)), int(TRIMMED * len(pooled))
    winsorised = [x.clip(pooled[cut], pooled[-1 - cut]) for x in tasks]
    if counts.min() < FEWEST or all(map(_are_alike, winsorised)):
        return Estimate(centre)
    kept = 1 - 2 * cut / len(pooled)
    variances = np.array([x.var(ddof=1) / len(x) for x in winsorised]) / (kept * len(tasks)) ** 2
    freedom = kept * variances.sum() ** 2 / (variances**2 / (counts - 1)).sum()  # Welch's
    residuals = np.concatenate([x - x.mean() for x in winsorised])
    found = around(centre, variances.sum() ** 0.5, freedom, _skew(residuals))
    return found.within(0, 1) if _is_share(name, pooled) else found


def band(curves: np.ndarray, name: str = "") -> Estimate:
    """The mean at each point of [points, seeds]."""
    points = np.array([mean(point, name=name) for point in curves], float).T
    return Estimate(*points) if np.isfinite(points[1]).any() else Estimate(points[0])


def profile(by_task: Sequence[Scores], thresholds: np.ndarray) -> Estimate:
    """The share of runs that score above each threshold, over tasks that count equally."""
    shares = np.mean([np.greater.outer(x, thresholds).mean(0) for x in by_task], 0)
    if min(map(len, by_task)) < FEWEST:
        return Estimate(shares)
    count = len(by_task) ** 2 / sum(1 / len(x) for x in by_task)
    return Estimate(*np.array([share(x, count) for x in shares]).T)


def chance_to_beat(first: Scores, second: Scores) -> Estimate:
    """How likely a seed of the first is to score above one of the second. A tie counts half.

    It varies at most as a share of the fewer seeds does (Birnbaum and Klose 1957), so it gets
    Wilson's interval for that share.
    """
    value = float(np.sign(np.subtract.outer(first, second)).mean() + 1) / 2
    if (count := min(len(first), len(second))) < FEWEST:
        return Estimate(value)
    weight = float(special.ndtri(LEVEL)) ** 2 / count
    half = (weight * value * (1 - value) + weight**2 / 4) ** 0.5
    low, high = ((value + weight / 2 + x) / (1 + weight) for x in (-half, half))
    return Estimate(value, low, high).within(0, 1)


def around(centre: float, error: float, freedom: float, skew: float = 0) -> Estimate:
    """Student's interval, with each end moved out by Cornish and Fisher's term for skew."""
    t = special.stdtrit(freedom, LEVEL)
    shift = (2 * t**2 + 1) / (6 * (freedom + 1) ** 0.5)
    below, above = (float(error * (t + shift * (UNSEEN_SKEW + max(x, 0)))) for x in (-skew, skew))
    return Estimate(centre, centre - below, centre + above)


def _skew(x: np.ndarray) -> float:
    """As `scipy.stats.skew(x, bias=False)`, which is too slow for every point of a curve."""
    cubes, n = ((x - x.mean()) / x.std(ddof=1)) ** 3, len(x)
    return float(cubes.sum() * n / (n - 1) / (n - 2))


def _are_alike(x: np.ndarray) -> bool:
    """Whether all are the same but for rounding, and so say nothing of how far others may lie."""
    return bool(np.ptp(x) <= ROUNDING * abs(x).max())


def _is_share(name: str, x: np.ndarray) -> bool:
    return name.endswith(RATES) and bool(x.min() >= 0 and x.max() <= 1)


def _means(scores: np.ndarray, axis: int) -> np.ndarray:
    """The means along an axis, without the NaN of episodes that reported no such metric."""
    return np.ma.masked_invalid(scores).mean(axis).compressed()
