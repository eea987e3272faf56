"""Turn-based games, and other environments in which rewards come late."""

import json
from itertools import product

import numpy as np
import pytest
from PIL import Image
from support import cli, hosted, play_turns, slow, tiny_run, train

import covey

TIC_TAC_TOE = "pettingzoo:pettingzoo.classic.tictactoe_v3"
# Rollouts so short that most decisions are still open when one ends.
SHORT = {"run.num_envs": 16, "run.rollout_length": 3, "run.workers": 0}


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("ippo", {"algo.learning_rate": 0.003, "algo.entropy_bonus": 0.1}),
        slow("iql", {"algo.network": "mlp", "algo.see_last_action": False}),
    ],
)
def test_both_players_learn_perfect_nim(algorithm, settings):
    for policy, _ in train(algorithm, hosted("Nim"), 5000, SHORT | settings):
        for player, n in product(policy.agents, (2, 4, 5, 7, 8)):
            seen = {player: {"stones": n, "action_mask": [1, 1]}}
            assert policy.act(seen)[player] + 1 == n % 3, (player, n)


@pytest.mark.parametrize("algorithm", ["mappo", slow("maddpg")])
def test_a_reward_that_comes_after_an_agent_has_left_is_learnt_from(algorithm):
    for policy, _ in train(algorithm, hosted("Gate"), 2000, SHORT):
        assert policy.act({"scout": [0], "carrier": [0]})["scout"] == 1


def test_a_mixer_learns_the_return_of_the_whole_team():
    settings = SHORT | {"algo.network": "mlp", "algo.gamma": 1, "algo.epsilon_end": 1}
    for _, figures in train("vdn", hosted("Gate"), 3000, settings | {"algo.window": 4}):
        # The gate is open in half of the episodes, which pay 1 to each, less the scout's 0.1.
        assert figures["learn/scout,carrier/value"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tic_tac_toe_through_every_command(capsys):
    status, report, _ = cli(capsys, "check", TIC_TAC_TOE)
    assert (status, "turn-based" in report, "No problems found" in report) == (0, True, True)
    assert "fit: maddpg, ddpg, matd3, masac, isac, mappo, ippo, happo, iql." in report

    run = tiny_run("ippo", TIC_TAC_TOE, {"run.workers": 1}, teams={"player_2": "random"})
    figures = json.loads(cli(capsys, "eval", run.path, "--episodes", 20, "--json")[1])
    assert figures["return"]["player_1"] == -figures["return"]["player_2"] != 0
    with Image.open(run.render(episodes=1, settings={"env.screen_height": 60})) as gif:
        assert 6 <= gif.n_frames <= 10
    returns = play_turns(run.policy, covey.make(TIC_TAC_TOE), 10)
    assert np.isin(returns, [-1, 0, 1]).all()
    assert not returns.sum(1).any()  # an illegal move would cost 1, and pay the other nothing
