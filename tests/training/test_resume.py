"""Nothing is lost: stops of every kind, really caused."""

import resource
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import (
    FLAT,
    flags,
    logged,
    newest_checkpoint,
    probe,
    same,
    slow,
    spawn,
    tiny,
    tiny_run,
    wait_for,
)
from tensorboardX.proto.event_pb2 import Event

import covey

STEPS = 6000
SETTINGS = {"run.evaluations": 12, "run.checkpoint_seconds": 0}


def event_steps(run):
    (path,) = run.glob("events.out.tfevents.*")
    data, steps = path.read_bytes(), []
    while data:
        (size,) = struct.unpack("<Q", data[:8])
        steps.append(Event.FromString(data[12 : 12 + size]).step)
        data = data[16 + size :]
    return steps[1:]


def assert_identical(run, reference):
    assert same(newest_checkpoint(run), newest_checkpoint(reference))
    assert logged(run) == logged(reference)
    assert event_steps(run) == [int(row["steps"]) for row in logged(reference)]
    for path in [reference / "policy.safetensors", *(reference / "policies").iterdir()]:
        assert (run / path.relative_to(reference)).read_bytes() == path.read_bytes()
    assert len(list((run / "policies").iterdir())) == len(list((reference / "policies").iterdir()))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed") / "run"
    return tiny_run("maddpg", "simple", {"run.evaluations": 12}, STEPS, out=out).path


def begin(run, **options):
    words = flags(tiny("maddpg", **SETTINGS))
    return spawn("train", "maddpg", "simple", "--steps", STEPS, "--out", run, *words, **options)


def saved_steps(run):
    return max((int(path.stem) for path in run.glob("checkpoints/[0-9]*")), default=0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, slow(signal.SIGHUP)])
def test_a_signal_saves_and_the_resumed_run_is_identical(number, undisturbed, tmp_path):
    run = tmp_path / "a run"
    process = begin(run)
    wait_for(lambda: saved_steps(run) >= 1000, process)
    process.send_signal(signal.SIGSTOP)  # so that it can't finish while the lock is tried
    with pytest.raises(covey.InputError, match="Another process is writing"):
        covey.open(run).resume()
    process.send_signal(number)
    process.send_signal(signal.SIGCONT)
    _, errors = process.communicate()
    assert process.returncode == 130
    assert f"covey resume '{run}'" in errors
    assert covey.open(run).summary["status"] == "interrupted"
    assert covey.open(run).summary["steps"] == saved_steps(run) < STEPS
    assert_identical(covey.open(run).resume(quiet=True).path, undisturbed)


def test_kill_9_at_any_moment_loses_nothing(undisturbed, tmp_path):
    run, random = tmp_path / "run", np.random.default_rng(0)
    process = begin(run)
    # Before the first checkpoint, and then twice among the writes.
    for ready in [
        (run / "config.toml").exists,
        lambda: saved_steps(run) > 900,
        lambda: saved_steps(run) > 2900,
    ]:
        process = process or spawn("resume", run)
        wait_for(ready, process)
        time.sleep(random.uniform(0, 0.02))
        process.kill()
        process.communicate()
        covey.load(run)
        process = None
    assert_identical(covey.open(run).resume(quiet=True).path, undisturbed)
    assert len(list((run / "checkpoints").iterdir())) == 2
    assert not (run / "set-aside").exists()


def test_a_damaged_checkpoint_falls_back_on_the_one_before(undisturbed):
    run = tiny_run("maddpg", "simple", SETTINGS, STEPS, callback=lambda now: now["steps"] > 2000)
    assert run.summary["status"] == "stopped"
    newest = run.path / "checkpoints" / f"{saved_steps(run.path)}.safetensors"
    newest.write_bytes(newest.read_bytes()[:-4] + b"oops")
    with pytest.warns(UserWarning, match="checksum is wrong"):
        assert_identical(run.resume(quiet=True).path, undisturbed)


def test_a_full_disk_stops_the_run_and_keeps_the_last_checkpoint(undisturbed):
    run = tiny_run("maddpg", "simple", SETTINGS, STEPS, callback=lambda now: True).path
    before = newest_checkpoint(run)
    room = (run / "checkpoints" / f"{saved_steps(run)}.safetensors").stat().st_size // 2
    process = spawn("resume", run)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, room))
    _, errors = process.communicate()
    assert process.returncode == 1
    assert "Can't write" in errors
    assert "Last good checkpoint: step 500" in errors
    assert "Traceback" not in errors
    assert same(newest_checkpoint(run), before)
    assert_identical(covey.open(run).resume(quiet=True).path, undisturbed)


