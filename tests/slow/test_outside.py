"""Other people's environments check, train and evaluate as they come, within 4 GB.

Each is skipped unless its package is installed. `make test-outside` installs them all.
"""

import json
import re
import time
from contextlib import suppress
from importlib.util import find_spec

import psutil
import pytest
from support import ROOT, flags, spawn

import covey
from covey.config.plan import plan_run

MOST_BYTES = 4e9
ZOO = "pettingzoo:pettingzoo."
MUJOCO = "pettingzoo:gymnasium_robotics.mamujoco_v1 --set env.scenario=HalfCheetah"
RLLIB = "pettingzoo:ray.rllib.examples.envs.classes.multi_agent."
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
    "sighted_foraging": ("lbforaging", "gymnasium:lbforaging:Foraging-2s-10x10-3p-3f-v3", True),
    "mobile": ("mobile_env", "gymnasium:mobile_env:mobile-small-ma-v0", True),
    "vmas": ("vmas", "vmas:balance", False),
    "vmas_discrete": (
        "vmas",
        "vmas:simple_speaker_listener --set env.continuous_actions=false",
        True,
    ),
    "rllib_rps": ("ray", f"{RLLIB}rock_paper_scissors:RockPaperScissors", False),
    "rllib_tictactoe": ("ray", f"{RLLIB}tic_tac_toe:TicTacToe", False),
    "rllib_guess": ("ray", f"{RLLIB}guess_the_number_game:GuessTheNumberGame", False),
    "rllib_two_step": ("ray", f"{RLLIB}two_step_game:TwoStepGame", True),
    "rllib_corridor": ("ray", f"{RLLIB}double_row_corridor_env:DoubleRowCorridorEnv", True),
    "facmac": ("jaxmarl", "jaxmarl:MPE_simple_facmac_3a_v1", False),
    "jax_tag": ("jaxmarl", "jaxmarl:MPE_simple_tag_v3", False),
}


def succeed(*words):
    """The command's output. Its memory counts with its workers', and what they share once."""
    process, peak = spawn(*words), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [(own := psutil.Process(process.pid)), *own.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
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


def city(tmp_path):
    """CityLearn fetches its data sets. An older release has them, under older names of columns."""
    (schema,) = ROOT.glob(".venv-citylearn/data/**/citylearn_challenge_2022_phase_1/schema.json")
    for file in filter(lambda x: x.suffix in (".csv", ".json"), schema.parent.iterdir()):
        text = re.sub(
            r"(?<=predicted_)\d+h", lambda x: str(int(x[0][:-1]) // 12 + 1), file.read_text()
        )
        (tmp_path / file.name).write_text(text)
    return flags({"env.schema": tmp_path / "schema.json", "env.offline": "true", "run.num_envs": 4})


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pogema", "citylearn", "flatland"])
def test_it_trains_and_evaluates_in_a_python_of_its_own(name, tmp_path):
    if not (python := ROOT / f".venv-{name}/bin/python").exists():
        pytest.skip(f"{python} isn't installed")
    env = (
        f"{'gymnasium' if name == 'citylearn' else 'pettingzoo'}:{ROOT}/examples/apart/in_{name}.py"
    )
    line = [env, "--set", f"run.python={python}", *(city(tmp_path) if name == "citylearn" else [])]
    succeed("train", "mappo", *line, "--steps", 600, "--set", "run.evaluations=1", "--out", "run")
    assert "learn/" in (tmp_path / "run/metrics.csv").read_text()
    assert json.loads(succeed("eval", "run", "--episodes", 2, "--json"))["episodes"] == 2


@pytest.mark.slow
def test_jaxmarls_endings_and_players_are_as_its_source_means():
    pytest.importorskip("jaxmarl")

    def ending(name, actions):
        env = covey.make(f"jaxmarl:{name}")
        env.reset(seed=0)
        for action in actions:
            _, _, terminated, truncated, _ = env.step(dict.fromkeys(env.agents, action))
        return all(terminated.values()), all(truncated.values())

    assert ending("switch_riddle", [0] * 5 + [2]) == (True, False)
    assert ending("switch_riddle", [0] * 6) == ending("coin_game", [0] * 100) == (False, True)
    assert plan_run("ippo", "jaxmarl:MPE_simple_facmac_3a_v1", {}).config.teams["agent"] == "random"
    assert covey.open("random", "jaxmarl:HeuristicEnemySMAX").evaluate(8)["metrics"] == {
        "win_rate": 0
    }
