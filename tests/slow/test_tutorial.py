"""Runs the commands of docs/tutorial.md as they stand."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT


@pytest.mark.slow
def test_the_tutorial_ends_with_a_better_policy_within_its_limit():
    script = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S))
    Path("examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["bash", "-ec", script], check=True, env=os.environ | {"PATH": path})
    rows = json.loads(Path("runs/compared/compare.json").read_text())["rows"]
    for outside in 0, 5, 10:
        rule, clone, better = (x for x in rows if x["settings"]["env.outside"] == outside)
        returns = [x["return"]["room"]["mean"] for x in (rule, clone, better)]
        assert returns[2] > returns[0]
        if outside == 5:
            assert returns[1] == pytest.approx(returns[0], rel=0.03)
            assert better["metrics"]["energy"]["low"] <= 30
    assert Path("heating.onnx").stat().st_size