def test_a_nan_loss_stops_the_run_says_where_and_keeps_a_good_checkpoint(tmp_path):
    settings = SETTINGS | {"algo.critic_rate": 1e30, "algo.warmup": 300}
    with pytest.raises(
        covey.RunError, match=r"(?s)learn/agent/\w+ became NaN .* step 400.*step 300"
    ):
        tiny_run("maddpg", "simple", settings, out="run")
    assert all(np.isfinite(x).all() for x in newest_checkpoint(tmp_path / "run").values())
    summary = covey.open("run").summary
    assert (summary["status"], summary["steps"]) == ("failed", 300)
    assert (tmp_path / "run/curve.png").exists()


def test_a_nan_from_the_environment_is_blamed_on_it():
    with pytest.raises(covey.RunError, match="environment's reward for agent_0 became NaN"):
        tiny_run("ippo", probe("Counter"), {"env.limit": 99, "env.broken_after": 30})


def test_more_steps_keep_the_horizon_and_the_config_repeats_the_run(spread_run, tmp_path):
    run = covey.open(shutil.copytree(spread_run.path, tmp_path / "longer")).resume(
        "1.2k", quiet=True
    )
    assert [row["steps"] for row in logged(run.path)] == ["300", "600", "900", "1200"]
    config = run.path / "config.toml"
    assert "horizon = 600" in config.read_text()
    again = covey.train("mappo", "simple_spread", config=config, quiet=True)
    assert_identical(again.path, run.path)
    assert (again.path / "config.toml").read_text() == config.read_text()
    with pytest.raises(covey.InputError, match="1,200 steps already"):
        run.resume(700)


def test_evaluating_more_often_does_not_change_training(spread_run):
    other = tiny_run("mappo", "simple_spread", FLAT | {"run.evaluations": 6})
    assert same(newest_checkpoint(other.path), newest_checkpoint(spread_run.path))
    different = tiny_run("mappo", "simple_spread", FLAT, seed=1)
    assert not same(newest_checkpoint(different.path), newest_checkpoint(spread_run.path))


def test_a_closed_pipe_and_under_nohup_a_hang_up_do_not_end_the_run(undisturbed, tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        process = begin(run := tmp_path / "run")
    finally:
        signal.signal(signal.SIGHUP, before)
    process.stdout.close()
    wait_for(lambda: saved_steps(run), process)
    process.stderr.close()
    process.send_signal(signal.SIGHUP)
    assert (process.wait(), covey.open(run).summary["status"]) == (0, "finished")
    assert_identical(run, undisturbed)


@pytest.mark.parametrize(
    ("ending", "status"), [(SystemExit, "failed"), (KeyboardInterrupt, "interrupted")]
)
def test_any_way_out_saves_and_leaves_a_true_status(ending, status, spread_run, tmp_path):
    run = covey.open(shutil.copytree(spread_run.path, tmp_path / "run"))

    def leave(figures):
        assert run.summary["status"] == "running"
        if figures["steps"] == 1200:
            raise ending

    with pytest.raises(ending):
        run.resume(3000, callback=leave, quiet=True)
    assert (run.summary["status"], run.summary["steps"], saved_steps(run.path)) == (
        status,
        1200,
        1200,
    )


def test_ctrl_c_ends_a_first_iteration_that_python_cannot_interrupt(tmp_path):
    process = spawn("train", "ippo", probe("Deaf"), *flags(tiny("ippo")), "--out", "run")
    try:
        wait_for((tmp_path / "deaf").exists, process)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert (process.returncode, covey.open("run").summary["status"]) == (130, "interrupted")
    assert "Interrupted before training began. Go on with: covey resume run" in errors


def test_a_log_that_is_open_elsewhere_waits_for_the_next_time(spread_run, monkeypatch):
    replace, closed = Path.replace, []

    def as_on_windows(path, target):
        if target.name == "metrics.csv" and not closed:
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.warns(UserWarning, match="Access is denied. The run goes on") as told:
        run = tiny_run("mappo", "simple_spread", FLAT, callback=closed.append)
    assert (len(told), logged(run.path)) == (1, logged(spread_run.path))


def test_results_may_go_to_a_file_while_progress_goes_to_a_pipe(tmp_path):
    with (tmp_path / "results").open("w") as file:
        command = [sys.executable, "-m", "covey", "check", "simple"]
        subprocess.run(command, stdout=file, stderr=subprocess.PIPE, check=True)
    assert "No problems found" in (tmp_path / "results").read_text()
