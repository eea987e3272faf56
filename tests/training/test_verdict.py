import numpy as np
import pytest
from support import cli, flags, probe, tiny

import covey
from covey.training.recorder import History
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


def test_only_a_runs_first_episodes_stand_for_random_play():
    history, resumed = History(), History(iteration=70)
    for returns in ([], [1] * 16, [3] * 16, [100] * 16):
        count = len(returns)
        sums = {"train/return/a": (sum(returns), count)}
        sums["squared_return/a"] = float(np.square(returns).sum()), count
        for each in history, resumed:
            each.iteration += 1
            each.add(sums)
    assert history.first_episodes("a") == {"episodes": 32, "mean": 2, "deviation": 1}
    assert resumed.first_episodes("a") == {}  # its checkpoint is from before they were kept
    assert list(history.sums) == ["train/return/a"]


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
