"""What a scheduler such as SLURM does to a job: it warns it, ends it, and starts it again."""

import os
import signal
from contextlib import suppress

import psutil
import pytest
from support import TESTS, flags, newest_checkpoint, probe, same, spawn, tiny, tiny_run, wait_for

import covey


def test_a_warned_run_saves_and_the_same_call_then_ends_with_an_undisturbed_runs_weights():
    def train(out, **more):
        return tiny_run(
            "ippo", probe("Counter"), {"run.evaluations": 3}, out=out, resume=True, **more
        )

    heard = []
    before = signal.signal(
        signal.SIGUSR2, lambda *_: heard.append(covey.open("a").summary["status"])
    )
    try:
        with pytest.raises(covey.Interrupted):
            train("a", callback=lambda _: os.kill(os.getpid(), signal.SIGUSR2))
    finally:
        signal.signal(signal.SIGUSR2, before)
    assert heard == ["interrupted"]  # a handler such as submitit's has its turn after the save
    assert 0 < covey.open("a").summary["steps"] < 600
    assert same(newest_checkpoint(train("a").path), newest_checkpoint(train("b").path))
    assert train("a").summary["status"] == "finished"
    for more, words in ({"seed": 1}, "seed=0"), ({"seeds": 2}, "without --seeds"):
        with pytest.raises(covey.InputError, match=words):
            train("a", **more)
    with pytest.raises(covey.InputError, match=r"algo\.gamma=.* asks for 0\.5"):
        tiny_run("ippo", probe("Counter"), {"algo.gamma": 0.5}, out="a", resume=True)
    with pytest.raises(covey.InputError, match="needs --out"):
        train(None)


def test_a_signal_to_every_process_saves_within_a_rollout_and_restarts_no_worker(tmp_path):
    settings = tiny("ippo", **{"run.workers": 4, "run.worker_restarts": 0, "run.evaluations": 1})
    settings |= {"env.notes": tmp_path, "env.seconds": 0.01, "run.checkpoint_seconds": 0}
    env = f"gymnasium:{TESTS / 'vector_envs.py'}:Slow"
    job = spawn("train", "ippo", env, "--steps", "1M", *flags(settings), "--out", "run")
    try:
        wait_for(lambda: any((tmp_path / "run").glob("checkpoints/[0-9]*")), job)
        for process in [*psutil.Process(job.pid).children(recursive=True), job]:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGUSR1)
        _, errors = job.communicate(timeout=120)
    finally:
        job.kill()
    assert (job.returncode, "Restart" in errors) == (130, False), errors
    assert "with a checkpoint saved" in errors
    assert covey.open("run").summary["status"] == "interrupted"
