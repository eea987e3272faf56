"""Workers that are really broken, killed and hung."""

import numpy as np
import psutil
import pytest
from support import (
    collect,
    flags,
    foreign,
    hosted,
    living,
    newest_checkpoint,
    spawn,
    start,
    tiny,
    tiny_run,
    wait_for,
)

import covey

COUNTER = hosted("Counter")


@pytest.fixture(autouse=True)
def no_children_left():
    before = psutil.Process().children(recursive=True)
    yield
    assert living(set(psutil.Process().children(recursive=True)) - set(before)) == []


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_ends_the_run_with_the_users_traceback_and_a_checkpoint(workers, tmp_path):
    settings = {
        "env.fault": "raise",
        "env.at": 50,
        "env.once": str(tmp_path / "once"),
        "run.workers": workers,
    }
    with pytest.raises(
        covey.RunError, match=r"(?s)python_envs.py.*in fail.*the user's own mistake"
    ):
        tiny_run("ippo", COUNTER, settings, out="run")
    assert newest_checkpoint(tmp_path / "run")["learners/0/optimiser/count"] == 4
    with pytest.warns(UserWarning, match="new episodes"):
        assert covey.open("run").resume(quiet=True).summary["status"] == "finished"


@pytest.mark.parametrize(
    ("fault", "told"), [("die", "died with exit status -9"), ("hang", "didn't answer in 2 s")]
)
def test_a_lost_worker_is_replaced_and_its_episode_is_truncated(fault, told, tmp_path):
    settings = {"env.fault": fault, "env.at": 3, "env.once": str(tmp_path / "once")}
    settings |= {
        "run.workers": 2,
        "run.num_envs": 2,
        "run.worker_timeout": 2,
        "run.rollout_length": 5,
    }
    (tmp_path / "once").touch()  # so that the inspection goes well
    trainer, state = start("ippo", COUNTER, tiny("ippo", **settings))
    (tmp_path / "once").unlink()
    try:
        with pytest.warns(UserWarning, match=told):
            rollout = collect(trainer, state).rollout(0)
    finally:
        trainer.collector.close()
    seen = rollout.frames.step.features["agent"][..., 0, 0].T.tolist()
    assert sorted(seen) == [[0, 1, 2, 0, 1, 2], [0, 1, 2, 3, 4, 0]]
    broken = int(np.argmin([row[3] for row in seen]))
    assert rollout.acted[:, broken, 0].tolist() == [1, 1, 0, 1, 1]
    assert rollout.frames.step.present[2, broken].all()


def test_restarts_are_bounded(tmp_path):
    settings = {"env.fault": "die", "env.at": 30, "run.workers": 1, "run.worker_restarts": 2}
    with (
        pytest.warns(UserWarning, match="Restart") as told,
        pytest.raises(covey.RunError, match=r"2 restarts .* used up"),
    ):
        tiny_run("ippo", COUNTER, settings, out="run")
    assert sum("Restart" in str(warning.message) for warning in told) == 2
    assert newest_checkpoint(tmp_path / "run")


def test_no_child_outlives_kill_9_even_when_hung_with_children_of_its_own(tmp_path):
    (pids := tmp_path / "pids").mkdir()
    settings = {"env.fault": "hang", "env.pids": pids, "run.workers": 2, "run.worker_timeout": 600}
    settings |= {"env.at": 20}  # after the inspection
    process = spawn("train", "ippo", COUNTER, *flags(tiny("ippo", **settings)))
    try:
        wait_for(lambda: len(list(pids.iterdir())) == 2, process)
        family = psutil.Process(process.pid).children(recursive=True)
    finally:
        process.kill()
    assert len(family) >= 4
    wait_for(lambda: not living(family), seconds=20)
    process.communicate()


def test_an_environment_that_prints_does_not_disturb_its_worker():
    run = tiny_run("ippo", COUNTER, {"env.fault": "print", "run.workers": 1})
    assert run.summary["status"] == "finished"


def test_a_nan_observation_is_blamed_on_its_agent():
    with pytest.raises(covey.RunError, match="observation for agent_1 became NaN"):
        tiny_run("ippo", COUNTER, {"env.fault": "not_a_number", "env.at": 30})


def test_a_worker_that_prints_into_a_closed_pipe_goes_on():
    settings = tiny("ippo", **{"run.workers": 1})
    process = spawn("train", "ippo", foreign("Chatty"), "--steps", 200, *flags(settings))
    process.stdout.close()
    process.stderr.close()
    assert process.wait() == 0
