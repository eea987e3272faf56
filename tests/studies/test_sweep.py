import csv
import site
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import tomli_w
from filelock import FileLock
from support import ROOT, cli, living, newest_checkpoint, probe, same, spawn, tiny, wait_for

import covey
from covey.studies.sweep.file import Sweep, plan_trials, read_sweep
from covey.studies.trial import Trial

BASE = {"algorithms": ["ippo"], "environments": [probe("Counter")], "steps": 400}
BASE["settings"] = tiny("ippo", **{"run.checkpoint_seconds": 0})


def write(tmp_path, **changes):
    (tmp_path / "study.toml").write_text(tomli_w.dumps(BASE | changes))
    return "study.toml"


def statuses(out):
    with (out / "trials.csv").open() as file:
        return [row["status"] for row in csv.DictReader(file)]


def test_draws_cover_their_ranges_and_more_samples_keep_the_first():
    ranges = {"algo": {"rate": {"low": 1e-4, "high": 1.0, "log": True}, "n": {"low": 1, "high": 3}}}
    search = BASE | {"random": ranges | {"env.x": ["a", "b"]}, "grid": {"env.y": [1, 2]}}
    few, many = (list(Sweep.parse(search | {"samples": n}).points()) for n in (3, 200))
    assert (len(few), few[:3]) == (6, many[:3])
    assert {(p["algo.n"], p["env.x"]) for p in many} == {(n, x) for n in (1, 2, 3) for x in "ab"}
    assert sum(p["algo.rate"] < 0.01 for p in many) / len(many) == pytest.approx(0.5, abs=0.1)


@pytest.mark.filterwarnings("ignore:.*algo.warmup")
def test_a_setting_goes_only_to_the_algorithms_that_have_it(tmp_path):
    search = BASE | {"algorithms": ["ippo", "ddpg"], "grid": {"algo.clip": [0.1, 0.2]}}
    planned = plan_trials(Sweep.parse(search | {"seeds": [5, 7]}), tmp_path)
    found = [(t.config.algorithm, t.config.algo.get("clip"), t.config.seed) for t, _ in planned]
    variants = [("ippo", 0.1), ("ippo", 0.2), ("ddpg", None)]
    assert found == [(*variant, seed) for seed in (5, 7) for variant in variants]
    assert len(list(read_sweep(ROOT / "examples/sweep.toml").points())) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": {"algo.gamma": [0.9, 7]}}, "algo.gamma = 7"),
        ({"grid": {"algo.gama": [0.9]}}, "Did you mean 'algo.gamma'"),
        ({"grid": {"algo.gamma": 0.9}}, "must be a list"),
        ({"grid": {"algo.epochs": [1]}}, "more than one of"),
        ({"random": {"algo.gamma": {"low": 1, "high": 0}}, "samples": 2}, "low below high"),
        ({"samples": 2}, "needs both"),
        ({"algorithms": ["ippo", "qmx"]}, "Did you mean 'qmix'"),
        ({"seed": 2}, "Did you mean 'seeds'"),
        ({"seeds": 0}, "seeds = 0"),
        ({"grid": {f"env.{key}": list(range(1000)) for key in "abc"}}, "make 1,000,000,000, with"),
        ({"grid": {"env.a": list(range(200))}, "seeds": 1000}, "100,000 trials"),
        ({"grid": {"algo.gamma": [0.5, 0.6, 0.7, 7], "env.limit": [*range(2, 22)]}}, "gamma = 7"),
        ({"ray": {"gpus": 1.5}}, "ray.gpus = 1.5: should be a part of one GPU"),
    ],
)
def test_every_trial_is_validated_before_the_first_starts(changes, message, tmp_path, capsys):
    status, _, errors = cli(capsys, "sweep", write(tmp_path, **changes))
    assert (status, message in errors) == (2, True), errors
    assert not (tmp_path / "runs").exists()


def test_a_failed_trial_stops_no_other_and_finished_ones_are_skipped(tmp_path, capsys):
    file, out = write(tmp_path, grid={"env.broken_after": [1, 0]}), tmp_path / "runs/study"
    status, _, errors = cli(capsys, "sweep", file)
    assert (status, "1 of 2 runs failed" in errors, "became NaN" in errors) == (1, True, True)
    assert sorted(statuses(out)) == ["failed", "finished"]
    assert len(list(out.glob("*/seeds.toml"))) == 2
    status, _, progress = cli(capsys, "sweep", write(tmp_path, grid={"env.broken_after": [0]}))
    assert (status, "0 runs to train" in progress) == (0, True)


