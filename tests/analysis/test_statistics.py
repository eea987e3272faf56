import numpy as np
import pytest

from covey.analysis.statistics import band, chance_to_beat, interquartile_mean, mean


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean([100, 1, 2, 3, 4, 5, 6, -50]).value == 3.5
    assert interquartile_mean([1, 2, 6]).value == 3


def test_bootstrap_intervals_by_hand():
    # Of the 27 draws from three seeds, one is all the lowest: 3.7%, which is over 2.5%.
    assert interquartile_mean([0, 3, 9])[1:] == (0, 9)
    # Of four seeds, one of them 1: P(no 1) = 32%, P(three or more) = 5.1%, and P(four) = 0.4%.
    centre, low, high = band(np.array([[0, 0, 0, 1], [5, 5, 5, 5]]))
    assert (centre.tolist(), low.tolist(), high.tolist()) == ([0.25, 5], [0, 5], [0.75, 5])


def test_students_interval_by_hand():
    assert mean([1, 2, 3]) == pytest.approx((2, 2 - 4.303 / 3**0.5, 2 + 4.303 / 3**0.5), abs=1e-3)


def test_the_chance_to_beat_counts_pairs_and_half_of_each_tie():
    assert chance_to_beat([1, 3, 5], [2, 3, 4, 0]).value == pytest.approx((1 + 2.5 + 4) / 12)
    assert chance_to_beat([7, 8, 9], [1, 2, 3]) == (1, 1, 1)
    assert chance_to_beat([1, 1, 1], [1, 1, 1]) == (0.5, 0.5, 0.5)


def test_too_few_seeds_give_no_interval_and_say_so():
    for estimate in (mean([1, 2]), interquartile_mean([1, 2]), chance_to_beat([1, 2], [1, 2, 3])):
        assert estimate.low is None
        assert "too few seeds" in estimate.text()
