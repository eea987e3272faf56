"""Runs that each version of the format wrote. They must open, whole, in every later release.

The fixtures are never written again: a new version adds its own. Beside each run is a record of
how it acted and scored in the release that wrote it.
"""

import json
import re
import shutil
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from support import TESTS, cli, flags, logged, newest_checkpoint

import covey
from covey.analysis.report.runs import by_task, find_runs
from covey.config.file import read_config
from covey.config.plan import plan_run
from covey.envs.source import open_source
from covey.play.opening import open_for_play
from covey.settings.text import flatten, read_toml, to_toml
from covey.store.folder import RunFolder
from covey.store.migrations import upgrade_checkpoint
from covey.store.tensors import FORMAT, Contents
from covey.studies.reuse import folder_for
from covey.training import launch
from covey.training.signals import Stop

FIXTURES = TESTS / "fixtures"
RUNS = sorted(p.parent for p in FIXTURES.glob("format-*/**/config.toml") if "seed-1" not in p.parts)
NO_TEAMS = SimpleNamespace(players=())
each_run = pytest.mark.parametrize("stored", RUNS, ids=lambda p: str(p.relative_to(FIXTURES)))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_version_has_a_fixture():
    versions = {run.relative_to(FIXTURES).parts[0] for run in RUNS}
    assert versions == {f"format-{v + 1}" for v in range(FORMAT)}


@each_run
@pytest.mark.filterwarnings("error:.*lacks run")
def test_a_stored_run_acts_scores_and_exports_as_it_did_and_is_left_alone(stored, capsys, tmp_path):
    run = covey.open(shutil.copytree(stored, tmp_path / "run"))
    before, record = contents(run.path), json.loads(stored.with_suffix(".json").read_text())
    run.policy.reset(seed=0)
    for *given, expected in record["steps"]:
        actions = run.policy.act(*given)
        assert actions.keys() == expected.keys()
        for agent, action in actions.items():
            flat = [np.hstack(jax.tree.leaves(each)) for each in (action, expected[agent])]
            np.testing.assert_allclose(*flat, atol=1e-4)
    scores = run.evaluate(2)["return"]
    # A battle's course hangs on rounding, and its rules have been corrected since.
    if "win_rate" not in record["evaluation"]["metrics"]:
        assert scores == pytest.approx(record["evaluation"]["return"], abs=1e-3)
    assert cli(capsys, "export", run.path, "--out", "team.onnx")[0] == 0
    assert contents(run.path) == before


@each_run
@pytest.mark.filterwarnings("ignore:.*new episodes")
def test_a_stored_run_goes_on_with_all_that_its_learners_had(stored, tmp_path):
    run = covey.open(shutil.copytree(stored, tmp_path / "run"))
    before, rows, steps = newest_checkpoint(run.path), logged(run.path), run.summary["steps"]
    unused = "/units/side", "/units/since_attack"  # no rule of battles reads these now
    before = {name: x for name, x in before.items() if not name.endswith(unused)}
    # The file of one stored subclass has been edited since.
    with launch.resuming(RunFolder(run.path), 2 * steps, None, accept_changes=True) as session:
        restored = {np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(session.state)}
        assert [name for name, tensor in before.items() if tensor.tobytes() not in restored] == []
        assert session.state.health.rewarded
        launch.show_training(session, True, None, Stop())

    assert run.summary["steps"] >= 2 * steps
    for old, new in zip(rows, logged(run.path), strict=False):
        assert new == dict.fromkeys(new, "") | old  # later rows may add columns
    after = newest_checkpoint(run.path)
    counts = [name for name in before if re.search("optimiser/.*count$|replay/written$", name)]
    gains = np.hstack([after[name] - before[name] for name in counts])
    assert gains.min() >= 0 < gains.max()  # an ensemble's member may not have played again


