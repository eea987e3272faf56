"""Each kind of signal, at any moment of each kind of command, loses nothing."""

import signal
import time
from functools import cache

import numpy as np
import pytest
import tomli_w
from support import flags, logged, newest_checkpoint, probe, same, spawn, tiny, wait_for

import covey

pytestmark = pytest.mark.slow
ENV, STEPS = probe("Uneven"), 4000
SETTINGS = tiny("ippo", **{"run.evaluations": 20, "run.checkpoint_seconds": 0})
TRAIN = ["train", "ippo", ENV, "--steps", STEPS, *flags(SETTINGS), "--out", "out"]
SWEEP = {"algorithms": ["ippo"], "environments": [ENV], "steps": STEPS, "settings": SETTINGS}
COMMANDS = {
    "run": (TRAIN, 1),
    "seeds": ([*TRAIN, "--seeds", 3], 3),
    "sweep": (["sweep", "sweep.toml", "--out", "out"], 2),
}
SIGNALS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP]
KINDS = ["run"] * 60 + ["seeds"] * 20 + ["sweep"] * 20


def begin(kind, folder):
    (folder / "sweep.toml").write_text(tomli_w.dumps(SWEEP | {"grid": {"algo.gamma": [0.9, 0.8]}}))
    return spawn(*COMMANDS[kind][0], cwd=folder)


def finish(process):
    _, errors = process.communicate()
    assert process.returncode == 0, errors


def runs(folder):
    return sorted(path.parent.relative_to(folder) for path in folder.rglob("config.toml"))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    @cache
    def make(kind):
        """Its folder, its seconds, and those of them after it first wrote."""
        for _ in range(1 + (not make.cache_info().currsize)):  # the first has to compile
            folder, started = tmp_path_factory.mktemp(kind), time.monotonic()
            process = begin(kind, folder)
            wait_for((folder / "out").exists, process)
            wrote = time.monotonic()
            finish(process)
        return folder, time.monotonic() - started, time.monotonic() - wrote

    return make


@pytest.mark.parametrize("case", range(len(KINDS)))
def test_it_ends_with_every_run_and_the_same_weights(case, undisturbed, tmp_path):
    kind, share = KINDS[case], np.random.default_rng(case).random()
    reference, seconds, writing = undisturbed(kind)
    process = begin(kind, tmp_path)
    if case // len(SIGNALS) % 4:  # most of the moments are among the writes
        wait_for((tmp_path / "out").exists, process)
        seconds = writing
    time.sleep(share * seconds)
    process.send_signal(SIGNALS[case % len(SIGNALS)])
    process.wait()  # its trials may still be saving as the next command starts

    stored = any((tmp_path / "out" / name).exists() for name in ("config.toml", "seeds.toml"))
    print("ended with", process.returncode, "and", len(runs(tmp_path)), "runs")
    finish(spawn("resume", "out", cwd=tmp_path) if stored else begin(kind, tmp_path))
    process.communicate()
    assert runs(tmp_path) == runs(reference)
    assert len(runs(tmp_path)) == COMMANDS[kind][1]
    for run in runs(tmp_path):
        ours, theirs = tmp_path / run, reference / run
        assert same(newest_checkpoint(ours), newest_checkpoint(theirs))
        assert (ours / "policy.safetensors").read_bytes() == (
            theirs / "policy.safetensors"
        ).read_bytes()
        assert logged(ours) == logged(theirs)
        assert covey.open(ours).summary["status"] == "finished"
        assert not (ours / "set-aside").exists()
