"""The adapter for the real game, against a stand-in for the `smac` package."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from support import cli, collect, start, tiny_run

import covey


@pytest.fixture(autouse=True)
def forget_smac():
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("smac", "smacv2")]:
        del sys.modules[name]


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).with_name("stand_in"))


def test_a_time_out_is_a_truncation_a_win_is_an_ending_and_no_reset_repeats(stand_in):
    env = covey.make("smac:3m")
    for choices, won in [([1] * 5, False), ([1, 1, 6], True)]:
        env.reset(seed=0)
        env.reset(seed=1)
        for choice in choices:
            _, _, terminated, truncated, infos = env.step(dict.fromkeys(env.agents, choice))
        assert (terminated["agent_2"], truncated["agent_2"]) == (won, not won)
        assert infos["agent_0"]["metrics"]["win_rate"] == won
        assert not env.agents


def test_a_crash_truncates_the_episode_at_its_last_good_step(stand_in, monkeypatch):
    monkeypatch.setenv("STAND_IN", "step 2")
    settings = {"run.num_envs": 1, "run.workers": 0, "run.rollout_length": 4}
    rollout = collect(*start("qmix", "smac:3m", settings)).rollout(0)
    assert rollout.acted[:, 0, 0].tolist() == [True, False, False, True]
    assert rollout.frames.step.present[1].all()
    assert np.allclose(rollout.frames.step.state[[0, 1, 3, 4], 0, 0], [0, 0.2, 0, 0.2])


def test_it_trains_in_workers_saves_a_replay_and_moves_to_the_simulator(
    stand_in, capsys, tmp_path, monkeypatch
):
    monkeypatch.setenv("STAND_IN", str(tmp_path))
    run = tiny_run("qmix", "smac:3m", {"run.workers": 2}, steps=300)
    assert np.loadtxt(tmp_path / "games.txt").cumsum().max() == 4  # evaluating opens no more
    status, out, _ = cli(capsys, "eval", run.path, "--episodes", 3, "--save-replay", "r", "--json")
    assert (status, "win_rate" in json.loads(out)["metrics"]) == (0, True)
    assert (tmp_path / "r/3m.SC2Replay").read_text() == "3 episodes"
    assert json.loads(out)["metrics"]["dead_allies"] == 0  # nobody shoots back in the stand-in
    assert run.evaluate(2, env="3m")["metrics"]["dead_allies"] > 0
    with pytest.raises(covey.InputError, match="can't draw the real game"):
        run.render()
    with pytest.raises(covey.InputError, match="Only the real game writes replays"):
        run.evaluate(2, env="3m", save_replay="r")


def test_smacv2_gets_the_published_scenario_and_trains(stand_in):
    env = covey.make("smacv2:terran_10_vs_11")
    env.reset(seed=0)
    given = env.unwrapped._game.given
    drawn, teams = given["capability_config"], given["capability_config"]["team_gen"]
    assert (given["map_name"], drawn["n_units"], drawn["n_enemies"]) == ("10gen_terran", 10, 11)
    assert (teams["weights"], teams["exception_unit_types"]) == ([0.45, 0.45, 0.1], ["medivac"])
    run = tiny_run("ippo", "smacv2:zerg_5_vs_5", {"algo.network": "mlp"}, steps=100)
    assert "win_rate" in run.evaluate(2)["metrics"]
    with pytest.raises(covey.InputError, match="Did you mean 'smacv2:zerg_5_vs_5'"):
        covey.make("smacv2:zerg_5v5")


def test_what_is_missing_is_named(monkeypatch, tmp_path):
    with pytest.raises(covey.InputError, match=r"needs the smacv2 package.*run\.python"):
        covey.make("smacv2:zerg_5_vs_5")
    with pytest.raises(covey.InputError, match=r"needs the smac package.*oxwhirl"):
        covey.make("smac:3m")
    (tmp_path / "smac").mkdir()
    (tmp_path / "smac/__init__.py").write_text("class Scenario: ...")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(covey.InputError, match="optimiser of that name"):
        covey.make("smac:3m")


def test_a_missing_game_is_named_and_leaves_no_run(stand_in, capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN", "no game")
    status, _, errors = cli(capsys, "train", "qmix", "smac:3m")
    assert (status, "StarCraft II didn't start" in errors) == (2, True), errors
    assert not list(tmp_path.iterdir())


def test_a_crash_as_an_episode_begins_is_no_win(stand_in, monkeypatch):
    monkeypatch.setenv("STAND_IN", "reset 2")
    env = covey.make("smac:3m")
    for _ in range(2):
        env.reset()
        infos = [env.step(dict.fromkeys(env.possible_agents, 1))[4] for _ in range(5)]
        assert [info["agent_0"].get("metrics", {}).get("win_rate") for info in infos] == [
            None
        ] * 4 + [0]
    monkeypatch.setenv("STAND_IN", "reset 1")
    with pytest.raises(covey.RunError, match="crashed 3 times in a row"):
        covey.make("smac:3m")


def test_the_game_and_the_simulator_agree_on_the_time_in_an_observation(stand_in):
    for name in ("smac:3m", "3m"):
        env = covey.make(name, obs_timestep_number=True, **{"difficulty": 7} if ":" in name else {})
        env.reset(seed=0)
        seen = env.step(dict.fromkeys(env.agents, 1))[0]["agent_0"]
        assert seen.shape == env.observation_space("agent_0").shape == (32,)
    assert seen[-3:] == pytest.approx([1, 0, 1 / 60])  # its life, SMAC's blank, and the time


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("smac:3mm", {}, "Did you mean 'smac:3m'"),
        ("smac:3m", {"difficulty": 10}, "Unknown env.difficulty"),
        ("smac:3m", {"game_version": 4.10}, "must be text"),
        ("smac:3m", {"stepmul": 8}, "Did you mean 'env.step_mul'"),
    ],
)
def test_wrong_arguments_are_named(stand_in, name, arguments, message):
    with pytest.raises(covey.InputError, match=message):
        covey.make(name, **arguments)
