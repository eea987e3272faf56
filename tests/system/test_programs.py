"""Programs are kept between runs, and a stale one never runs."""

import os
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from support import flags, newest_checkpoint, probe, same, spawn, tiny, tiny_run

import covey
from covey import programs
from covey.extend import register_network
from covey.nn.layers import Linear
from covey.nn.networks import NETWORKS


@pytest.fixture
def run_once(monkeypatch, tmp_path):
    """Calls a new `Program`, as a new process would. It tells the result, and if it was traced."""
    monkeypatch.setattr(programs, "cache_folder", lambda: tmp_path)

    def run(factor, subject="s", source="code", x=np.float32(3), power=1):  # noqa: B008
        traced = []

        def scale(layer, x, power):
            traced.append(True)
            return layer, factor * x**power

        monkeypatch.setattr(programs, "known_source", lambda: source)
        layer = jax.tree.map(np.ones_like, Linear(2, 2, jax.random.key(0)))
        with programs.keeping(subject):
            back, y = programs.Program(scale, static_argnames="power")(layer, x, power=power)
        assert jax.tree.structure(back) == jax.tree.structure(layer)
        return y.tolist(), bool(traced)

    return run


def test_it_is_traced_again_whenever_anything_that_it_depends_on_differs(run_once, monkeypatch):
    assert [run_once(2), run_once(2)] == [(6, True), (6, False)]
    assert run_once(2, x=np.float32(4)) == (8, False)
    assert run_once(5, subject="another") == (15, True)
    assert run_once(7, source="edited") == (21, True)
    assert run_once(2, power=2) == (18, True)
    assert run_once(2, x=np.ones(2, np.float32)) == ([2, 2], True)
    assert [run_once(factor, source=None) for factor in (8, 9)] == [(24, True), (27, True)]
    assert [run_once(factor, subject=None) for factor in (8, 9)] == [(24, True), (27, True)]
    with jax.threefry_partitionable(False):
        assert run_once(4) == (12, True)
    monkeypatch.setenv("EQX_ON_ERROR", "nan")
    assert run_once(3) == (9, True)


def test_alike_programs_share_their_code_and_a_damaged_entry_is_made_anew(run_once, tmp_path):
    run_once(2)
    assert [run_once(2, "another"), run_once(2, "another")] == [(6, True), (6, False)]
    entries = list(tmp_path.iterdir())
    assert len(entries) == 3  # two notes, and the code
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-9])
        assert {run_once(2), run_once(2, "another")} >= {(6, True)}
        assert [run_once(2), run_once(2, "another")] == [(6, False)] * 2


def test_no_program_with_a_users_code_in_it_is_kept(monkeypatch):
    subjects = []

    def note(subject):
        subjects.append(subject)
        raise covey.InputError("That is far enough.")

    monkeypatch.setattr("covey.training.launch.keeping", note)
    monkeypatch.setitem(NETWORKS, "own", None)
    register_network("own", NETWORKS["mlp"])
    for env, settings in [(probe("Uneven"), {}), ("simple", {"algo.network": "own"}), ("3m", {})]:
        with pytest.raises(covey.InputError, match="far enough"):
            tiny_run("ippo", env, settings)
    assert [bool(subject) for subject in subjects] == [False, False, True]


@pytest.mark.slow
def test_a_second_command_traces_no_program_until_the_source_is_edited(tmp_path):
    package = Path(shutil.copytree(Path(covey.__file__).parent, tmp_path / "src/covey"))
    (package / ".#run.py").symlink_to("an editor's lock")
    (package / "nn/kernels/native/.gru.h.swp").write_bytes(b"\xff")
    variables = os.environ | {"PYTHONPATH": str(package.parent), "JAX_LOG_COMPILES": "1"}

    def train(out):
        words = "train", "ippo", "simple", "--steps", 100, *flags(tiny("ippo")), "--out", out
        process = spawn(*words, env=variables)
        log = process.communicate()[1]
        assert process.returncode == 0, log
        return newest_checkpoint(Path(out)), "jit(kept)" in log

    (first, first_traced), (second, second_traced) = train("first"), train("second")
    assert (first_traced, second_traced, same(first, second)) == (True, False, True)
    assert covey.open("second").summary["kernels"] == "native"
    with (package / "learners/losses.py").open("a") as file:
        file.write("squared_loss = abs\n")
    assert not same(first, train("edited")[0])
