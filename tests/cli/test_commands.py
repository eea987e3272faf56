import io
import json
import os
import re
import subprocess
import sys

import pytest
from support import cli, flags, foreign, hosted, tiny, tiny_run

import covey
from covey.cli import main
from covey.cli.printing import only_results
from covey.envs.catalogue import LISTED, built_in
from covey.learners.algorithms import ALGORITHMS


def test_help_and_import_leave_jax_alone():
    code = "import sys, covey.cli\ntry: covey.cli.main(['--help'])\n"
    code += "finally: print('jax' in sys.modules)"
    output = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert "train" in output.stdout
    assert output.stdout.endswith("False\n")


def test_train_eval_render_and_resume(capsys, tmp_path):
    status, results, progress = cli(
        capsys, "train", "mappo", "simple_spread", "--steps", "6e2", *flags(tiny("mappo"))
    )
    run = "runs/mappo-simple_spread"
    assert status == 0
    assert "300/600 steps" in progress
    assert "episode return, mean of 4 episodes" in results
    assert f"covey render {run}" in results
    assert f"covey view {run} --out {run}/replay.html" in results

    status, results, _ = cli(capsys, "eval", run, "--episodes", 7, "--json")
    assert json.loads(results) == covey.open(run).evaluate(7)
    assert cli(capsys, "render", f"{run}@best", "--episodes", 1)[0] == 0
    assert (tmp_path / run / "episodes.gif").exists()
    status, results, progress = cli(capsys, "resume", run, "--steps", "0.9k", "--quiet")
    assert (status, progress) == (0, "")
    assert "Trained 900 steps" in results


ONE_OF_EACH = {built_in(name).settings: name for name in reversed(LISTED)}.values()


@pytest.mark.parametrize("name", [*ALGORITHMS, *ONE_OF_EACH])
def test_list_explains_every_setting(name, capsys):
    assert name in cli(capsys, "list")[1]
    settings = (built_in(name) or ALGORITHMS[name]).settings
    listed = cli(capsys, "list", name)[1]
    for key in settings.model_fields.keys() - {"obs_timestep_blank"}:  # only old runs set that
        assert re.search(rf"^  \w+\.{key}  +\S.*  \S.*\.$", listed, re.MULTILINE), key
    assert "Its own" not in listed  # where a setting without a topic would go


def test_list_names_every_task(capsys):
    assert set(LISTED) <= set(cli(capsys, "list")[1].split())


def test_check_describes_a_sound_environment(capsys):
    status, report, _ = cli(capsys, "check", hosted("Dozen"))
    assert status == 0
    for words in ["agent~2", "Action masks: in use", "steps a second", "No problems found"]:
        assert words in report
    assert "fit: maddpg, ddpg, matd3, masac, isac, mappo, ippo, happo, mat, sable." in report
    assert (
        "happo, mat, sable, iql."
        in cli(capsys, "check", hosted("Rivals"), "--set", "env.limit=20")[1]
    )
    assert "No problems found" in cli(capsys, "check", "simple_tag")[1]


@pytest.mark.parametrize(
    ("settings", "status", "finding"),
    [
        ({"env.fault": "not_a_number"}, 2, "agent_1 holds NaN"),
        ({"env.fault": "missing"}, 0, "observation is missing. It is taken to wait"),
        ({"env.fault": "shape"}, 2, "shape (3,), but its space has shape (1,)"),
        ({"env.fault": "shape", "env.at": 4}, 2, "shape (3,)"),  # in the final observation
        ({"env.fault": "raise"}, 2, "the user's own mistake"),
        ({"env.fault": "outside"}, 0, "agent_1 is outside its space"),
        ({"env.fault": "huge"}, 0, "agent_0 is huge"),
        ({"env.fault": "unseeded"}, 0, "reset(seed=...) is ignored"),
    ],
)
def test_check_finds_each_fault(settings, status, finding, capsys):
    found, report, _ = cli(capsys, "check", hosted("Counter"), *flags(settings))
    assert found == status
    assert finding in report


@pytest.mark.parametrize(
    ("seconds", "finding"), [(1e9, "hadn't ended after 50 steps"), (0, "ran out of time")]
)
def test_check_stops_in_an_endless_episode(seconds, finding, capsys, monkeypatch):
    monkeypatch.setattr("covey.hosts.inspection.MOST_STEPS", 50)
    monkeypatch.setattr("covey.hosts.inspection.MOST_SECONDS", seconds)
    settings = flags({"env.limit": 0, "run.workers": 0})
    status, report, _ = cli(capsys, "check", hosted("Counter"), *settings)
    assert (status, finding in report) == (0, True)


def test_check_finds_a_state_whose_size_changes(capsys):
    status, report, _ = cli(capsys, "check", hosted("Swelling"))
    assert (status, "state() must always give 1 numbers" in report) == (2, True)


def test_check_says_how_images_are_read(capsys):
    report = cli(capsys, "check", hosted("Picture"), "--set", "algo.image_size=4")[1]
    assert "image of 8 x 8 x 3, shrunk to 4 x 4 x 3" in report


def test_evaluations_during_training_may_sample_and_small_returns_keep_their_digits(capsys):
    settings = flags(tiny("ippo", **{"run.eval_episodes": 64, "algo.learning_rate": 1e-9}))
    returns = []
    for more in ([], ["--set", "run.eval_sample=true"]):
        results = cli(capsys, "train", "ippo", hosted("Vandal"), "--steps", 1, *settings, *more)[1]
        assert ("sampling actions" in results) == bool(more)
        returns.append(float(results.partition("agent_0")[2].split()[0]))
    assert 0 < abs(returns[0]) < 0.05  # an untrained policy's likeliest action is near 0
    assert returns[1] != returns[0]


def test_what_an_environment_prints_below_python_stays_out_of_the_results(capfd):
    with only_results():
        os.write(1, b"chatter")
    os.write(1, b"results")
    assert capfd.readouterr() == ("results", "chatter")


def test_results_print_in_any_encoding_and_names_stay_text(monkeypatch):
    run, screen = tiny_run("ippo", foreign("Tokyo"), steps=100), io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(screen, "cp1252"))
    with pytest.raises(SystemExit, match="0"):
        main(["eval", str(run.path), "--episodes", "1"])
    assert rb"\u6771\u4eac_0" in screen.getvalue()
    assert rb"\x1b[2Jwiped" in screen.getvalue()


def test_an_empty_config_is_refused_and_a_warning_loses_its_colours(capsys, tmp_path):
    (tmp_path / "empty.toml").write_text("# nothing yet\n")
    status, _, errors = cli(capsys, "train", "ippo", "simple", "--config", "empty.toml")
    assert (status, "empty.toml holds no settings" in errors) == (2, True)
    errors = cli(capsys, "eval", "random", "--env", "gymnasium:CartPole-v0", "--episodes", 1)[2]
    assert "x1b" not in errors
    assert "warning: WARN: The environment CartPole-v0 is out of date" in errors