def test_a_trial_that_ends_untrained_is_not_called_finished(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("covey.studies.study.supervise", lambda *_: None)
    status, _, errors = cli(capsys, "sweep", write(tmp_path))
    assert (status, "ended before its last step" in errors) == (1, True)
    assert statuses(tmp_path / "runs/study") == ["failed"]


def test_processes_share_a_sweep_and_the_last_lists_it(tmp_path, capsys, monkeypatch):
    """The other process is played by a claim that this one holds."""
    trained, file, out = [], write(tmp_path, seeds=3), tmp_path / "runs/study"
    monkeypatch.setattr("covey.studies.study.supervise", lambda x, *_: trained.append(x.path.name))
    monkeypatch.setattr(Trial, "finished", property(lambda trial: trial.path.name in trained))
    monkeypatch.setattr("covey.studies.sweep.run.read_metrics", lambda _: [])
    (variant,) = {trial.path.parent.name for trial, _ in plan_trials(read_sweep(Path(file)), out)}
    with FileLock(out / ".claims" / f"{variant}-seed-1"):
        status, said, _ = cli(capsys, "sweep", file)
        assert (status, "the last 1 of 3" in said) == (0, True)
        assert (sorted(trained), (out / "trials.csv").exists()) == (["seed-0", "seed-2"], False)
    assert cli(capsys, "sweep", file)[0] == 0
    assert (trained[2:], statuses(out)) == (["seed-1"], ["finished"] * 3)


def trials(driver):
    found = set()
    for child in psutil.Process(driver.pid).children(recursive=True):
        with suppress(psutil.Error):
            if "covey.studies.supervise" in " ".join(child.cmdline()):
                found.add(child)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [2, 12])
def test_a_sweep_on_ray_survives_a_killed_worker_and_a_killed_driver(seeds, tmp_path, monkeypatch):
    # Ray's agents otherwise look for their dead server for a minute before they end.
    monkeypatch.setenv("RAY_gcs_server_request_timeout_seconds", "20")
    file, out = write(tmp_path, seeds=seeds, steps=8000), tmp_path / "runs/study"

    def trial_under_way(driver):
        """A process that holds the lock on a run that has a checkpoint."""

        def under_way():
            for trial in trials(driver):
                with suppress(psutil.Error):
                    locks = [f.path for f in trial.open_files() if f.path.endswith(".lock")]
                    if locks and any(Path(locks[0]).parent.glob("checkpoints/[0-9]*")):
                        found.append(trial)
            return found

        found = []
        wait_for(under_way, driver, pause=0.2)
        return found[0]

    driver = spawn("sweep", file, "--ray", "local")
    try:
        first = trial_under_way(driver)
        family = psutil.Process(driver.pid).children(recursive=True)
        for member in family:
            with suppress(psutil.Error):
                servers = [c for c in member.net_connections() if c.status == "LISTEN"]
                assert all(c.laddr.ip.endswith(("127.0.0.1", "::1")) for c in servers), member
        assert first.environ()["CUDA_VISIBLE_DEVICES"] == ""  # it asked for no GPU
        assert first.environ()["PYTHONUSERBASE"] == site.getuserbase()
        assert first.parent().environ()["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] == "0"
        (out / ".stop").touch()  # as an earlier release may have left it
        killed = trials(driver)
        first.parent().kill()
        wait_for(lambda: trials(driver) - killed, driver, pause=0.2)
        running = trials(driver)
        family += psutil.Process(driver.pid).children(recursive=True)
    finally:
        driver.kill()
    driver.wait()
    wait_for(lambda: not living(running), pause=0.2)
    assert not (out / "trials.csv").exists()

    again = spawn("sweep", file, "--ray", "local")
    _, errors = again.communicate()
    assert again.returncode == 0, errors
    assert statuses(out) == ["finished"] * seeds
    (variant,) = out.glob("ippo-*")
    runs = covey.open(variant)
    assert [run.summary["status"] for run in runs] == ["finished"] * seeds
    config = runs[0].path / "config.toml"
    alone = covey.train("ippo", probe("Counter"), config=config, seeds=2, quiet=True)
    for ours, theirs in zip(runs, alone, strict=False):
        assert same(newest_checkpoint(ours.path), newest_checkpoint(theirs.path))
    wait_for(lambda: not living(family), pause=0.2)


def test_sigterm_on_ray_saves_the_trials_under_way(tmp_path):
    file = write(tmp_path, steps="1G", settings=tiny("ippo", **{"run.evaluations": "100k"}))
    driver = spawn("sweep", file, "--ray", "local")
    wait_for(lambda: list(tmp_path.glob("runs/study/*/seed-0/policies/best*")), driver)
    driver.terminate()
    assert driver.wait() == 130
    (run,) = tmp_path.glob("runs/study/*/seed-0")
    assert covey.open(run).summary["status"] == "interrupted"
