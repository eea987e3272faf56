import numpy as np
import pytest
from scipy import stats
from simulations import KINDS, SCORES, SEEDS, coverage

from covey.play.evaluate import count_episodes
from covey.statistics import band, chance_to_beat, interquartile_mean, mean, over_seeds, profile


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_each_kind_of_interval_holds_the_truth(kind):
    for name, draw in SCORES.items():
        for seeds in SEEDS:
            # A few samples settle most cases. The rest get enough to tell 93% from 94%.
            enough = coverage(kind, draw, seeds, 120) > 0.98
            assert enough or coverage(kind, draw, seeds, 2000) >= 0.93, (name, seeds)


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean([100, 1, 2, 3, 4, 5, 6, -50]).value == 3.5
    assert interquartile_mean([1, 2, 6]) == pytest.approx(mean([1, 2, 6]))
    assert interquartile_mean([0, 0], [1, 1, 1, 1, 1, 1]).value == 0.5  # tasks count equally


def test_a_means_interval_by_hand():
    # t is 4.303, and each unit of skew adds (2 t^2 + 1) / (6 sqrt 3) = 3.659 standard errors.
    half = (4.303 + 2 * 3.659) / 3**0.5
    assert mean([1, 2, 3]) == pytest.approx((2, 2 - half, 2 + half), abs=2e-3)
    value, low, high = mean(x := [1, 2, 9])
    extra = stats.sem(x) * 3.659 * stats.skew(x, bias=False)
    assert (high - value) - (value - low) == pytest.approx(extra, rel=1e-3)


def test_many_normal_samples_get_nearly_students_interval():
    x = np.random.default_rng(0).normal(size=1000)
    _, low, high = mean(x)
    assert 1 < (high - low) / (2 * 1.962 * stats.sem(x)) < 1.06


def test_a_rate_gets_the_exact_interval_and_stays_possible():
    won = np.arange(50) < 1
    assert mean(won)[1:] == pytest.approx(stats.binomtest(1, 50).proportion_ci())
    assert mean(10.0 * won)[1:] == pytest.approx(10 * np.array(mean(won)[1:]))
    assert mean([1.0] * 10, name="win_rate") == pytest.approx((1, 0.025**0.1, 1))
    assert mean([0.1, 0.2, 0.9], name="win_rate")[1:] == (0, 1)
    assert profile([[0, 1, 1], [1, 1, 1]], np.array([0.5])).low == pytest.approx([0.3588], abs=1e-4)


def test_the_chance_to_beat_counts_pairs_and_half_of_each_tie():
    assert chance_to_beat([1, 3, 5], [2, 3, 4, 0]).value == pytest.approx((1 + 2.5 + 4) / 12)
    assert chance_to_beat([7, 8, 9], [1, 2, 3]) == pytest.approx(
        (1, 3 / (3 + 1.96**2), 1), abs=1e-4
    )
    assert chance_to_beat(range(5, 10), range(5)).low > 0.5


def test_none_is_shown_where_none_is_honest():
    few = mean([1, 2]), interquartile_mean([1, 2]), chance_to_beat([1, 2], [1, 2, 3])
    alike = mean([4, 4, 4]), mean([0] * 9), interquartile_mean([0, 5, 5, 5, 5, 9])
    repeated = mean([1, 2] * 50, independent=2), over_seeds(np.eye(2, 9), 9)
    for estimate in (*few, *alike, *repeated):
        assert estimate.low is None
        assert "no interval" in estimate.text()
    assert np.isnan(band(np.array([[0, 0, 0], [1, 2, 3]])).low).tolist() == [True, False]


def test_only_repeats_that_are_no_chance_count_once():
    def count(*rounds):
        return count_episodes(np.concatenate(rounds), len(rounds[0]))

    assert count([1, 2, 1], [2, 2, 1]) == (2, 6)  # a coin
    assert count([1, 1, 1], [1, 1, 1]) == (1, 1)
    assert count([1, 1, 1], [2, 2, 2], [1, 1, 1]) == (2, 2)  # each copy seeds itself
    assert count([1, 2, 1, 2], [3, 4, 3, 4]) == (4, 4)  # each worker does
