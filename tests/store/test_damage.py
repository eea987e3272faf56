"""Resuming a run that has lost files never loses more."""

import shutil
import sys
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
from support import TESTS, cli, hosted, logged, newest_checkpoint, same, slow, tiny_run

import covey
from covey.store.tensors import FORMAT

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ENV = "from python_envs import Counter\n\ndef make():\n    return Counter(limit={})\n"


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in sorted(folder.rglob("*")) if p.is_file()}


def harms(files, pairs):
    """Each file deleted or halved, and so many pairs of those."""
    singles = list(product(files, ["delete", "halve"]))
    both = [(a, b) for a, b in combinations(singles, 2) if a[0] != b[0]]
    return [(each,) for each in singles] + [
        both[i] for i in np.random.default_rng(0).permutation(len(both))[:pairs]
    ]


@pytest.mark.parametrize("pairs", [12, slow(None)])
def test_it_goes_on_or_refuses_and_keeps_all_that_was_intact(pairs, spread_run, tmp_path, capsys):
    original, refusals = contents(spread_run.path), 0
    for harm in harms([name for name, content in original.items() if content], pairs):
        run = shutil.copytree(spread_run.path, tmp_path / "run")
        for name, how in harm:
            (run / name).unlink()
            if how == "halve":
                (run / name).write_bytes(original[name][: len(original[name]) // 2])
        before = contents(run)
        status, _, message = cli(capsys, "resume", run, "--quiet")
        if status:
            refusals += 1
            assert (status, contents(run)) == (2, before), (harm, message)
            vital = [name for name, _ in harm if name.parts[0] == "checkpoints"]
            assert len(vital) == 2 or "config.toml" in message, (harm, message)
        else:
            for name, content in before.items():
                if name.name.endswith(".safetensors") and "polic" in str(name):
                    assert content != original[name] or (run / name).read_bytes() == content, harm
            assert logged(run) == logged(spread_run.path), harm
            assert same(newest_checkpoint(run), newest_checkpoint(spread_run.path)), harm
            assert covey.open(run).summary["status"] == "finished"
        shutil.rmtree(run)
    assert refusals >= 2


@pytest.mark.parametrize("also", ["summary.json", "policies", "policy.safetensors"])
def test_a_run_without_checkpoints_is_not_started_over(also, spread_run, tmp_path):
    without = shutil.ignore_patterns("checkpoints", "summary.json", also)
    before = contents(run := shutil.copytree(spread_run.path, tmp_path / "run", ignore=without))
    with pytest.raises(covey.InputError, match=r"no checkpoints.*--init"):
        covey.open(run).resume(2000)
    assert contents(run) == before


def test_an_older_run_that_was_killed_before_its_first_checkpoint_goes_on(spread_run, tmp_path):
    later = "checkpoints", "summary.json", "curve.png", "600.*", "policy.*", "best.*"
    run = shutil.copytree(spread_run.path, tmp_path / "run", ignore=shutil.ignore_patterns(*later))
    config = run / "config.toml"
    with pytest.raises(covey.InputError, match="no checkpoints"):
        covey.open(run).resume()
    config.write_text(config.read_text().replace(f"format = {FORMAT}", "format = 1"))
    covey.open(run).resume(quiet=True)
    assert same(newest_checkpoint(run), newest_checkpoint(spread_run.path))


def test_a_folder_of_seeds_is_mended_or_names_what_it_lacks(tmp_path):
    seeds = shutil.copytree(TESTS / "fixtures/format-3/seeds", tmp_path / "seeds")
    listed, policy = (seeds / "seeds.toml").read_bytes(), seeds / "seed-0/policy.safetensors"
    (seeds / "seeds.toml").write_bytes(listed[:20])
    policy.unlink()
    with pytest.warns(UserWarning, match="taken to be all"):
        covey.open(seeds).resume(quiet=True)
    assert policy.exists()
    (seeds / "seeds.toml").write_bytes(listed)
    (seeds / "seed-0/config.toml").unlink()
    with pytest.raises(covey.InputError, match=r"config\.toml is missing"):
        covey.open(seeds).resume()


def test_work_that_is_not_made_again_exactly_is_set_aside():
    run = tiny_run("ippo", hosted("Counter"), {"env.limit": 9})
    policy, rows = (run.path / "policy.safetensors").read_bytes(), logged(run.path)
    steps = run.summary["steps"]
    (run.path / f"checkpoints/{steps}.safetensors").unlink()
    (run.path / f"policies/{steps}.safetensors").unlink()
    with pytest.warns(UserWarning, match="Its later work is kept in .*set-aside"):
        run.resume(quiet=True)
    assert (run.path / f"set-aside/1/{steps}.safetensors").read_bytes() == policy
    assert logged(run.path / "set-aside/1") == rows


@pytest.mark.parametrize("name", ["project/quarry.py", "quarry"])
def test_a_copied_project_runs_its_own_environment(name, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.path", list(sys.path))
    (project := tmp_path / "project").mkdir()
    (project / "quarry.py").write_text(ENV.format(4))
    monkeypatch.chdir(tmp_path if ".py" in name else project)
    tiny_run("ippo", f"pettingzoo:{name}:make", steps=100, out=project / "runs/a")
    monkeypatch.chdir(tmp_path)
    sys.path.remove(str(project))
    monkeypatch.delitem(sys.modules, "quarry", raising=False)
    copy = shutil.copytree(project, tmp_path / "copy")
    (copy / "quarry.py").write_text(ENV.format(11))
    try:
        with pytest.warns(UserWarning, match="quarry.py has changed"):
            assert covey.open("copy/runs/a").evaluate(1)["return"]["agent_0"] == 11
    finally:
        sys.modules.pop("quarry", None)


def test_a_run_whose_environment_has_moved_is_told_where_once(capsys):
    Path("here.py").write_text(ENV.format(4))
    run = tiny_run("ippo", "pettingzoo:here.py:make", steps=100)
    Path("here.py").rename("there.py")
    status, _, message = cli(capsys, "resume", run.path, "--steps", 200)
    assert (status, "name it with --env" in message) == (2, True)
    assert cli(capsys, "resume", run.path, "--env", "simple")[0] == 2
    assert (
        cli(capsys, "resume", run.path, "--steps", 200, "--env", "pettingzoo:there.py:make")[0] == 0
    )
    assert run.evaluate(1)["return"]["agent_0"] == 4
