"""How often each kind of interval holds the truth. Run this file for docs/statistics.md's table.

Only the intervals that are shown count, so leaving one out gains nothing.
"""

from functools import cache
from types import SimpleNamespace

import numpy as np
from scipy.special import expit
from scipy.stats import trim_mean

from covey import statistics
from covey.analysis.ratings import ELO, from_results
from covey.analysis.stage import lead
from covey.play.result import Result
from covey.statistics import Estimate

SEEDS, EPISODES = (3, 5, 10), 40
SCORES = {
    "normal": lambda random, size: random.normal(size=size),
    "exponential": lambda random, size: -random.exponential(size=size),
    "lognormal": lambda random, size: random.lognormal(size=size),
    "all or nothing, 50%": lambda random, size: 1.0 * (random.random(size) < 0.5),
    "all or nothing, 85%": lambda random, size: 20.0 * (random.random(size) < 0.85),
}


@cache
def population(draw):
    return draw(np.random.default_rng(1), (2, 400_000))


@cache
def truth(draw):
    x, y = population(draw)
    return SimpleNamespace(
        mean=x.mean(),
        middle=trim_mean(x, 0.25),
        pooled=trim_mean(np.r_[x, 0.5 * y + 1], 0.25),
        above=((x > 0.9).mean() + (0.5 * y + 1 > 0.9).mean()) / 2,
        beats=(np.sign(x + 0.5 * x.std() - y).mean() + 1) / 2,
        deviation=x.std(),
    )


def folder(draw, random, seeds, episodes):
    """Seeds differ, and so do the episodes that they share."""
    scores = draw(random, (seeds, 1)) + episodes
    return Result([SimpleNamespace(independent=EPISODES)] * seeds, True), scores


def score(draw, random, n):
    return statistics.interquartile_mean(draw(random, n)), truth(draw).middle


def curve(draw, random, n):
    band = statistics.band(draw(random, (1, n)))
    return Estimate(*(x if x is None else x[0] for x in band)), truth(draw).mean


def aggregate(draw, random, n):
    x, y = draw(random, (2, n))
    return statistics.interquartile_mean(x, 0.5 * y + 1), truth(draw).pooled


def profile(draw, random, n):
    x, y = draw(random, (2, n))
    found = statistics.profile([x, 0.5 * y + 1], np.array([0.9]))
    return Estimate(*(each[0] for each in found)), truth(draw).above


def beating(draw, random, n):
    x, y = draw(random, (2, n))
    return statistics.chance_to_beat(x + 0.5 * truth(draw).deviation, y), truth(draw).beats


def episodes(draw, random, n):
    """As in `eval` and `crossplay`, with so many episodes."""
    return statistics.mean(draw(random, n)), truth(draw).mean


def compared(draw, random, n):
    result, scores = folder(draw, random, n, random.normal(0, 3, EPISODES))
    return result.estimate("", scores), truth(draw).mean


def leading(draw, random, n):
    shared = random.normal(0, 3, EPISODES)
    rule = Result([SimpleNamespace(independent=EPISODES)], False), 2 * shared[None]
    return lead(folder(draw, random, n, shared), rule), truth(draw).mean


def rating(draw, random, n):
    """Three players, with so many matches. A lucky episode favours the stronger of every pair."""
    strength = np.array([1.0, 0, -1]) * min(truth(draw).deviation, 3)
    luck = np.where(random.random(n) < 0.5, random.random((3, 3, n)), random.random(n))
    won = np.where(luck < expit(strength[:, None] - strength)[..., None], 1, -1)
    upper = won * np.triu(np.ones((3, 3), int), 1)[..., None]
    rated = from_results(list("abc"), upper - upper.swapaxes(0, 1), np.full((3, 3), n))
    return rated.elo[0], ELO * strength[0]


def alike_by_beating(draw, random, n):
    return statistics.chance_to_beat(*draw(random, (2, n))), 0.5


def alike_by_lead(draw, random, n):
    shared = random.normal(0, 3, EPISODES)
    return lead(*(folder(draw, random, n, shared) for _ in "ab")), 0


KINDS = score, curve, aggregate, profile, beating, episodes, compared, leading, rating
KINDS += alike_by_beating, alike_by_lead


def coverage(kind, draw, n, samples):
    random, held = np.random.default_rng(n), []
    for _ in range(samples):
        (_, low, high), true = kind(draw, random, n)
        held += [] if low is None else [low <= true <= high]
    return np.mean(held)


if __name__ == "__main__":
    print(f"The least over {', '.join(SCORES)}; for {SEEDS} samples, and for 200")
    for kind in KINDS:
        sizes = (*SEEDS, 200) if kind in (episodes, rating) else SEEDS
        least = [
            min((coverage(kind, x, n, 4000), name) for name, x in SCORES.items()) for n in sizes
        ]
        print(kind.__name__, *(f"{share:.1%} ({name})" for share, name in least), sep=" | ")
