"""Elo ratings of policies that play one another.

A match is one episode played twice, with the seats exchanged. Whoever leads by more over the two
wins it. So neither seat's advantage counts, and the rewards needn't sum to zero.
"""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from covey.analysis.crossplay import open_together, playing
from covey.envs.source import Environment
from covey.errors import InputError
from covey.play.opening import Dotted, Play
from covey.statistics import FEWEST, Estimate, around, share
from covey.store.figures import BLUE, legible, new_figure, save
from covey.store.folder import RunFolder
from covey.studies.seeds import each_run
from covey.system import machine
from covey.system.keys import Purpose
from covey.system.sources import pinning

MOST_SNAPSHOTS = 7
ELO = 400 / np.log(10)  # points for each unit of log odds
NEWTON_STEPS = 100
LEAST_TIE = 0.02  # of a match
CLEARLY = 0.999  # many pairs are looked at, so the usual level would find circles by chance


class Ratings(NamedTuple):
    players: list[str]
    episodes: int
    distinct_matches: int  # of the pair that has fewest
    elo: list[Estimate]  # their mean is 0
    wins: np.ndarray  # [player, opponent]: the share of matches, with ties as halves
    circles: list[list[int]]

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": self.players,
            "episodes": self.episodes,
            "distinct_matches": self.distinct_matches,
            "ratings": [x.as_json() for x in self.elo],
            "wins": self.wins.tolist(),
            "circles": self.circles,
        }


@pinning()
def rate(
    runs: Sequence[str],
    episodes: int,
    seed: int,
    sample: bool,
    env: Environment | None = None,
    settings: Dotted | None = None,
) -> Ratings:
    """Play every pair from both seats, and rate them. Greedy players often repeat one match."""
    asked, players = Play.parse({"episodes": episodes, "seed": seed}), _players(runs)
    if (size := len(players)) ** 2 * asked.episodes > machine.memory() // 8:
        raise InputError("So many matches don't fit in memory. Lower --episodes.")
    policies, teams, stage = open_together(players, env, settings)
    seats = [[playing(team, each) for team in teams] for each in policies]
    # A learner that controls agents of both teams is a source of both seats.
    overlap = any(
        len(a.sources) + len(b.sources) > len(p.policies)
        for (a, b), p in zip(seats, policies, strict=True)
    )
    if overlap or (len(stage.source.spec.sides) < 2 and stage.source.is_built_in):
        raise InputError(
            "Ratings need two opposing teams, and these agents were trained as one. "
            "Use `covey crossplay` or `covey compare`."
        )
    outcomes, counts = np.zeros((size, size, asked.episodes), np.int8), np.ones((size, size), int)
    with stage.evaluator(asked.episodes) as evaluator:
        for i, j in combinations(range(size), 2):
            lineups = (seats[i][0], seats[j][1]), (seats[j][0], seats[i][1])
            both = [evaluator.play(x, asked.seed, Purpose.EVALUATE, sample) for x in lineups]
            leads = [np.subtract(*(team.take(x.returns).mean(-1) for team in teams)) for x in both]
            outcomes[i, j] = np.sign(leads[0] - leads[1])
            outcomes[j, i] = -outcomes[i, j]
            counts[i, j] = counts[j, i] = max(each.independent for each in both)
    return from_results(players, outcomes, counts)


def from_results(players: list[str], outcomes: np.ndarray, counts: np.ndarray) -> Ratings:
    """`outcomes` [player, opponent, match] are 1, 0 or -1. A pair's are worth `counts` matches."""
    size, matches, wins = len(players), outcomes.shape[-1], (1 + outcomes.mean(-1)) / 2
    shares = (wins * counts + 0.5) / (counts + 1)  # with one more tie, so no rating is infinite
    strength = _fit(shares, np.zeros(size))
    # That tie pulls a far stronger player towards the rest, so an interval also covers the fit
    # that hardly has it.
    unpulled = _fit((wins * counts + LEAST_TIE / 2) / (counts + LEAST_TIE), strength)
    # A change in the shares moves the strengths by this. Pairs have the same episodes, so their
    # results may vary together. Too few results hide that, so they count as independent at least.
    response = np.linalg.pinv(_curvature(strength), hermitian=True)
    apart = np.diag(response @ _laplacian(shares * (1 - shares) / counts) @ response)
    worth = counts[~np.eye(size, dtype=bool)]
    together = (response @ outcomes.sum(1) / 2).var(-1) / worth.max()
    errors, elo = ELO * np.maximum(apart, together) ** 0.5, []
    for *values, error in zip(ELO * strength, ELO * unpulled, errors, strict=True):
        least, most = (around(float(x), error, worth.max() - 1) for x in sorted(values))
        ends = (least.low, most.high) if worth.max() >= FEWEST else ()
        elo.append(Estimate(float(values[0]), *ends))
    beats = np.vectorize(lambda x, count: share(x, count, CLEARLY).low > 0.5)(wins, counts)
    count, labels = connected_components(beats, connection="strong")
    groups = [np.flatnonzero(labels == label).tolist() for label in range(count)]
    circles = [group for group in groups if len(group) > 1]
    return Ratings(players, matches, int(worth.min()), elo, wins, circles)


def _fit(shares: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """The strengths of Bradley and Terry's model, by Newton's method from a first guess."""
    for _ in range(NEWTON_STEPS):
        surprise = shares - expit(strength[:, None] - strength)
        # Only differences count. Adding ones makes it solvable, and keeps the mean at 0.
        step = np.linalg.solve(_curvature(strength) + 1, surprise.sum(-1))
        strength = strength + step / max(abs(step).max(), 1)  # a long step may overshoot
        if abs(step).max() < 1e-6:
            break
    return strength


def _curvature(strength: np.ndarray) -> np.ndarray:
    expected = expit(strength[:, None] - strength)
    return _laplacian(expected * (1 - expected))


def _laplacian(weights: np.ndarray) -> np.ndarray:
    return np.diag(weights.sum(-1)) - weights


def _players(runs: Sequence[str]) -> list[str]:
    """One run alone stands for some of its snapshots, from the first to the last."""
    players = [each for run in runs for each in each_run(run)]
    if len(players) == 1 and Path(players[0]).expanduser().is_dir():
        steps = RunFolder.existing(players[0]).snapshot_steps()
        chosen = np.linspace(0, len(steps) - 1, min(len(steps), MOST_SNAPSHOTS)).round()
        players = [f"{players[0]}@{steps[int(i)]}" for i in chosen]
    if len(players) < 2:
        raise InputError("Ratings need two policies or more: several runs, or one trained run.")
    return players


def write_plot(path: Path, result: Ratings) -> None:
    size, longest = len(result.players), max(map(len, result.players))
    with new_figure(5 + 0.07 * longest, 1.3 + 0.35 * size) as figure:
        axes, (value, low, high) = figure.subplots(), np.array(result.elo, float).T
        axes.hlines(range(size), low, high, color=BLUE)
        axes.plot(value, range(size), "o", color=BLUE)
        axes.set_yticks(range(size), map(legible, result.players))
        axes.set_ylim(size - 0.5, -0.5)
        axes.set_xlabel("Elo rating, with its 95% interval")
        axes.grid()
        save(figure, path)
