"""Other people's environments check, train and evaluate as they come, within 4 GB.

Each is skipped unless its package is installed. `make test-outside` installs them all.
"""

import json
import time
from contextlib import suppress
from importlib.util import find_spec

import psutil
import pytest
from support import spawn

MOST_BYTES = 4e9
ZOO = "pettingzoo:pettingzoo."
MUJOCO = "pettingzoo:gymnasium_robotics.mamujoco_v1 --set env.scenario=HalfCheetah"
# The package that it needs, the environment, and whether actions are discrete and simultaneous.
OUTSIDE = {
    "pursuit": ("pygame", f"{ZOO}sisl.pursuit_v6", True),
    "multiwalker": ("Box2D", f"{ZOO}sisl.multiwalker_v10", False),
    "pistonball": ("pymunk", f"{ZOO}butterfly.pistonball_v6", False),
    "pong": ("pygame", f"{ZOO}butterfly.cooperative_pong_v6", True),
    "zombies": ("pygame", f"{ZOO}butterfly.knights_archers_zombies_v11", True),
    "rps": ("pygame", f"{ZOO}classic.rps_v2", True),
    "tictactoe": ("pygame", f"{ZOO}classic.tictactoe_v3", False),
    "connect_four": ("pygame", f"{ZOO}classic.connect_four_v3", False),
    "chess": ("chess", f"{ZOO}classic.chess_v6", False),
    "go": ("pygame", f"{ZOO}classic.go_v6", False),
    "hanabi": ("pyspiel", f"{ZOO}classic.hanabi_v5", False),
    "leduc": ("rlcard", f"{ZOO}classic.leduc_holdem_v4", False),
    "holdem": ("rlcard", f"{ZOO}classic.texas_holdem_v4", False),
    "no_limit": ("rlcard", f"{ZOO}classic.texas_holdem_no_limit_v6", False),
    "foraging": ("lbforaging", "gymnasium:lbforaging:Foraging-8x8-2p-2f-coop-v3", True),
    "warehouse": ("rware", "gymnasium:rware:rware-tiny-2ag-v2", True),
    "magent": ("magent2", "pettingzoo:magent2.environments.battle_v4", True),
    "mujoco": ("gymnasium_robotics", f"{MUJOCO} --set env.agent_conf=2x3", False),
    "overcooked": ("jaxmarl", "jaxmarl:overcooked", True),
    "jax_hanabi": ("jaxmarl", "jaxmarl:hanabi", False),
    "smax": ("jaxmarl", "jaxmarl:HeuristicEnemySMAX --set env.scenario=3m", True),
    "jax_tag": ("jaxmarl", "jaxmarl:MPE_simple_tag_v3", False),
}


def succeed(*words):
    """The command's output. Its memory counts with its workers'."""
    process, peak = spawn(*words), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [(own := psutil.Process(process.pid)), *own.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.1)
    output, errors = process.communicate()
    assert process.returncode == 0, output + errors
    assert peak < MOST_BYTES
    print(words[0], f"{peak / 1e9:.1f} GB", errors)
    return output


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTSIDE)
def test_it_checks_trains_and_evaluates(name, tmp_path):
    package, line, mixes = OUTSIDE[name]
    if not find_spec(package):
        pytest.skip(f"{package} isn't installed")
    print(succeed("check", *line.split()))
    # Only the lengths are set: one evaluation, and a warm-up that leaves time for updates.
    short = ["--steps", 600, "--set", "run.evaluations=1"]
    for algorithm, more in [("mappo", []), ("qmix", ["--set", "algo.warmup=500"])][: 1 + mixes]:
        succeed("train", algorithm, *line.split(), *short, *more, "--out", algorithm)
        assert "learn/" in (tmp_path / algorithm / "metrics.csv").read_text()
        assert json.loads(succeed("eval", algorithm, "--episodes", 2, "--json"))["episodes"] == 2
