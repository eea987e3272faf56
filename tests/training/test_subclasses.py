"""A researcher's own algorithm, network, critic or mixer, named as FILE.py:CLASS."""

import ast
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from ideas import Patient
from safetensors.numpy import load_file
from support import (
    FLAT,
    QUICK,
    ROOT,
    TESTS,
    check_exact_resume,
    cli,
    flags,
    logged,
    newest_checkpoint,
    probe,
    same,
    slow,
    spawn,
    tiny,
    tiny_run,
    train,
)

import covey
from covey import extend
from covey.config.plan import plan_run
from covey.learners.algorithms import ALGORITHMS
from covey.learners.subclasses import check_subclass
from covey.nn.kernels import library

KEY = jax.random.key(0)
EXAMPLES, IDEAS = ROOT / "examples", TESTS / "ideas.py"


def weights(run):
    return load_file(Path(run) / "policy.safetensors")


def test_a_bonus_of_0_ends_as_mappo_does_and_plays_without_its_file(spread_run, tmp_path, capsys):
    idea = shutil.copy(EXAMPLES / "bonus.py", tmp_path / "idea.py")
    words = "train", "idea.py:Bonus", "simple_spread", "--steps", 600, *flags(tiny("mappo", **FLAT))
    assert cli(capsys, *words, "--set", "algo.bonus=0")[0] == 0
    run = tmp_path / "runs/Bonus-simple_spread"
    assert same(newest_checkpoint(run), newest_checkpoint(spread_run.path))
    assert (run / "code/idea.py").read_bytes() == idea.read_bytes()

    idea.write_text(idea.read_text().replace("+ self.settings.bonus", "+ 1"))
    status, _, errors = cli(capsys, "resume", run)
    assert (status, "idea.py changed after" in errors) == (2, True)

    idea.unlink()
    assert covey.load(run).agents == spread_run.policy.agents
    assert covey.open(run).evaluate(4) == spread_run.evaluate(4)
    status, _, errors = cli(capsys, "resume", run)
    assert (status, "There is no file" in errors) == (2, True)


@pytest.mark.parametrize("env", ["simple_spread", "3m"])
def test_a_subclass_has_its_parents_presets_except_where_it_declares_a_default(env, monkeypatch):
    monkeypatch.syspath_prepend(TESTS)
    ours = plan_run("mappo", env, {}).config
    for name in (f"{IDEAS}:Patient", "ideas:Patient"):
        theirs = plan_run(name, env, {}).config
        assert (theirs.steps, theirs.run) == (ours.steps, ours.run)
        assert theirs.algo == ours.algo | {"gamma": 0.999}


def test_without_presets_a_known_environment_is_treated_as_a_new_one():
    for algorithm in ("mappo", "qmix"):
        new = plan_run(algorithm, probe("Counter"), {"env": {"limit": 60}, "steps": 9999}).config
        bare = plan_run(algorithm, "3m", {"run": {"presets": "false"}, "steps": 9999}).config
        assert (bare.algo, bare.run | {"presets": True}) == (new.algo, new.run)
        assert bare.algo != plan_run(algorithm, "3m", {}).config.algo


@pytest.mark.parametrize(
    ("name", "like"),
    [
        ("HookedPPO", "ippo"),
        ("HookedQ", "iql"),
        ("HookedSAC", "isac"),
        slow("HookedHAPPO", "happo"),
    ],
)
def test_every_hook_takes_effect_in_each_family(name, like, monkeypatch):
    monkeypatch.setitem(QUICK, algorithm := f"{IDEAS}:{name}", QUICK[like])
    settings = {"env.payoffs": [[0, 1], [1, 1]], "algo.network": "mlp"}
    policy, figures = next(train(algorithm, probe("Matrix"), 6000, settings))
    assert policy.act(dict.fromkeys(policy.agents, np.ones(1))) == {"agent_0": 0, "agent_1": 0}
    assert figures["learn/agent/extra_loss"] < 20  # from 1800
    assert figures["learn/agent/rollouts"] == 6000 // 192
    assert figures["learn/agent/paid"] <= 1 >= figures["train/return/agent"]  # the true rewards
    if like == "isac":
        assert figures["learn/agent/value"] == pytest.approx(2, abs=0.1)


def test_a_users_copy_of_the_mlp_trains_to_the_same_weights(spread_run):
    theirs = weights(tiny_run("mappo", "simple_spread", {"algo.network": f"{IDEAS}:Plain"}).path)
    ours = {
        k.replace("torsos/agent/torso/mlp", "mlps/agent"): x
        for k, x in weights(spread_run.path).items()
    }
    assert (theirs.keys(), same(theirs, ours)) == (ours.keys(), True)


