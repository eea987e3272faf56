"""`--ray`: a run's workers on a cluster."""

import importlib.util
import shutil
from pathlib import Path

import psutil
import pytest
from support import ROOT, TESTS, flags, living, spawn, tiny, wait_for

import covey
from covey.workers.project import pack_files


def train_on(address, tmp_path, workers, steps):
    """The process, and a function that gives the workers that are playing, with their files."""
    (notes := tmp_path / "notes").mkdir()
    (project := tmp_path / "project").mkdir()
    shutil.copy(TESTS / "vector_envs.py", project)
    settings = tiny("ippo", **{"run.workers": workers, "run.num_envs": 2 * workers})
    settings |= {"env.notes": notes, "env.seconds": 0.01, "run.evaluations": 1}
    words = "train", "ippo", "gymnasium:vector_envs.py:Slow", "--steps", steps, *flags(settings)

    def playing():
        found = {int(note.name): note.read_text() for note in notes.iterdir()}
        return {psutil.Process(pid): file for pid, file in found.items() if psutil.pid_exists(pid)}

    driver = spawn(*words, "--ray", address, "--out", tmp_path / "run", cwd=project)
    try:
        wait_for(lambda: (tmp_path / "run/summary.json").exists(), driver, pause=0.1)
        wait_for(lambda: len(living(playing())) >= workers, driver, pause=0.1)
    except BaseException:
        driver.kill()
        raise
    return driver, playing()


def test_files_travel_with_the_workers_and_a_lost_actor_is_replaced(tmp_path, monkeypatch):
    (long := tmp_path / ("a-long-name-" * 4)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    driver, workers = train_on("local", tmp_path, workers=2, steps=1000)
    assert not any(Path(file).is_relative_to(tmp_path) for file in workers.values())
    (tmp_path / "project/vector_envs.py").write_text("raise SystemExit('the driver was read')")
    living(workers)[0].parent().kill()
    _, errors = driver.communicate()
    assert driver.returncode == 0, errors
    assert errors.count("lost on its Ray node") == 1
    assert covey.open(tmp_path / "run").summary["status"] == "finished"
    wait_for(lambda: not living(workers))


@pytest.mark.slow
def test_a_run_finishes_when_one_of_two_nodes_is_killed(tmp_path):
    spec = importlib.util.spec_from_file_location("simulators", ROOT / "benchmarks/simulators.py")
    spec.loader.exec_module(benchmark := importlib.util.module_from_spec(spec))
    with benchmark.two_nodes() as nodes:
        driver, workers = train_on(nodes.address, tmp_path, workers=32, steps=30_000)
        nodes.remove_node(next(iter(nodes.worker_nodes)), allow_graceful=False)
        _, errors = driver.communicate()
    assert driver.returncode == 0, errors
    assert 0 < errors.count("lost on its Ray node") < len(workers)
    assert covey.open(tmp_path / "run").summary["status"] == "finished"


def test_a_project_is_packed_without_its_runs_and_hidden_files(tmp_path, monkeypatch):
    names = "sim.py", "maps/a.txt", ".secrets", "runs/a/summary.json", "env/pyvenv.cfg", "env/x.py"
    for name in names:
        (file := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(name)
    monkeypatch.chdir("project")
    pack_files([Path.cwd() / "sim.py"], str(mirror := tmp_path / "mirror"))
    assert {x.read_text() for x in mirror.rglob("*") if x.is_file()} == {*names[:2], ""}
    monkeypatch.setattr("covey.workers.project.MOST_BYTES", 10)
    with pytest.raises(covey.InputError, match="only your project"):
        pack_files([Path.cwd() / "sim.py"], str(mirror))


def test_what_has_no_workers_is_refused_before_ray_starts():
    with pytest.raises(covey.InputError, match="is compiled"):
        covey.train("ippo", "simple", ray="local")
    with pytest.raises(covey.InputError, match="write a sweep"):
        covey.train("ippo", "gymnasium:CartPole-v1", ray="local", seeds=2)
