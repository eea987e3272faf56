"""What `covey check` finds, `covey train` finds too, before it writes anything."""

import pytest
from support import cli, flags, foreign, tiny_run

from covey.config.plan import gather, plan_run

HERE = {"run.workers": 0}


@pytest.mark.parametrize(
    ("name", "settings", "cure"),
    [
        ("OneSimulator", HERE, "set run.workers equal to run.num_envs"),
        ("OneSimulator", {}, "set run.workers equal to run.num_envs"),
        ("OneSimulator", HERE | {"env.guarded": True}, "set run.workers equal to run.num_envs"),
        ("Mistaken", HERE | {"env.mistake": "vector"}, "weigh them into one"),
        ("Mistaken", HERE | {"env.mistake": "team"}, "dict.fromkeys(agents, reward)"),
        ("Mistaken", HERE | {"env.mistake": "dones"}, "must return five things"),
        ("Mistaken", HERE | {"env.mistake": "indices"}, "not a list of the legal ones"),
    ],
)
def test_both_commands_refuse_with_the_cure(name, settings, cure, capsys, tmp_path):
    status, report, _ = cli(capsys, "check", foreign(name), *flags(settings))
    assert (status, cure in report) == (2, True)
    status, _, message = cli(capsys, "train", "mappo", foreign(name), *flags(settings))
    assert (status, cure in message, len(message.splitlines())) == (2, True, 1)
    assert not list(tmp_path.iterdir())


def test_copies_may_share_global_generators_or_have_a_process_each(capsys):
    apart = flags({"run.workers": 2, "run.num_envs": 2})
    assert "No problems" in cli(capsys, "check", foreign("OneSimulator"), *apart)[1]
    status, report, _ = cli(capsys, "check", foreign("GlobalDice"))
    assert (status, "reset(seed=...) is ignored" in report) == (0, True)


def test_a_check_that_runs_out_of_time_does_not_call_the_episode_endless(capsys, monkeypatch):
    monkeypatch.setattr("covey.hosts.inspection.MOST_SECONDS", 0.05)
    report = cli(capsys, "check", foreign("Sluggish"), "--set", "env.limit=5000")[1]
    assert "This check ran out of time" in report
    assert "No problems found" in report


def test_an_environment_that_draws_only_when_it_renders_is_made_to_render(capsys):
    plan = plan_run("ippo", foreign("Screen"), gather(None, HERE))
    assert plan.config.env == {"render_mode": "rgb_array"}
    assert plan.source.recipe.make().render_mode == "rgb_array"
    assert any("change only when it renders" in note for note in plan.notes)
    assert "change only when it renders" in cli(capsys, "check", foreign("Screen"))[1]
    with pytest.warns(UserWarning, match="make it with render_mode='rgb_array'"):
        plan = plan_run("ippo", foreign("screen_without_arguments"), gather(None, HERE))
    assert plan.config.env == {}


def test_a_run_that_never_sees_a_reward_says_so():
    with pytest.warns(UserWarning, match="No agent has had any reward"):
        tiny_run("ippo", foreign("Mistaken"), {"env.mistake": "nothing"}, steps=100)
