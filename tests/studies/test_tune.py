import csv
from pathlib import Path

import pytest
from support import cli, flags, probe, slow, tiny

from covey.config.file import read_config
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.learners.algorithms import ALGORITHMS
from covey.settings.text import read_toml
from covey.store.logs import write_metrics
from covey.studies.tune import run as tuning
from covey.studies.tune.space import ends
from covey.studies.tune.trial import SearchTrial


def search_for(algorithm, env="simple_spread", **settings):
    return tuning._plan_search(algorithm, env, gather(None, settings, steps=10_000))[1]


@pytest.fixture(autouse=True)
def untraced(monkeypatch):
    monkeypatch.setattr("covey.studies.tune.run.launch.validate", lambda plan: None)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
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
    trials = [SearchTrial("", tmp_path / f"{i:04}", search=search) for i in range(31)]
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
    ],
)
def test_bad_input_writes_nothing(words, message, tmp_path, capsys):
    status, _, errors = cli(capsys, "tune", "mappo", *words)
    assert (status, message in errors, list(tmp_path.iterdir())) == (2, True, [])