def test_the_curiosity_example_learns_its_predictor_and_resumes_exactly():
    name, settings = f"{EXAMPLES}/curiosity.py:Curious", {"algo.predictor_rate": 0.02}
    run = check_exact_resume(name, "simple_speaker_listener", settings | {"env.max_cycles": 7})
    first, last = run.metrics["learn/speaker,listener/surprise"]
    assert last < 0.7 * first


def test_the_example_mixer_has_its_setting_and_plays_without_its_file(tmp_path):
    file = shutil.copy(EXAMPLES / "mixer.py", tmp_path)
    settings = {"algo.mixer": "mixer.py:WeightedSum", "algo.floor": 0.25, "algo.network": "mlp"}
    plan = plan_run(
        "qmix", probe("TwoStep"), {"algo": {"mixer": settings["algo.mixer"], "floor": 7}}
    )
    learner = plan.teams.learners[0]
    assert learner.new_mixer(learner.new_policy(KEY).preprocessor, KEY).floor == 7
    run = tiny_run("qmix", probe("TwoStep"), settings)
    assert "floor = 0.25" in (run.path / "config.toml").read_text()
    Path(file).unlink()
    assert covey.load(run.path).agents == ("agent_0", "agent_1")


@pytest.mark.parametrize("name", ["bonus.py", "curiosity.py", "mixer.py"])
def test_the_examples_are_short_and_import_only_what_is_public(name):
    source = (EXAMPLES / name).read_text()
    modules = [getattr(node, "module", "") for node in ast.walk(ast.parse(source))]
    assert {each for each in modules if each.startswith("covey")} <= {"covey", "covey.extend"}
    assert len(source.splitlines()) < 50


def test_a_network_and_a_critic_from_a_file_and_load_runs_no_code_on_a_folders_word(
    tmp_path, capsys
):
    project = tmp_path / "project"
    project.mkdir()
    file = shutil.copy(IDEAS, project / "net.py")
    settings = dict.fromkeys(["algo.network", "algo.critic"], f"{file}:Scaled") | {
        "algo.scale": 0.5
    }
    run = tiny_run("mappo", "simple_push", settings, out=project / "run")
    assert newest_checkpoint(run.path)[
        "learners/1/critic/value/network/layers/agent/weight"
    ].shape == (19 + 29, 1)
    assert covey.load(run.path)._policies[0].network.scale == 0.5

    moved = project.rename(tmp_path / "moved")
    for each in (moved / "net.py", moved / "run/code/net.py"):
        each.write_text(each.read_text() + f"\nopen('ran-{each.parent.name}', 'w').close()\n")
    (moved / "net.py").rename(moved / "gone.py")
    with pytest.raises(covey.InputError, match=r"There is no file.*code/ folder has a copy"):
        covey.load(moved / "run")
    (moved / "gone.py").rename(moved / "net.py")
    elsewhere = tmp_path / "stranger"  # as on a machine where nobody has trained with it
    moved.rename(project)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("covey.config.trust.user_state_path", lambda _: elsewhere)
        with pytest.raises(covey.InputError, match=r"covey trust .*net.py"):
            covey.load(project / "run")
        assert not list(tmp_path.glob("ran-*"))
        project.rename(moved)
        assert covey.load(moved / "run", code=moved / "net.py").agents == ("adversary_0", "agent_0")
    assert cli(capsys, "export", moved / "run", "--out", "team.onnx")[0] == 2  # it was edited too
    assert cli(capsys, "trust", moved / "net.py")[0] == 0
    assert cli(capsys, "export", moved / "run@best", "--out", "team.onnx")[0] == 0
    assert cli(capsys, "resume", moved / "run", "--accept-changes")[0] == 0
    assert [each.name for each in tmp_path.glob("ran-*")] == ["ran-moved"]


@pytest.mark.parametrize("seeds", [None, slow(3)])
def test_editing_the_file_changes_no_run_that_was_asked_for_before(seeds, tmp_path):
    idea = shutil.copy(EXAMPLES / "bonus.py", tmp_path / "idea.py")

    def edit(figures):
        idea.write_text("def half_typed(")

    runs = tiny_run("idea.py:Bonus", "simple_spread", seeds=seeds, callback=edit)
    for run in runs if seeds else [runs]:
        assert run.summary["status"] == "finished"
        assert [each.name for each in run.path.glob("code/*")] == ["idea.py"]


def test_teams_may_have_different_classes_and_parts():
    given = {"teams": {"adversary": f"{IDEAS}:Patient"}, "algo": {"scale": 2}}
    given["team"] = {"agent": {"network": f"{IDEAS}:Scaled"}}
    adversary, agent = plan_run("qmix", "simple_push", given).teams.players
    assert (adversary.settings["gamma"], agent.settings["scale"]) == (0.999, 2)
    assert "scale" not in adversary.settings


