import json
import os
import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.slow
@pytest.mark.parametrize(("compiler", "kernels"), [("c++", "native"), ("no-compiler", "xla")])
@pytest.mark.parametrize("route", ["wheel", "git"])
def test_once_installed_it_trains_renders_and_reports(route, compiler, kernels, tmp_path):
    def run(*words):
        variables = os.environ | {"CXX": compiler}
        subprocess.run([str(word) for word in words], check=True, cwd=tmp_path, env=variables)

    run(sys.executable, "-m", "venv", "env")
    pip, covey = tmp_path / "env/bin/pip", tmp_path / "env/bin/covey"
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        run(pip, "wheel", "--quiet", "--no-deps", ROOT)
        (source,) = tmp_path.glob("covey-*.whl")
    run(pip, "install", "--quiet", "--no-compile", source)
    run(covey, "train", "ippo", "3m", "--steps", "2k", "--out", "run")
    run(covey, "render", "run", "--episodes", 1)
    run(covey, "view", "run", "--episodes", 1, "--out", "view.html")
    run(covey, "report", "run")
    assert (tmp_path / "run/episodes.gif").stat().st_size > 1000
    assert "data:image/gif" in (tmp_path / "report.html").read_text()
    assert json.loads((tmp_path / "run/summary.json").read_text())["kernels"] == kernels
