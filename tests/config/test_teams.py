import shutil

import pytest
from safetensors.numpy import load_file
from support import TESTS, logged, newest_checkpoint, same, tiny_run

import covey
from covey.config.plan import plan_run
from covey.config.request import gather


def of_team(path, team):
    tensors = load_file(path)
    return [tensors[name] for name in sorted(tensors) if name.startswith(team)]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    settings = {"team.agent.network": "gru", "team.agent.epochs": 1, "team.agent.minibatches": 2}
    out = tmp_path_factory.mktemp("mixed") / "run"
    return tiny_run("maddpg", "simple_push", settings, teams={"agent": "ippo"}, out=out)


def test_on_and_off_policy_teams_learn_in_one_run_and_are_logged_apart(mixed):
    row = logged(mixed.path)[-1]
    assert {"learn/adversary/critic_loss", "learn/agent/entropy"} < set(row)
    assert float(row["eval/return/agent"]) == pytest.approx(
        mixed.summary["evaluation"]["return"]["agent_0"]
    )
    for team in ("0/network", "1/network"):
        assert not same(
            of_team(mixed.path / "policy.safetensors", team),
            of_team(mixed.path / "policies/0.safetensors", team),
        )
    again = covey.train("maddpg", "simple_push", config=mixed.path / "config.toml", quiet=True)
    assert same(newest_checkpoint(again.path), newest_checkpoint(mixed.path))


def test_a_setting_reaches_every_team_whose_algorithm_has_it():
    settings = {"algo.actor_rate": 0.25, "algo.clip": 0.5, "algo.gamma": 0.75}
    plan = plan_run("mappo", "simple_tag", gather(None, settings, teams={"agent": "ddpg"}))
    ppo, ddpg = (player.settings for player in plan.teams.players)
    assert (ppo["clip"], ppo["gamma"], ddpg["actor_rate"], ddpg["gamma"]) == (0.5, 0.75, 0.25, 0.75)
    assert plan.config.team["agent"]["actor_rate"] == 0.25
    with pytest.raises(covey.InputError, match=r"algo\.actor_rate"):
        plan_run("mappo", "simple_tag", gather(None, settings))


def test_a_frozen_team_never_changes_and_the_run_keeps_its_own_copy(mixed, tmp_path):
    source = shutil.copytree(mixed.path, tmp_path / "source")
    whole = tiny_run("maddpg", "simple_push", teams={"agent": source})
    halted = tiny_run("maddpg", "simple_push", teams={"agent": source}, callback=lambda _: True)
    shutil.rmtree(source)
    halted.resume(quiet=True)
    assert same(newest_checkpoint(halted.path), newest_checkpoint(whole.path))
    frozen = of_team(halted.path / "policy.safetensors", "1/")
    assert frozen
    assert same(frozen, of_team(mixed.path / "policy.safetensors", "1/"))


def test_a_random_team_moves_at_random_even_in_greedy_play():
    run = tiny_run("ippo", "simple_push", teams={"agent": "random"})
    observations, _ = covey.make("simple_push").reset(seed=0)
    run.policy.reset(seed=0)
    moves = [run.policy.act(observations) for _ in range(60)]
    assert {move["agent_0"] for move in moves} == set(range(5))
    assert len({move["adversary_0"] for move in moves}) == 1


def test_a_flag_beats_the_config_file_for_every_team(tmp_path):
    first = plan_run("mappo", "simple_tag", gather(None, {}, teams={"agent": "ddpg"}))
    assert "gamma" in first.config.team["agent"]
    (file := tmp_path / "config.toml").write_bytes(first.config.to_toml())
    for flags, gammas in [({}, [0.5, 0.5]), ({"team.agent.gamma": 0.25}, [0.5, 0.25])]:
        plan = plan_run("mappo", "simple_tag", gather(file, {"algo.gamma": 0.5} | flags))
        assert [player.settings["gamma"] for player in plan.teams.players] == gammas


@pytest.mark.parametrize(("key", "value"), [("infer_policies", True), ("critic", "gat")])
def test_a_teams_own_setting_moves_no_other(key, value):
    for_all, for_one, neither = (
        plan_run("maddpg", "simple_spread", gather(None, settings))
        for settings in ({f"algo.{key}": value}, {f"team.agent.{key}": value}, {})
    )
    assert for_one.teams == for_all.teams
    assert for_one.teams.players[0].settings == neither.teams.players[0].settings | {key: value}


def test_presets_go_by_what_an_environment_is_and_never_by_its_path(tmp_path):
    def gamma(env):
        return plan_run("mappo", env, {}).config.algo["gamma"]

    (folder := tmp_path / "simple_spread_work").mkdir()
    file = shutil.copy(TESTS / "python_envs.py", folder / "simple_reference.py")
    assert gamma(f"pettingzoo:{file}:Counter") == 0.997
    assert gamma("pettingzoo:mpe2.simple_spread_v4") == 0.833
