"""Uses each dependency once, through the command. `make test-lowest` runs it, without pytest."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

CORRIDOR = f"pettingzoo:{Path(__file__).absolute().parents[2]}/examples/corridor_env.py:make_env"
SHORT = ["--steps", "3k", "--set", "run.evaluations=2", "--set", "run.eval_episodes=4", "--quiet"]
SWEEP = 'algorithms = ["ippo"]\nenvironments = ["gymnasium:CartPole-v1"]\nsteps = 500\n'
PRIVATE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}


def covey(*words):
    print("covey", *words, flush=True)
    subprocess.run([sys.executable, "-m", "covey", *words], check=True, env=os.environ | PRIVATE)


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    covey("list", "mappo")
    covey("check", CORRIDOR)
    covey("train", "mappo", CORRIDOR, *SHORT, "--out", "a", "--set", "run.wandb_project=tour")
    covey("train", "qmix", "3m", *SHORT, "--out", "b", "--set", "algo.warmup=500")
    covey("resume", "b", "--steps", "4k")
    covey("render", "b", "--episodes", "1", "--out", "b.mp4")
    covey("view", "a", "random", "--episodes", "1", "--out", "a.html")
    covey("report", "a", "b")
    Path("sweep.toml").write_text(SWEEP)
    covey("sweep", "sweep.toml", "--ray", "local")
    covey("tune", "ippo", "simple", "--trials", "2", *SHORT)
    covey("export", "b", "--out", "b.onnx")
    model = onnxruntime.InferenceSession("b.onnx")
    needed = [port for port in model.get_inputs() if not port.type.startswith("optional")]
    given = {port.name: np.zeros(port.shape, np.float32) for port in needed}
    only_stop = {"agent_0.action_mask": np.arange(9) == 1}
    assert model.run(["agent_0.action"], given | only_stop) == [1]
