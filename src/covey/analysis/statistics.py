"""Intervals and comparisons, after Agarwal et al. 2021. Every interval is one of 95%."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

Scores = Sequence[float] | np.ndarray
FEWEST_SEEDS = 3
RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value and its interval, whose ends are None where there are too few samples."""

    value: Any  # a number, or for a curve an array
    low: Any = None
    high: Any = None

    def as_json(self) -> dict[str, Any]:
        return {"mean": self.value, "low": self.low, "high": self.high}

    def text(self, form: str = "") -> str:
        form = form or (".3g" if 0 < abs(self.value) < 0.01 else ".2f")
        interval = "too few seeds" if self.low is None else f"{self.low:{form}}, {self.high:{form}}"
        return f"{self.value:{form}} [{interval}]"


def mean(values: Scores) -> Estimate:
    """The mean, with Student's t interval."""
    centre = float(np.mean(values, dtype=float))
    if len(values) < FEWEST_SEEDS:
        return Estimate(centre)
    half = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(np.asarray(values, float)))
    return Estimate(centre, centre - half, centre + half)


def interquartile_mean(scores: Scores) -> Estimate:
    """The mean without the lowest and the highest quarter. Seeds are on the last axis."""
    return _bootstrapped([scores], lambda x, axis: stats.trim_mean(x, 0.25, axis))


def band(curves: Scores) -> Estimate:
    """The mean over seeds, which are on the last axis, with a bootstrap interval."""
    return _bootstrapped([curves], np.mean)


def chance_to_beat(first: Scores, second: Scores) -> Estimate:
    """How likely a seed of the first is to score above one of the second. A tie counts half."""

    def share(x: np.ndarray, y: np.ndarray, axis: int) -> np.ndarray:
        wins = stats.mannwhitneyu(x, y, axis=axis, method="asymptotic").statistic
        return wins / (x.shape[axis] * y.shape[axis])

    return _bootstrapped([first, second], share)


def _bootstrapped(samples: Sequence[Scores], statistic: Callable[..., Any]) -> Estimate:
    data = [np.asarray(sample, float) for sample in samples]
    value = statistic(*data, axis=-1)
    if min(sample.shape[-1] for sample in data) < FEWEST_SEEDS:
        return Estimate(value)
    options = {"n_resamples": RESAMPLES, "method": "percentile", "rng": np.random.default_rng(0)}
    return Estimate(
        value, *stats.bootstrap(data, statistic, axis=-1, **options).confidence_interval
    )
