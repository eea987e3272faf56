import json
import os
import signal

import numpy as np
import pytest
from support import (
    cli,
    flags,
    foreign,
    logged,
    newest_checkpoint,
    probe,
    same,
    spawn,
    tiny,
    tiny_run,
    wait_for,
)

import covey
from covey.training import launch

ENV = probe("Uneven")
SETTINGS = tiny("iql", **{"algo.network": "mlp", "run.evaluations": 3, "env.scored": True})
TRAIN = ["train", "iql", ENV, "--steps", 900, *flags(SETTINGS)]


def finish(process, status=0):
    output, errors = process.communicate()
    assert process.returncode == status, errors
    return output, errors


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """Seed 4, on one core."""
    out, core = tmp_path_factory.mktemp("alone") / "run", min(os.sched_getaffinity(0))
    pin = {"preexec_fn": lambda: os.sched_setaffinity(0, [core])}
    finish(spawn(*TRAIN, "--seed", 4, "--out", out, **pin))
    return out


@pytest.mark.filterwarnings("ignore:os.fork")
def test_seeds_stop_resume_and_match_a_run_alone(alone, capsys):
    seen = []

    def stop_at_once(figures):
        seen.append(figures["seed"])
        return True

    options = {"steps": 900, "seed": 3, "seeds": 2, "settings": SETTINGS, "out": "both"}
    seeds = covey.train("iql", ENV, callback=stop_at_once, quiet=True, **options)
    assert sorted(seen) == [3, 4]
    assert [(run.path.name, run.summary["status"]) for run in seeds] == [
        ("seed-3", "stopped"),
        ("seed-4", "stopped"),
    ]
    assert "Unfinished: seed-3, seed-4" in cli(capsys, "eval", "both@best", "--episodes", 9)[2]
    status, results, progress = cli(capsys, "resume", "both")
    assert (status, "seed 4" in results, "[2/2]" in progress) == (0, True, True)
    assert same(newest_checkpoint(seeds[1].path), newest_checkpoint(alone))
    assert not same(newest_checkpoint(seeds[0].path), newest_checkpoint(alone))

    figures = json.loads(cli(capsys, "eval", "both@best", "--episodes", 9, "--json")[1])
    assert figures["seeds"]["4"] == covey.open(f"{alone}@best").evaluate(9)
    untrained = covey.open("both@0").evaluate(9)
    one, other = (untrained["seeds"][seed]["return"] for seed in "34")
    assert one != other
    assert untrained["return"] == pytest.approx({a: (one[a] + other[a]) / 2 for a in one})
    assert "such as both/seed-3" in cli(capsys, "render", "both")[2]
    with pytest.raises(covey.InputError, match="already holds a run"):
        covey.train("iql", ENV, **options)


def test_ctrl_c_saves_every_seed_under_way(tmp_path):
    words = [*TRAIN, "--steps", "1G", "--seeds", 1, "--set", "run.checkpoint_seconds=0"]
    process = spawn(*words, "--out", "all")
    wait_for(lambda: list(tmp_path.glob("all/seed-0/checkpoints/[0-9]*")), process)
    process.send_signal(signal.SIGINT)
    assert "covey resume all" in finish(process, 130)[1]
    assert covey.open("all")[0].summary["status"] == "interrupted"
    with pytest.raises(covey.InputError, match="has been trained yet"):
        covey.open("all").evaluate()


@pytest.mark.filterwarnings("ignore:os.fork")
def test_a_seeds_warning_says_whose_it_is(capfd):
    settings = {"env.mistake": "nothing", "run.workers": 0}
    tiny_run("ippo", foreign("Mistaken"), settings, steps=100, seeds=1, seed=7)
    assert "warning: seed-7: No agent has had any reward" in capfd.readouterr().err


@pytest.mark.filterwarnings("ignore:os.fork")
def test_seeds_whose_folders_were_never_made_are_trained_too(alone, capsys, monkeypatch):
    create = launch.create

    def only_the_first(folder, *rest):
        if folder.path.name != "seed-3":
            raise KeyboardInterrupt
        create(folder, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(launch, "create", only_the_first)
        status, _, message = cli(capsys, *TRAIN, "--seed", 3, "--seeds", 2, "--out", "all")
    assert (status, "covey resume all" in message) == (130, True)
    assert len(covey.open("all")) == 1
    assert "Trained 2 seeds" in cli(capsys, "resume", "all")[1]
    assert same(newest_checkpoint(covey.open("all")[1].path), newest_checkpoint(alone))


def test_vmapped_seeds_match_a_run_alone(monkeypatch):
    monkeypatch.setattr("covey.studies.lockstep.suits", lambda _: True)
    monkeypatch.delattr("covey.studies.seeds.in_processes")
    alone = tiny_run("iql", "simple", {"algo.network": "mlp"}, seed=4)
    runs = tiny_run("iql", "simple", {"algo.network": "mlp"}, seed=3, seeds=2)
    ours = newest_checkpoint(runs[1].path)
    for name, tensor in newest_checkpoint(alone.path).items():  # batched sums may round otherwise
        np.testing.assert_allclose(ours[name], tensor, rtol=1e-3, atol=1e-5, err_msg=name)
    assert logged(runs[0].path) != logged(runs[1].path)


@pytest.mark.slow
def test_on_several_devices_seeds_are_vmapped_and_resume(alone, tmp_path):
    flag = f"{os.environ.get('XLA_FLAGS', '')} --xla_force_host_platform_device_count=2"
    devices = {"env": os.environ | {"XLA_FLAGS": flag, "JAX_LOG_COMPILES": "1"}}
    words = [*TRAIN, "--steps", 500, "--set", "run.horizon=900", "--seed", 2, "--seeds", 3]
    _, errors = finish(spawn(*words, "--out", "all", **devices))
    assert "jit(chunk)" in errors
    assert "jit(learn)" not in errors
    finish(spawn("resume", "all", "--steps", 900, **devices))
    ours, theirs = newest_checkpoint(tmp_path / "all/seed-4"), newest_checkpoint(alone)
    # These episodes differ in length, so the seeds' one clock runs a little ahead of each.
    for name in (name for name in theirs if "/policy/network/" in name):
        np.testing.assert_allclose(ours[name], theirs[name], atol=5e-4, err_msg=name)
    assert logged(tmp_path / "all/seed-3") != logged(tmp_path / "all/seed-2")


def test_weights_and_biases_gets_each_row_offline(monkeypatch, tmp_path):
    for name in ("CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path / "wandb-home"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    finish(spawn(*TRAIN, "--set", "run.wandb_project=trial", "--out", "run"))
    (log,) = tmp_path.glob("run/wandb/offline-run-*/*.wandb")
    assert log.stem == f"run-{(tmp_path / 'run/wandb/id').read_text()}"
    assert log.read_bytes().count(b"eval/return/agent") >= len(logged(tmp_path / "run")) == 3