def test_stored_runs_and_seeds_are_reported(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("covey.analysis.report.page.MOST_ANIMATED", 1)
    monkeypatch.setattr("covey.analysis.report.curves.write_for_paper", lambda *_: None)  # slow
    monkeypatch.setattr("covey.analysis.report.curves.for_page", lambda *_: b"")
    runs = shutil.copytree(FIXTURES, tmp_path / "runs")
    before = contents(runs)
    assert cli(capsys, "report", runs)[0] == 0
    page = (tmp_path / "report.html").read_text()
    assert all(name in page for name in ("simple_push", "3m", "Dozen", "Uneven"))
    assert list(covey.open(runs / "format-1/seeds").evaluate(2)["seeds"]) == ["0", "1"]
    assert contents(runs) == before


def test_a_battle_from_before_format_3_keeps_its_shorter_observation(tmp_path):
    config = read_toml(FIXTURES / "format-1/battle/config.toml")
    config["env"]["obs_timestep_number"] = True
    (tmp_path / "config.toml").write_text(to_toml(config))
    old = covey.make("3m", **read_config(tmp_path / "config.toml").env)
    assert old.observation_space("agent_0").shape == (31,)


@pytest.mark.parametrize("env", [None, "zerg_10_vs_10"])
@pytest.mark.parametrize(("version", "wipes"), [(4, False), (12, True)])
def test_a_policy_for_smacv2_keeps_the_inputs_that_it_was_trained_on(version, wipes, env):
    opened = open_for_play(str(FIXTURES / f"format-{version}/drafted"), env, None, None)
    settings = opened.source.compiled.settings
    assert (settings.obs_wipe_unspotted, settings.obs_timestep_blank) == (wipes, not wipes)


def test_a_run_that_starts_from_an_older_one_has_its_inputs_and_is_not_pooled_with_it(tmp_path):
    older = shutil.copytree(FIXTURES / "format-4/drafted", tmp_path / "study/a/seed-0")
    env = plan_run("ippo", "zerg_5_vs_5", {"init": str(older)}).config.env
    assert env == read_config(older / "config.toml").env
    newer = shutil.copytree(older, tmp_path / "newer")
    today = read_config(older / "config.toml").model_copy(update={"format": FORMAT})
    (newer / "config.toml").write_bytes(today.to_toml())
    assert len(by_task(find_runs([older, newer]))) == 2
    with pytest.warns(UserWarning, match="another version of the battle's rules"):
        assert folder_for(tmp_path / "study", "a", today) == "a-2"


def test_the_units_of_a_battle_from_before_format_4_keep_their_kinds():
    battle = open_source("MMM", {}).compiled
    target = np.full((1, 20), -1, np.int32)
    target[0, [0, 10]] = 12, 3
    units = {"target": target, "marching": target > 99, "landed": -1.0 * target, "side": target}
    stored = {f"rollout_state/world/units/{name}": x for name, x in units.items()}
    upgraded = upgrade_checkpoint(Contents(stored, {}, 3), (), NO_TEAMS, battle).tensors
    units = {name.rpartition("/")[2]: x[0] for name, x in upgraded.items()}
    army = ["marauder"] * 2 + ["marine"] * 7 + ["medivac"]
    assert [battle.field.names[kind] for kind in units["kind"]] == army * 2
    assert np.flatnonzero(units["ordered"]).tolist() == [0]
    assert "side" not in units


def test_a_stored_sweep_and_a_stored_search_go_on_without_training_again(capsys, tmp_path):
    studies = shutil.copytree(FIXTURES / "studies-4", tmp_path / "studies")
    before = {path: x for path, x in contents(studies).items() if path.suffix == ".safetensors"}
    assert cli(capsys, "sweep", studies / "sweep.toml", "--out", studies / "sweep")[0] == 0
    start = flatten(read_toml(studies / "tune/tune.toml")["start"])
    settings = flags({key: x for key, x in start.items() if "." in key})
    tune = "tune", "ippo", "simple", "--trials", 1, "--out", studies / "tune"
    first = studies / "tune/trials/0000/config.toml"  # as if a default had been another then
    first.write_text(first.read_text().replace("max_grad_norm = 10.0", "max_grad_norm = 3.0"))
    assert cli(capsys, *tune, *settings)[0] == 0
    best = read_toml(studies / "tune/best.toml")
    assert (best["steps"], best["algo"]["max_grad_norm"]) == (40, 3)
    assert {p: x for p, x in contents(studies).items() if p.suffix == ".safetensors"} == before
