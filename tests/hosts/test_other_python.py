"""`run.python`: workers in an interpreter that has NumPy and nothing else."""

import pickle
import shutil
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
from support import cli, tiny_run

import covey
from covey.config import trust
from covey.system.processes import wire

SIMULATOR = """
import importlib.util
import numpy as np

assert not any(map(importlib.util.find_spec, ["gymnasium", "pettingzoo", "cloudpickle", "jax"]))

class Discrete:
    def __init__(self, n):
        self.n = n

class Cue:
    observation_space = action_space = Discrete(3)

    def reset(self, seed=None):
        self.random, self.time = np.random.default_rng(seed), 0
        self.cue = self.random.integers(3)
        return self.cue, {}

    def step(self, action):
        reward, self.time = float(action == self.cue), self.time + 1
        self.cue = self.random.integers(3)
        return self.cue, reward, False, self.time == 5, {}

    def render(self):
        return np.full((8, 8, 3), 80 * self.cue, np.uint8)
"""


@pytest.fixture
def python(tmp_path):
    venv.create(home := tmp_path / "own", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    (tmp_path / "sim.py").write_text(SIMULATOR)
    return "own/bin/python"


def test_a_simulator_trains_and_plays_in_its_own_python_and_a_strangers_is_refused(
    python, capsys, tmp_path, monkeypatch
):
    with pytest.raises(covey.InputError, match="AssertionError"):
        covey.make("gymnasium:sim.py:Cue")
    assert cli(capsys, "check", "gymnasium:sim.py:Cue", "--set", f"run.python={python}")[0] == 0
    run = tiny_run("ippo", "gymnasium:sim.py:Cue", {"run.python": python}, 100, out="run")
    with pytest.warns(UserWarning, match="new episodes"):
        assert run.resume(300, quiet=True).summary["steps"] >= 300
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    run = covey.open("../run")
    assert run.render("it.gif", episodes=1).exists()
    config = (run.path / "config.toml").read_text()
    shutil.copytree(tmp_path / "own", tmp_path / "strange", symlinks=True)
    (run.path / "config.toml").write_text(config.replace("/own/", "/strange/"))
    for use in run.evaluate, run.resume:
        with pytest.raises(trust.Untrusted, match=r"covey trust .*strange/bin/python"):
            use(1000)
    (run.path / "config.toml").write_text(config.replace(f"{tmp_path}/sim.py:Cue", "unseen:f"))
    with pytest.raises(trust.Untrusted, match="code in unseen"):
        run.evaluate(1, settings={"run.python": f"../{python}"})
    (run.path / "config.toml").write_text(config.replace("/own/", "/strange/"))
    covey.trust("../strange/bin/python")
    assert run.evaluate(4)["episodes"] == 4


def test_what_cant_be_sent_or_run_is_named(python, tmp_path):
    for env, given, words in [
        (lambda: None, python, "callable can't be sent"),
        ("simple", python, "is compiled"),
        ("gymnasium:sim.py:Cue", "no/python", "can't be run"),
    ]:
        with pytest.raises(covey.InputError, match=words):
            tiny_run("ippo", env, {"run.python": given})
    with pytest.raises(covey.InputError, match=r"rule .* can't be sent"):
        covey.open(lambda seen, _: seen, "gymnasium:sim.py:Cue").evaluate(
            1, settings={"run.python": python}
        )
    next(tmp_path.glob("own/lib/*/site-packages/numpy")).unlink()
    with pytest.raises(covey.InputError, match="needs NumPy"):
        tiny_run("ippo", "gymnasium:sim.py:Cue", {"run.python": python})


def test_messages_name_nothing_that_one_numpy_has_and_another_lacks():
    grid = np.arange(6, dtype=np.float32).reshape(2, 3)
    sent = grid, grid.T, np.zeros((2, 0), bool), np.array(3), np.float32(0.5), np.bool_(True)
    data = wire.dumps(sent)
    assert b"core" not in data
    for before, after in zip(sent, pickle.loads(data), strict=True):
        np.testing.assert_array_equal(after, before, strict=isinstance(before, np.ndarray))
