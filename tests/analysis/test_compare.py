import json
import shutil

import numpy as np
import pytest
import rules
from PIL import Image
from support import TESTS, cli, flags, logged, tiny, tiny_run

import covey
from covey.store.folder import locate_policy
from covey.training.references import measure_levels

RULES = TESTS / "rules.py"
SHOPS = f"pettingzoo:{RULES}:Shops"


def plain_loop(act, env, seeds, reset=lambda: None):
    returns = []
    for seed in seeds:
        (observations, infos), total, _ = env.reset(seed=seed), 0, reset()
        while env.agents:
            observations, rewards, _, _, infos = env.step(act(observations, infos))
            total += rewards["depot"]
        returns.append(total)
    return np.array(returns)


def test_a_run_a_rule_and_chance_score_as_in_a_plain_loop(capsys, tmp_path):
    run, rule = tiny_run("ippo", SHOPS, {"env.days": 3}, steps=100), f"{RULES}:Yesterday"
    words = "compare", run.path, rule, "random", "--vary", "env.demand=0.2,1,3", "--episodes", 60
    rows = json.loads(cli(capsys, *words, "--json", "--out", "c")[1])["rows"]
    assert [row["policy"] for row in rows] == [str(run.path), rule, "random"] * 3
    seeds, player = run.evaluate(60)["episode_seeds"], rules.Yesterday()
    for i, demand in enumerate([0.2, 1, 3]):
        env, (trained, ruled, chance) = rules.Shops(demand, days=3), rows[3 * i : 3 * i + 3]
        ours = plain_loop(run.policy.act, env, seeds, run.policy.reset)
        theirs = plain_loop(player.act, env, seeds, player.reset)
        assert ruled["settings"] == {"env.demand": demand}
        found = [x["return"]["depot,shop"] for x in (trained, ruled, ruled["lead"], chance)]
        means = [ours.mean(), theirs.mean(), (theirs - ours).mean()]
        assert [each["mean"] for each in found[:3]] == pytest.approx(means)
        assert found[3]["low"] < 3 < found[3]["high"]  # 3 days, 3 agents, one chance in 3
        assert trained["lead"] is None
        # The episodes are the same, so what no policy affects is the same in each.
        assert chance["lead"]["metrics"]["sold"] == {"mean": 0, "low": None, "high": None}
    assert Image.open(tmp_path / "c/compare.png").width > 500
    again = covey.compare([run, rules.Yesterday], vary={"env.demand": [3]}, episodes=60)["rows"]
    assert again[1] == rows[7] | {"policy": "Yesterday"}

    status = cli(capsys, "report", run.path, "c", "--baseline", f"Exact={RULES}:exact")[0]
    page = (tmp_path / "report.html").read_text()
    assert (status, "Fresh evaluations on" in page, "<h2>Shops</h2>" in page) == (0, True, True)
    assert "<h3>sold</h3>" in page
    assert ",Exact,9,," in (tmp_path / "report-files/baselines.csv").read_text()
    assert ">Exact<" in (tmp_path / "report-files/curves-1-1.svg").read_text()


def test_a_folders_samples_are_its_seeds(spread_run, tmp_path):
    for seed, steps in enumerate([0, 0, 600]):
        run = shutil.copytree(spread_run.path, tmp_path / f"seeds/seed-{seed}")
        shutil.copy(locate_policy(f"{run}@{steps}")[1], run / "policy.safetensors")
    with pytest.warns(UserWarning, match="Unfinished"):
        rows = covey.compare(["seeds", "seeds/seed-0", "seeds/seed-2"], episodes=50)["rows"]
    folder, first, last = (row["return"]["agent"] for row in rows)
    assert (rows[0]["seeds"], rows[1]["seeds"]) == (3, None)
    assert folder["mean"] == pytest.approx((2 * first["mean"] + last["mean"]) / 3)
    error = abs(first["mean"] - last["mean"]) / 3  # of these three seeds
    assert folder["high"] - folder["low"] > max(
        2 * 11.6 * error, 0.9 * (last["high"] - last["low"])
    )


def test_an_environment_that_seeds_itself_is_told_of_and_not_refused(capsys):
    seeded = "--set", "env.own_seed=1", "--set", "env.days=9"
    words = "eval", f"{RULES}:Yesterday", "--env", SHOPS, *seeded, "--episodes"
    assert "Only 2 of the 16 episodes were distinct" in (printed := cli(capsys, *words, 16)[1])
    assert "[no interval]" in printed
    assert "summed" not in printed  # its agents share one reward
    assert "gave 1 distinct episode." in cli(capsys, "check", SHOPS, *seeded)[1]
    assert "gave 5 distinct episodes." in cli(capsys, "check", SHOPS, *seeded[2:])[1]
    words = "train", "ippo", SHOPS, *seeded, "--steps", 100, *flags(tiny("ippo"))
    status, printed, _ = cli(capsys, *words)
    assert (status, "1 distinct episode" in printed, "render" in printed) == (0, True, False)


def test_evaluations_in_training_have_their_own_settings_and_start_at_step_0(monkeypatch):
    drawn = []
    monkeypatch.setattr("covey.training.session.measure_levels", measure_levels)
    monkeypatch.setattr(
        "covey.training.recorder.write_curve", lambda _, *x: drawn.append(len(x[0]))
    )
    run = tiny_run("ippo", SHOPS, {"env.demand": 9, "run.eval_env.demand": 0}, steps=200)
    last, levels = logged(run.path)[-1], run.summary["levels"]
    assert (float(last["eval/metrics/sold"]), float(last["train/metrics/sold"]) > 7) == (0, True)
    assert levels["start"]["eval/metrics/sold"] == 0
    assert 2 < levels["random"]["eval/return/depot,shop"] < 6
    assert drawn[0] == 1 < drawn[-1]
    with pytest.raises(covey.InputError, match=r"run\.eval_env.*can't be evaluated there"):
        tiny_run("ippo", "simple_spread", {"run.eval_env.N": 4})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--vary", "demand=[1]"], "Did you mean env.demand?"),
        (["--vary", "env.demand=[]"], "needs a list"),
        (["--vary", "env.demnd=[1]"], "With demnd=1: Unknown setting"),
        (["--vary", "env.days=[1]", "--set", "env.days=2"], "both set and varied"),
        (["nowhere"], "no run folder"),
    ],
)
def test_bad_input_writes_nothing(words, message, tmp_path, capsys):
    status, _, errors = cli(capsys, "compare", "random", "--env", SHOPS, *words)
    assert (status, message in errors, list(tmp_path.iterdir())) == (2, True, []), errors
