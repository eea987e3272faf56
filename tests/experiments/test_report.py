import csv
import re
import shutil

import pytest
from PIL import Image
from support import cli

from covey.experiments.report.runs import find_runs
from covey.store.logs import write_metrics

HOSTILE = '=<script>alert("$x^")</script>'


def fake(source, path, seed, score, gamma=0.9, environment="simple_spread"):
    """A copy of a run, with other settings and scores."""
    config = shutil.copytree(source, path) / "config.toml"
    text = config.read_text().replace("seed = 0", f"seed = {seed}")
    text = text.replace('"simple_spread"', f"'{environment}'")
    config.write_text(text.replace("gamma = 0.9", f"gamma = {gamma}"))
    rows = [{"steps": 300 * i, "seconds": i, "eval/return/agent": score - 2 + i} for i in (1, 2)]
    write_metrics(path / "metrics.csv", rows)


def table(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))[1:]


def test_a_report_compares_variants_and_keeps_names_as_text(spread_run, tmp_path, capsys):
    for seed, score in enumerate([-20, -9, -7, -1]):
        fake(spread_run.path, tmp_path / f"runs/a/seed-{seed}", seed, score)
    for seed, score in enumerate([-8, -10, -12]):
        fake(spread_run.path, tmp_path / f"runs/b{seed}", seed, score, gamma=0.5)
    fake(spread_run.path, tmp_path / "runs/c", 0, -3, environment=HOSTILE)
    fake(spread_run.path, tmp_path / "runs/new", 0, 0)
    fake(spread_run.path, tmp_path / "runs/twice", 1, -9)
    (tmp_path / "runs/new/metrics.csv").unlink()
    assert cli(capsys, "report", "runs", "runs/b0", "--out", "out/r.html")[0] == 0

    page, files = (tmp_path / "out/r.html").read_text(), tmp_path / "out/r-files"
    scores = table(files / "scores.csv")
    assert [row[2:5] for row in scores[:2]] == [
        ["mappo gamma=0.9", "4", "-8"],
        ["mappo gamma=0.5", "3", "-10"],
    ]
    assert float(table(files / "comparisons.csv")[0][4]) == pytest.approx(8 / 12)
    assert [row[2:] for row in table(files / "settings.csv")] == [
        ["algo.gamma", "0.5"],
        ["algo.gamma", "0.9"],
    ]
    assert scores[2][0] == f"'{HOSTILE}"
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    for words in [
        "too few seeds",
        "settings: runs/twice",
        "runs/a/seed-3, by",
        "no evaluation yet: runs/new",
        "No animation",
    ]:
        assert words in page
    kinds = [source[:14] for source in re.findall(r'(?:src|href)="([^"]*)', page)]
    assert kinds == ["data:image/png", "data:image/gif", "data:image/png"]
    assert Image.open(files / "curves-1-1.png").width == 1000


def test_nameless_environments_are_warned_of(spread_run, tmp_path):
    for seed in (0, 1):
        fake(spread_run.path, tmp_path / f"runs/{seed}", seed, 0, environment="callable:<lambda>")
    with pytest.warns(UserWarning, match="share one environment"):
        assert len(find_runs(["runs"])) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [(["nowhere"], "no run folder"), ([".", "--out", "r.pdf"], "end in .html")],
)
def test_bad_input_writes_nothing(words, message, tmp_path, capsys):
    status, _, errors = cli(capsys, "report", *words)
    assert (status, message in errors, list(tmp_path.iterdir())) == (2, True, [])
