import json

import numpy as np
import pytest
from support import TESTS, cli

from covey.analysis.ratings import from_results

RULES = TESTS / "rules.py"
DUEL = "--env", f"pettingzoo:{RULES}:Duel", "--json"


def rated(matches, worth=None, **wins):
    """Three players, from how many matches a beat b, and so on."""
    table = np.zeros((3, 3, matches), int)
    for pair, count in wins.items():
        i, j = map("abc".index, pair)
        table[i, j] = np.where(np.arange(matches) < count, 1, -1)
        table[j, i] = -table[i, j]
    return from_results(list("abc"), table, np.full((3, 3), worth or matches))


def test_odds_of_three_to_one_are_191_points():
    found = rated(4000, ab=3000, bc=3000, ac=3600)
    assert [x.value for x in found.elo] == pytest.approx([190.8, 0, -190.8], abs=0.5)
    assert all(x.low < x.value < x.high < x.low + 40 for x in found.elo)
    assert found.circles == []


def test_only_a_clear_circle_is_reported():
    found = rated(100, ab=100, bc=100, ca=100)
    assert found.circles == [[0, 1, 2]]
    assert [x.value for x in found.elo] == pytest.approx([0, 0, 0], abs=1e-6)
    assert rated(100, ab=55, bc=55, ca=55).circles == []


def test_a_clean_sweep_has_a_width_and_one_repeated_match_has_no_interval():
    best = rated(200, ab=200, bc=200, ac=200).elo[0]
    assert 0 < best.low < best.high - 300
    assert rated(200, worth=1, ab=200, bc=200, ac=200).elo[0].low is None


def test_rules_and_random_play_are_rated_and_crossed(capsys):
    rock, paper = f"{RULES}:still", f"{RULES}:paper"
    found = json.loads(cli(capsys, "rate", "random", "random", *DUEL, "--episodes", 50)[1])
    assert all(x["low"] < x["mean"] == 0 < x["high"] for x in found["ratings"])
    found = json.loads(cli(capsys, "rate", rock, paper, *DUEL)[1])
    assert (found["wins"][1][0], found["distinct_matches"], found["ratings"][0]["low"]) == (
        1,
        1,
        None,
    )
    found = json.loads(cli(capsys, "crossplay", rock, paper, "random", *DUEL, "--episodes", 90)[1])
    [tie, lost, chance], *_ = found["return"]["player_0"]
    assert (tie["mean"], lost) == (0, {"mean": -1, "low": None, "high": None})
    assert chance["low"] < 0 < chance["high"]
