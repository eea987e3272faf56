"""How runs share a machine."""

import os
import subprocess
import sys
from threading import Event, Thread

import pytest
from support import hosted

from covey.config.plan import plan_run
from covey.studies.board import Board
from covey.studies.study import Room, process_variables
from covey.system import machine
from covey.training.recorder import History
from covey.training.signals import Stop

V2 = {"job/memory.max": "1000", "job/step/memory.max": "max", "job/cpu.max": "50000 100000"}
V1 = {
    "memory/job/memory.limit_in_bytes": "1000",
    "memory/job/step/memory.limit_in_bytes": "5000",
    "cpu,cpuacct/job/cpu.cfs_quota_us": "100000",
    "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
}


@pytest.mark.parametrize(
    ("membership", "files"),
    [("0::/job/step", V2), ("4:memory:/job/step\n3:cpu,cpuacct:/job/step", V1)],
)
def test_the_tightest_control_group_sets_the_limits(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8))
    assert (machine.cores(), machine.memory()) == (1, 1000)


@pytest.mark.parametrize(
    ("cores", "given", "workers"), [(1, {}, 1), (8, {}, 2), (1, {"workers": 3}, 3)]
)
def test_no_more_workers_start_than_there_are_cores_unless_asked(
    cores, given, workers, monkeypatch
):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    assert plan_run("ippo", hosted("Counter"), {"run": given}).run.workers == workers


def test_xla_gets_as_many_threads_as_a_quota_allows(tmp_path):
    for name, text in {"own": "0::/", "cpu.max": "100000 100000"}.items():
        (tmp_path / name).write_text(text)
    script = f"""
import os, pathlib
from covey.system import machine
machine.CGROUPS = pathlib.Path({str(tmp_path)!r})
machine.MEMBERSHIP, os.cpu_count = machine.CGROUPS / "own", lambda: 64
import covey.system.compiler
print(os.environ["NPROC"])"""
    variables = {name: x for name, x in os.environ.items() if name != "NPROC"}
    assert subprocess.check_output([sys.executable, "-c", script], env=variables).split() == [b"1"]


def test_each_gpu_gets_one_trial_at_a_time(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 8)
    assert process_variables() == [{}] * 8
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    assert process_variables() == [{"CUDA_VISIBLE_DEVICES": "2"}, {"CUDA_VISIBLE_DEVICES": "5"}]


def test_a_trial_waits_until_there_is_memory_for_it():
    room, admitted = Room(10, Stop()), Event()

    def second():
        with room.taking(20):  # too much even alone, which its own check would have refused
            admitted.set()

    with room.taking(4), room.taking(6):
        Thread(target=second).start()
        assert not admitted.wait(0.3)
    assert admitted.wait(60)


@pytest.mark.parametrize("terminal", [False, True])
def test_the_board_tells_how_each_run_ends(terminal, monkeypatch, capsys):
    monkeypatch.setattr("rich.console.Console.is_terminal", terminal)
    board = Board("study", 2, quiet=False)
    board.lane("[a]").update(History(steps=5), 10)
    board.failures["b"] = "It never started."
    board.end("[a]")
    board.end("b")
    board.close()
    shown = capsys.readouterr().err
    assert ("[1/2] [a] done  5/10 steps" in shown, "[2/2] b FAILED" in shown) == (True, True)
    assert ("2/2 runs" in shown) == terminal
