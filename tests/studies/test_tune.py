import csv
import os
import shutil
import signal
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import TESTS, cli, flags, probe, slow, tiny

from covey.config.file import read_config
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.learners.algorithms import ALGORITHMS
from covey.settings.text import read_toml
from covey.store.logs import write_metrics
from covey.studies.supervise import supervise
from covey.studies.tune import run as tuning
from covey.studies.tune.trial import SearchTrial
from covey.system.processes.child import Child


def search_for(algorithm, env="simple_spread", **settings):
    return tuning._plan_search(algorithm, env, gather(None, settings, steps=10_000))[1]


def ends(among):
    return (among[0], among[-1]) if isinstance(among, tuple) else (among.low, among.high)


@pytest.fixture(autouse=True)
def untraced(monkeypatch):
    monkeypatch.setattr("covey.studies.tune.run.launch.validate", lambda plan: None)


@pytest.mark.parametrize("algorithm", sorted(ALGORITHMS.keys() - {"bc"}))
def test_both_ends_of_every_range_can_be_trained(algorithm):
    search = search_for(algorithm)
    assert len(search.space) >= 6
    for end in (0, 1):
        config = search.config({key: ends(among)[end] for key, among in search.space.items()})
        plan_run(algorithm, "simple_spread", config.model_dump())


def test_what_is_set_is_not_searched_and_a_range_is():
    ranged = {"algo.gamma": 0.5, "algo.value_weight": {"low": 1, "high": 2}}
    space = search_for("mappo", **ranged).space
    assert ("algo.gamma" in space, ends(space["algo.value_weight"])) == (False, (1, 2))
    assert isinstance(space["algo.value_weight"].low, float)  # so that it draws fractions
    assert "algo.noise_end" not in search_for("maddpg").space
    assert "algo.noise_end" in search_for("maddpg", **{"env.continuous_actions": True}).space


def pretend(trial, config, scores, status="finished"):
    trial.path.mkdir(parents=True, exist_ok=True)
    (trial.path / "config.toml").write_bytes(config.to_toml())
    (trial.path / "summary.json").write_text(f'{{"status": "{status}"}}')
    rows = [
        {"steps": 1000 * i, "seconds": i, "eval/return/agent": x} for i, x in enumerate(scores, 1)
    ]
    write_metrics(trial.path / "metrics.csv", rows)


def test_later_trials_learn_from_the_folders_of_earlier_ones_and_laggards_are_pruned(tmp_path):
    others = {"algo.clip": 0.2, "algo.epochs": 1, "algo.minibatches": 1, "algo.gae_lambda": 0.9}
    search = search_for("mappo", **others, **{"algo.entropy_bonus": 0, "algo.gamma": 0.9})
    trials = [SearchTrial("", tmp_path / f"{i:04}", search=search, knows=i) for i in range(31)]
    rates = []
    for trial in trials[:30]:
        config = trial.to_start()
        rates.append(config.algo.get("learning_rate", 1e-3))
        pretend(trial, config, [-abs(1 - rates[-1] / 5e-3)] * 10)
    assert trials[0].to_start() == search.config({})
    assert sum(3.5e-3 < rate < 7e-3 for rate in rates[10:]) >= 9  # by chance, 3 or 4 of the 20

    def stops(trial, scores):
        pretend(trial, trial.to_start(), scores, "running")
        return trial.stops({"steps": 1000 * len(scores)})

    assert [stops(trials[30], x) for x in ([-9] * 2, [-9] * 3, [0] * 3, [-9] * 10)] == [0, 1, 0, 0]
    assert not stops(trials[0], [-9] * 5)


@contextmanager
def killing(monkeypatch, times):
    """Each run's process is killed, so many times, when it first tells of its progress."""
    killed, local = Counter(), threading.local()

    def remembered(*arguments):
        local.child = Child(*arguments)
        return local.child

    def supervised(trial, listener, *rest):
        def kill(*_):
            killed[trial.name] += 1
            os.kill(local.child.pid, signal.SIGKILL)

        supervise(
            trial, listener._replace(update=kill) if killed[trial.name] < times else listener, *rest
        )

    with monkeypatch.context() as patch:
        patch.setattr("covey.studies.supervise.Child", remembered)
        patch.setattr("covey.studies.study.supervise", supervised)
        yield killed