def test_a_class_can_be_given_from_python(monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "Patient", None)  # so that it is removed afterwards
    run = covey.train(Patient, probe("Counter"), steps=100, settings=tiny("mappo"), quiet=True)
    assert (run.summary["algorithm"], logged(run.path) != []) == ("Patient", True)
    del ALGORITHMS["Patient"]
    assert covey.load(run.path).agents == ("agent_0",)
    assert [each.name for each in run.path.glob("code/*.py")] == ["ideas.py"]


def test_list_shows_a_classs_own_settings_first(capsys):
    listed = cli(capsys, "list", f"{EXAMPLES}/bonus.py:Bonus")[1]
    assert "Its own\n  algo.bonus" in listed
    assert listed.index("Added to each") < listed.index("Optimising") < listed.index("algo.epochs")
    assert (
        "algo.floor  0.1  The least" in cli(capsys, "list", f"{EXAMPLES}/mixer.py:WeightedSum")[1]
    )


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [
        ("", "", "Name the algorithm's class too, as in"),
        (":Patent", "", "Did you mean 'Patient'?"),
        (":Scaled", "", "is no algorithm"),
        (":Orphan", "", "class Settings(MAPPO.Settings):"),
        (":Patient", "algo.bonus=1", "Unknown setting 'algo.bonus'"),
        (":Patient", f"algo.critic={IDEAS}:Patient", "is no critic"),
        (":Patient", f"algo.network={IDEAS}:Clashing", "algo.gamma exists already"),
        (":TeamReward", "", "TeamReward.rewards must return an array of shape (26, 4, 1)"),
        (":Unsummed", "", "must return a single number"),
        (":Growing", "", "must return arrays like those of init_extra"),
        (":Forgetful", "", "must return a single number, and returned None"),
        (":Functional", "", "init_extra must return only arrays, and its .activation is"),
        (":Helpful", "", "Helpful.loss replaces a method that covey calls"),
        (":Misspelt", "", "Nothing calls Misspelt.reward, so it would change nothing"),
        (":Unhooked", "", "Nothing calls Unhooked.explore, so it would change nothing"),
        (":Averaged", "", "Averaged.policy_loss must return an array of shape (1, 52, 1)"),
        (":Branching", "", "ideas.py, line"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(name, setting, message, tmp_path, capsys):
    words = "train", f"{IDEAS}{name}", probe("Counter"), *flags(tiny("mappo"))
    status, _, errors = cli(capsys, *words, *["--set", setting] * bool(setting))
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in errors


class Helped(extend.MAPPO):
    @classmethod
    def clipped(cls, reward):
        return cls.clip_reward(None, reward)

    def clip_reward(self, reward):
        return reward.clip(-1, 1)

    def bonus_reward(self):
        return 1


class Helper:
    def bonus(self, learner):
        return learner.bonus_reward()


def test_a_method_with_a_name_like_a_hooks_is_accepted_if_something_calls_it():
    class Unused(Helped):
        def reward_bonus(self):
            return 1

    check_subclass(Helped, extend.MAPPO)
    with pytest.raises(covey.InputError, match=r"Nothing calls Unused\.reward_bonus"):
        check_subclass(Unused, extend.MAPPO)


@pytest.mark.skipif(library.quickest() == library.XLA, reason="the kernels aren't built")
def test_a_second_derivative_is_told_to_leave_the_kernels():
    with pytest.raises(covey.InputError, match=r"Set run\.kernels=xla"):
        tiny_run(f"{IDEAS}:Curved", probe("Counter"))


@pytest.mark.slow
@pytest.mark.parametrize("ray", [[], ["--ray", "local"]])
def test_a_file_goes_to_seeds_sweeps_and_ray(ray, tmp_path):
    shutil.copy(EXAMPLES / "bonus.py", "idea.py")
    settings = "\n".join(f"{key} = {json.dumps(x)}" for key, x in tiny("mappo").items())
    Path("sweep.toml").write_text(
        'algorithms = ["mappo", "idea.py:Bonus"]\nenvironments = ["simple"]\nsteps = 600\n'
        f"grid.algo.bonus = [0, 1]\n[settings]\n{settings}"
    )
    sweep = spawn("sweep", "sweep.toml", *ray)
    errors = sweep.communicate()[1]
    assert sweep.returncode == 0, errors
    (ours,) = map(weights, tmp_path.glob("runs/sweep/mappo-*/seed-0"))
    theirs = map(weights, tmp_path.glob("runs/sweep/Bonus-*/seed-0"))
    assert sorted(same(ours, each) for each in theirs) == [False, True]
    shutil.copy("idea.py", f"module_{len(ray)}.py")  # a name that no other test has imported
    assert same(ours, weights(tiny_run(f"module_{len(ray)}:Bonus", "simple", seeds=2)[0].path))
