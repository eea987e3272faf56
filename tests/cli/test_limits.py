"""Every number that a user can give, at absurd values. The cases run in one process, under caps."""

import io
import json
import os
import re
import resource
import signal
import subprocess
import sys
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, slow

from covey.cli import main
from covey.config.file import RunSettings
from covey.envs.catalogue import built_in
from covey.learners.algorithms import ALGORITHMS

MOST_BYTES, MOST_SECONDS = 2 * 10**9, 10
ABSURD = ["-1", "-1e300", "nan", "inf", "-inf", "1e300", "9" * 400]
ENVS = ["simple_spread", "simple_adversary", "simple_tag", "simple_world_comm", "3m"]
SWEEP = 'algorithms = ["ippo"]\nenvironments = ["simple"]\n'
SEARCH = SWEEP + "random.algo.gamma = [0.5]\n"
BATTLE = (ROOT / "examples/ambush.toml").read_text()


class Accepted(BaseException):
    """The command got as far as its work."""


def numeric(settings):
    """Each field of numbers: its name, how a value is written, and the most that it takes."""
    for key, field in settings.model_json_schema()["properties"].items():
        if re.search("'(integer|number)'", str(field)):
            form = {"hidden": "[{0},{0}]", "position_slice": "[0,{}]"}.get(key, "{}")
            yield key, form, re.findall(r"'(?:le|maximum)': ([\d.e+]+)", str(field))


def inputs(run):
    """Each one's name, its command and file with {} for the value, and any limits."""
    tables = [("run", RunSettings, "ippo simple")]
    tables += [
        ("algo", ALGORITHMS[a].settings, f"{a} simple_spread")
        for a in ("qmix", "matd3", "mappo", "masac", "qplex")
    ]
    tables += [("env", built_in(name).settings, f"ippo {name}") for name in ENVS]
    seen = set()
    for table, settings, what in tables:
        for key, form, most in numeric(settings):
            if key not in seen or key.startswith(("N", "num_")):
                seen.add(key)
                yield f"{table}.{key}", f"train {what} --set {table}.{key}={form}", "", most
    yield "trials", "tune ippo simple --trials={}", "", []
    for flag in ("steps", "seed", "seeds"):
        yield flag, f"train ippo simple --{flag}={{}}", "", []
    yield "steps", f"resume {run} --steps={{}}", "", []
    for command in ("eval", "render", "crossplay", "record --out=../a.npz"):
        for flag in ("episodes", "seed"):
            yield flag, f"{command} {run} --{flag}={{}}", "", []
    for key in ("seeds", "steps", "ray.cpus", "ray.gpus", "ray.retries"):
        yield key, "sweep ../given.toml", f"{SWEEP}{key} = {{}}", []
    yield "samples", "sweep ../given.toml", SEARCH + "samples = {}", []
    for key in ("limit", "count"):
        text = re.sub(rf"{key} = \d+", f"{key} = {{}}", BATTLE, count=1)
        yield key, "train qmix battle:../given.toml", text, []


def attempt(line, text, value):
    """The exit status, or 0 if it was accepted, and the message."""
    Path("../given.toml").write_text(text.replace("{}", value))
    signal.setitimer(
        signal.ITIMER_PROF, MOST_SECONDS
    )  # of work, which a busy machine doesn't add to
    with redirect_stderr(io.StringIO()) as errors:
        try:
            main(line.format(value).split())
        except Accepted:
            return 0, ""
        except SystemExit as ending:
            return ending.code, errors.getvalue()


def try_all(run, draws):
    def accept(*_, **__):
        raise Accepted

    def too_slow(*_):
        raise TimeoutError

    signal.signal(signal.SIGPROF, too_slow)
    patch, random, counts = pytest.MonkeyPatch(), np.random.default_rng(0), [0, 0, 0]
    for work in ("training.launch.claim", "training.launch.store_config", "playable.open_for_play"):
        patch.setattr(f"covey.{work}", accept)
    patch.setattr("covey.analysis.stage.open_for_play", accept)
    for work in ("sweep.run.run_study", "tune.run._claim"):
        patch.setattr(f"covey.studies.{work}", accept)
    for name, line, text, most in inputs(run):
        huge = [str(int(10**power)) for power in random.uniform(6 if draws == 1 else 3, 16, draws)]
        for value in [*ABSURD, *huge, *most * (draws > 1)]:
            print(name, line, value[:20], file=sys.stderr)
            status, message = attempt(line, text, value)
            named = name in message or (text and "a value has more than" in message)
            assert status == 0 or (status == 2 and named), message
            assert status or value not in ("nan", "inf", "-inf")
            assert not list(Path().iterdir())
            counts[status] += 1
    print(json.dumps(counts))


@pytest.mark.parametrize("draws", [1, slow(4)])
def test_each_is_accepted_or_refused_by_name_and_leaves_no_folder(draws, spread_run, tmp_path):
    (tmp_path / "empty").mkdir()
    ended = subprocess.run(
        [sys.executable, __file__, spread_run.path, str(draws)],
        cwd=tmp_path / "empty",
        env=os.environ | {"PYTHONPATH": str(ROOT / "tests")},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 0, ended.stderr[-3000:]
    accepted, _, refused = json.loads(ended.stdout)
    assert refused > 600 > accepted > 0


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    try_all(sys.argv[1], int(sys.argv[2]))
