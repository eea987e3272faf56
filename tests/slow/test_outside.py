"""Other people's environments check, train and evaluate as they come, within 4 GB.

`make test-outside` installs their packages, and runs these tests.
"""

import json
import re
import time
from contextlib import suppress

import psutil
import pytest
from support import ROOT, flags, spawn

import covey
from covey.config.plan import plan_run

pytestmark = pytest.mark.outside
MOST_BYTES = 4e9
ZOO = "pettingzoo:pettingzoo."
MUJOCO = "pettingzoo:gymnasium_robotics.mamujoco_v1 --set env.scenario=HalfCheetah"
RLLIB = "pettingzoo:ray.rllib.examples.envs.classes.multi_agent."
# The environment, and whether its actions are discrete and simultaneous.
OUTSIDE = {
    "pursuit": (f"{ZOO}sisl.pursuit_v6", True),
    "multiwalker": (f"{ZOO}sisl.multiwalker_v10", False),
    "pistonball": (f"{ZOO}butterfly.pistonball_v6", False),
    "pong": (f"{ZOO}butterfly.cooperative_pong_v6", True),
    "zombies": (f"{ZOO}butterfly.knights_archers_zombies_v11", True),
    "rps": (f"{ZOO}classic.rps_v2", True),
    "tictactoe": (f"{ZOO}classic.tictactoe_v3", False),
    "connect_four": (f"{ZOO}classic.connect_four_v3", False),
    "chess": (f"{ZOO}classic.chess_v6", False),
    "go": (f"{ZOO}classic.go_v6", False),
    "hanabi": (f"{ZOO}classic.hanabi_v5", False),
    "leduc": (f"{ZOO}classic.leduc_holdem_v4", False),
    "holdem": (f"{ZOO}classic.texas_holdem_v4", False),
    "no_limit": (f"{ZOO}classic.texas_holdem_no_limit_v6", False),
    "foraging": ("gymnasium:lbforaging:Foraging-8x8-2p-2f-coop-v3", True),
    "warehouse": ("gymnasium:rware:rware-tiny-2ag-v2", True),
    "magent": ("pettingzoo:magent2.environments.battle_v4", True),
    "mujoco": (f"{MUJOCO} --set env.agent_conf=2x3", False),
    "overcooked": ("jaxmarl:overcooked", True),
    "jax_hanabi": ("jaxmarl:hanabi", False),
    "smax": ("jaxmarl:HeuristicEnemySMAX --set env.scenario=3m", True),
    "sighted_foraging": ("gymnasium:lbforaging:Foraging-2s-10x10-3p-3f-v3", True),
    "mobile": ("gymnasium:mobile_env:mobile-small-ma-v0", True),
    "vmas": ("vmas:balance", False),
    "vmas_discrete": ("vmas:simple_speaker_listener --set env.continuous_actions=false", True),
    "rllib_rps": (f"{RLLIB}rock_paper_scissors:RockPaperScissors", False),
    "rllib_tictactoe": (f"{RLLIB}tic_tac_toe:TicTacToe", False),
    "rllib_guess": (f"{RLLIB}guess_the_number_game:GuessTheNumberGame", False),
    "rllib_two_step": (f"{RLLIB}two_step_game:TwoStepGame", True),
    "rllib_corridor": (f"{RLLIB}double_row_corridor_env:DoubleRowCorridorEnv", True),
    "facmac": ("jaxmarl:MPE_simple_facmac_3a_v1", False),
    "jax_tag": ("jaxmarl:MPE_simple_tag_v3", False),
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


@pytest.mark.parametrize("name", OUTSIDE)
def test_it_checks_trains_and_evaluates(name, tmp_path):
    line, mixes = OUTSIDE[name]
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


@pytest.mark.parametrize("name", ["pogema", "citylearn", "flatland"])
def test_it_trains_and_evaluates_in_a_python_of_its_own(name, tmp_path):
    python = ROOT / f".venv-{name}/bin/python"
    env = (
        f"{'gymnasium' if name == 'citylearn' else 'pettingzoo'}:{ROOT}/examples/apart/in_{name}.py"
    )
    line = [env, "--set", f"run.python={python}", *(city(tmp_path) if name == "citylearn" else [])]
    succeed("train", "mappo", *line, "--steps", 600, "--set", "run.evaluations=1", "--out", "run")
    assert "learn/" in (tmp_path / "run/metrics.csv").read_text()
    assert json.loads(succeed("eval", "run", "--episodes", 2, "--json"))["episodes"] == 2


def test_jaxmarls_endings_and_players_are_as_its_source_means():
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
