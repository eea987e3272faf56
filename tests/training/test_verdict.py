from types import SimpleNamespace

import numpy as np
import pytest
from support import TESTS, cli, flags, probe, tiny

import covey
from covey.play.collect import Returns
from covey.training.baseline import FirstEpisodes
from covey.training.verdict import Symptom, judge

FIRST = {"episodes": 50, "mean": 0.0, "deviation": 1.0}  # so chance explains up to 0.4
FLAT = [2, 6, 9, 10, 10, 10, 10, 10, 10, 10, 10, 10]
RISING = list(range(1, 13))


def judged(evaluated, trained=None, sampled=False):
    pairs = zip(evaluated, trained or evaluated, strict=True)
    rows = [{"eval/return/a": greedy, "train/return/a": drawn} for greedy, drawn in pairs]
    return judge(rows, "a", FIRST, 50, sampled)


def test_a_run_that_has_levelled_off_needs_no_advice():
    assert judged(FLAT) == judged([0.41]) == []
    assert judged([*FLAT[:8], 8, 11, 7, 11]) == []  # that slope may be chance


def test_each_symptom_is_told_with_its_figures():
    assert judged([0.39]) == [(Symptom.NO_GAIN, 0, 0.39)]
    [(symptom, *figures)] = judged(RISING)
    assert (symptom, figures) == (Symptom.STILL_IMPROVING, pytest.approx([9, 12]))
    assert judged([0] * 12, FLAT) == [(Symptom.BETTER_SAMPLED, 0, 10)]
    assert judged([5] * 12, FLAT, sampled=True) == []


def first_episodes(lengths, pay, progress=0.0):
    """Each copy's episodes have its length, and its two agents are paid at their last step."""
    found = FirstEpisodes.none(len(lengths), 2)
    for rows in np.arange(600).reshape(2, -1, 1):
        ended = rows % (np.array(lengths) + 1) == lengths
        found = found.updated(
            Returns(so_far=ended[..., None] * np.float32(pay), ended=ended), progress
        )
    return found.describe(SimpleNamespace(columns=[0, 1]))


def test_short_first_episodes_count_for_no_more_than_long_ones():
    found = first_episodes([1, 4, 30, 30], [[4, 4], [4, 4], [0, 0], [1, -1]])
    assert found == {"episodes": 32, "mean": 2, "deviation": 2}
    assert first_episodes([1, 1], [[4, 4], [0, 0]], progress=0.5) == {}  # too late to be random


def test_agents_that_only_win_from_each_other_have_no_baseline():
    assert first_episodes([3, 3], [[1, -1], [-1, 1]]) == {}
    assert first_episodes([3, 3], [[0, 0], [0, 0]]) == {"episodes": 32, "mean": 0, "deviation": 0}


def test_a_run_that_gains_nothing_says_so_and_its_next_command_works(capsys):
    words = "train", "ippo", probe("Counter"), "--steps", 200, *flags(tiny("ippo"))
    status, output, _ = cli(capsys, *words, "--out", "run")
    assert (status, "It ended at 3.00, not clearly above random play (3.00)." in output) == (
        0,
        True,
    )
    longer = next(line for line in output.splitlines() if "covey train" in line).split()[1:]
    assert cli(capsys, *longer, "--out", "longer")[0] == 0
    assert covey.open("longer").summary["steps"] >= 600


def test_the_advice_quotes_measured_figures_and_no_fitted_line():
    assert judged([*[1] * 8, 2, 6, 9, 10]) == [(Symptom.STILL_IMPROVING, 2, 10)]  # a line has 10.8


def test_episodes_that_are_all_cut_short_before_a_reward_dont_call_for_more_steps(capsys):
    env = f"pettingzoo:{TESTS / 'rules.py'}:Late"
    settings = tiny("ippo") | {"run.eval_step_limit": 2}
    output = cli(capsys, "train", "ippo", env, "--steps", 100, *flags(settings))[1]
    assert ("until you raise run.eval_step_limit" in output, "longer" in output) == (True, False)
