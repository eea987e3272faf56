"""Elo ratings of policies that play one another.

A match is one episode played twice, with the seats exchanged. Whoever leads by more over the two
wins it. So neither seat's advantage counts, and the rewards needn't sum to zero.
"""

from collections.abc import Sequence
from contextlib import closing
from itertools import permutations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from covey.analysis.crossplay import open_together, samples
from covey.analysis.statistics import Estimate
from covey.errors import InputError
from covey.play.evaluate import Evaluator
from covey.run import Play
from covey.store.files import replacing
from covey.store.folder import RunFolder
from covey.studies.seeds import each_run
from covey.system.keys import Purpose

MOST_SNAPSHOTS = 7
ELO = 400 / np.log(10)  # points for each unit of log odds
RESAMPLES, NEWTON_STEPS = 400, 40
CLEAR_LEAD = 3  # standard errors; many pairs are looked at, so two would find circles by chance


class Ratings(NamedTuple):
    players: list[str]
    episodes: int
    elo: list[Estimate]  # their mean is 0
    wins: np.ndarray  # [player, opponent]: the share of matches, with ties as halves
    circles: list[list[int]]

    def as_json(self) -> dict[str, Any]:
        return {
            "runs": self.players,
            "episodes": self.episodes,
            "ratings": [x.as_json() for x in self.elo],
            "wins": self.wins.tolist(),
            "circles": self.circles,
        }


def rate(runs: Sequence[str], episodes: int, seed: int, sample: bool | None) -> Ratings:
    asked, players = Play.parse({"episodes": episodes, "seed": seed}), _players(runs)
    if asked.episodes < 3:
        raise InputError("Ratings need at least 3 episodes for their intervals.")
    policies, teams, source, settings = open_together(players)
    seats = [[each.only(team.roles).policies for team in teams] for each in policies]
    overlap = any(
        len(a) + len(b) > len(p.policies) for (a, b), p in zip(seats, policies, strict=True)
    )
    if overlap or (len(source.spec.sides) < 2 and source.is_built_in):
        raise InputError(
            "Ratings need two opposing teams, and these agents were trained as one. "
            "Use `covey crossplay` or `covey report`."
        )
    sample = samples(sample, source)
    leads = np.zeros((len(players), len(players), asked.episodes))
    with closing(Evaluator(source, source.spec, settings, asked.episodes)) as evaluator:
        for i, j in permutations(range(len(players)), 2):
            played = evaluator.play(seats[i][0] + seats[j][1], asked.seed, Purpose.EVALUATE, sample)
            first, second = (team.take(played.returns).mean(-1) for team in teams)
            leads[i, j] = first - second
    return from_results(players, (1 + np.sign(leads - leads.swapaxes(0, 1))) / 2)


def from_results(players: list[str], results: np.ndarray) -> Ratings:
    """`results` [player, opponent, match] are 1, 1/2 or 0. Intervals resample the matches."""
    matches, wins = results.shape[-1], results.mean(-1)
    counts = np.random.default_rng(0).multinomial(matches, np.ones(matches) / matches, RESAMPLES)
    resampled = _fit(np.moveaxis(results @ counts.T / matches, -1, 0), matches)
    ends = np.percentile(resampled, [2.5, 97.5], 0).tolist()
    elo = [Estimate(*each) for each in zip(_fit(wins, matches).tolist(), *ends, strict=True)]
    beats = wins - 0.5 > CLEAR_LEAD * results.std(-1, ddof=1) / matches**0.5
    count, labels = connected_components(beats, connection="strong")
    groups = [np.flatnonzero(labels == label).tolist() for label in range(count)]
    return Ratings(players, matches, elo, wins, [group for group in groups if len(group) > 1])


def _fit(wins: np.ndarray, matches: int) -> np.ndarray:
    """Bradley and Terry's model. Each pair gets one more tie, so that no rating is infinite."""
    wins, strength = (wins * matches + 0.5) / (matches + 1), np.zeros(wins.shape[:-1])
    for _ in range(NEWTON_STEPS):
        expected = expit(strength[..., :, None] - strength[..., None, :])
        weights = expected * (1 - expected)
        curvature = weights.sum(-1)[..., None] * np.eye(wins.shape[-1]) - weights
        # Only differences count. Adding ones makes it solvable, and keeps the mean at 0.
        strength += np.linalg.solve(curvature + 1, (wins - expected).sum(-1, keepdims=True))[..., 0]
    return ELO * strength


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
    from matplotlib.figure import Figure

    size = len(result.players)
    width = 5 + 0.07 * max(map(len, result.players))
    figure = Figure(figsize=(width, 1.3 + 0.35 * size), layout="constrained")
    axes, (value, low, high) = figure.subplots(), np.array(result.elo).T
    axes.hlines(range(size), low, high, color="#1f6fd0")
    axes.plot(value, range(size), "o", color="#1f6fd0")
    axes.set_yticks(range(size), result.players, parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel("Elo rating, with its 95% interval")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)