def test_without_a_score_for_the_start_there_is_no_winner(monkeypatch, capsys):
    monkeypatch.setattr("covey.studies.study.RETRIES", 0)
    words = "tune", "ippo", probe("Mixed"), "--trials", 1, "--steps", 2000, *flags(tiny("ippo"))
    with killing(monkeypatch, times=9):
        status, _, errors = cli(capsys, *words, "--out", "t")
    assert (status, "got no score" in errors, Path("t/best.toml").exists()) == (1, True, False)


def test_a_failed_trial_is_tried_again_and_a_pruned_one_is_not(tmp_path):
    trial = SearchTrial("", tmp_path / "0000", search=search_for("mappo"))
    for status, finished in [("failed", False), ("stopped", True)]:
        pretend(trial, trial.to_start(), [0], status)
        assert trial.finished == finished


@pytest.mark.slow
def test_a_killed_search_in_python_ends_as_an_undisturbed_one(monkeypatch, capsys):
    env, settings = f"pettingzoo:{TESTS / 'rules.py'}:Shops", {"run.checkpoint_seconds": 0}
    settings |= {"algo.hidden": [8], "run.eval_episodes": 16, "run.workers": 0}
    words = "tune", "ippo", env, "--trials", 9, "--steps", 3000, *flags(settings), "--out"
    assert cli(capsys, *words, "calm")[0] == 0
    with killing(monkeypatch, times=1) as killed:
        assert cli(capsys, *words, "killed")[0] == 0
    assert len(killed) == 9 + 4 * 3
    for name in ("best.toml", "trials.csv"):
        assert Path("calm", name).read_text() == Path("killed", name).read_text()


@pytest.mark.parametrize("ray", [[], slow(["--ray", "local"])])
def test_it_writes_what_did_best_on_fresh_seeds_and_goes_on(ray, monkeypatch, capsys):
    monkeypatch.setattr(tuning, "FRESH_SEEDS", 1)
    # A rate too small to learn, which the one trial that is drawn must beat.
    fixed = tiny("ippo") | {"algo.gamma": 0.9, "algo.gae_lambda": 0.9, "algo.clip": 0.2}
    fixed |= {"algo.entropy_bonus": 0, "algo.learning_rate": "{low=0.02,high=0.03}"}
    words = "tune", "ippo", probe("Mixed"), "--trials", 2, "--steps", 2000, *flags(fixed), *ray
    status, results, _ = cli(capsys, *words, "--out", "t")
    assert (status, "The best has:" in results) == (0, True)
    rate = read_toml(Path("t/best.toml"))["algo"]["learning_rate"]
    confirmed = read_config(Path("t/confirmed/0001/seed-1001/config.toml"))
    assert 0.02 <= rate == confirmed.algo["learning_rate"] <= 0.03
    assert read_config(Path("t/trials/0001/config.toml")).seed == 1000
    again = plan_run("ippo", probe("Mixed"), gather(Path("t/best.toml"), None)).config
    assert (again.algo, again.steps, again.seed) == (confirmed.algo, 2000, 0)
    with Path("t/trials.csv").open() as file:
        assert [float(row["algo.learning_rate"]) for row in csv.DictReader(file)] == [1.5e-3, rate]

    if not ray:  # the start's last run is trained again, and killed on the way
        best = Path("t/best.toml").read_text()
        shutil.rmtree("t/confirmed/0000")
        with killing(monkeypatch, times=1) as killed:
            assert cli(capsys, *words, "--out", "t")[:2] == (0, results)
        assert (list(killed), Path("t/best.toml").read_text()) == (["0000/seed-1001"], best)

    stamps = {path: path.stat().st_mtime_ns for path in Path("t").rglob("*.safetensors")}
    assert cli(capsys, *words, "--out", "t")[:2] == (0, results)
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}
    status, _, errors = cli(capsys, *words, "--out", "t", "--steps", 3000)
    assert (status, "a search with another steps" in errors) == (2, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["simple_tag"], "with --team adversary=random"),
        (["simple", "--set", "algo.gamma={low=0.5,high=2.0}"], "In the range of algo.gamma"),
        (["simple", "--set", "algo.gamma={low=0.5}"], "algo.gamma.high"),
        (["simple", "--set", "algo.gamma={low=0.9,high=0.5}"], "algo.gamma: a range needs"),
        (["simple", "--set", "algo.clip={low=0.5,high=1e40}"], "algo.clip: a range's ends"),
    ],
)
def test_bad_input_writes_nothing(words, message, tmp_path, capsys):
    status, _, errors = cli(capsys, "tune", "mappo", *words)
    assert (status, message in errors, list(tmp_path.iterdir())) == (2, True, [])
