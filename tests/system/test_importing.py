"""Environments that are more than one file."""

import sys
from pathlib import Path

import pytest
from support import cli, tiny_run

import covey
from covey.cli import main

ENV = """
from python_envs import Counter
{}

def make():
    return Counter(limit=LIMIT)
"""


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize("line", ["from .rules import LIMIT", "from rules import LIMIT"])
def test_two_variants_each_get_their_own_neighbours(line):
    for name, limit in [("short", 2), ("long", 7)]:
        write({f"{name}/env.py": ENV.format(line), f"{name}/rules.py": f"LIMIT = {limit}"})
    made = [covey.make(f"pettingzoo:{name}/env.py:make") for name in ("short", "long", "short")]
    assert [env.limit for env in made] == [2, 7, 2]


def test_a_relative_import_may_reach_up_a_package():
    write({"depot/__init__.py": "LIMIT = 3", "depot/envs/__init__.py": ""})
    write({"depot/envs/env.py": ENV.format("from .. import LIMIT")})
    assert covey.make("pettingzoo:depot/envs/env.py:make").limit == 3


@pytest.mark.parametrize(
    ("folder", "line", "more"),
    [
        ("exp-1.0", "from .rules import LIMIT", {}),
        ("json", "from .rules import LIMIT", {}),
        ("src/quay", "from quay.rules import LIMIT", {"src/quay/__init__.py": ""}),
        ("wharf", "from wharf.rules import LIMIT", {}),
    ],
)
def test_other_layouts_import(folder, line, more):
    write({f"{folder}/env.py": ENV.format(line), f"{folder}/rules.py": "LIMIT = 6"} | more)
    assert covey.make(f"pettingzoo:{folder}/env.py:make").limit == 6


def test_a_neighbour_that_an_installed_package_hides_is_named():
    write({"fork/env.py": ENV.format("import psutil\nLIMIT = 1"), "fork/psutil.py": ""})
    with pytest.warns(UserWarning, match="psutil in .* not the one beside it"):
        covey.make("pettingzoo:fork/env.py:make")


def test_an_environment_does_not_see_coveys_flags(monkeypatch, capsys):
    write({"nosy.py": ENV.format("import sys\nLIMIT = 1 + len(sys.argv)")})
    monkeypatch.setattr(sys, "argv", ["covey", "check", "pettingzoo:nosy.py:make"])
    with pytest.raises(SystemExit):
        main()
    assert "took 3 to 3 steps" in capsys.readouterr().out


def test_a_file_that_parses_arguments_is_named_as_the_cause(capsys):
    parses = "import argparse\nargparse.ArgumentParser().parse_args(['--unknown'])"
    write({"script.py": ENV.format(parses)})
    status, _, message = cli(capsys, "check", "pettingzoo:script.py:make")
    assert (status, "script.py failed: it exited with status 2" in message) == (2, True)
    assert "usage: covey" not in message


def test_a_run_finds_its_module_from_another_folder_or_names_its_own(monkeypatch, tmp_path):
    reads = "\ndef with_data():\n    return Counter(limit=int(open('limit.txt').read()))"
    write({"project/local_yard.py": ENV.format("LIMIT = 4") + reads, "project/limit.txt": "4"})
    monkeypatch.chdir("project")
    plain, reading = (
        tiny_run("ippo", f"pettingzoo:local_yard:{name}", steps=100, out=tmp_path / name)
        for name in ("make", "with_data")
    )
    monkeypatch.chdir(tmp_path)
    sys.path.remove(str(tmp_path / "project"))
    del sys.modules["local_yard"]
    assert plain.evaluate(1)["return"]["agent_0"] == 4
    with pytest.raises(covey.InputError, match=f"was started in {tmp_path / 'project'}"):
        reading.evaluate(1)
