"""The learning results that the docs state, at full length."""

import subprocess
import sys

import pytest
from support import ROOT

sys.path.insert(0, str(ROOT / "benchmarks"))
from learning import QUICK
from scores import reach


@pytest.mark.slow
@pytest.mark.parametrize("claim", QUICK)
def test_a_command_reaches_its_figure(claim):
    script = ROOT / "benchmarks/learning.py"
    subprocess.run([sys.executable, script, claim, "--seeds", "1"], check=True)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("goal", ["spread", "speaker", "3m"])
def test_an_accelerators_defaults_reach_their_score_on_any_device(goal, seed):
    assert reach(goal, "--width", 32, "--seed", seed)
