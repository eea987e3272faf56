"""The learning results that the docs state, at full length."""

import subprocess
import sys

import pytest
from support import ROOT

sys.path.insert(0, str(ROOT / "benchmarks"))
from learning import CLAIMS


@pytest.mark.slow
@pytest.mark.parametrize("claim", CLAIMS)
def test_a_command_reaches_its_figure_in_every_seed(claim):
    subprocess.run([sys.executable, ROOT / "benchmarks/learning.py", claim], check=True)
