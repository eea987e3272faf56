import csv
import re
import shutil

import pytest
from PIL import Image
from support import cli

from covey.analysis.report.runs import compare, find_runs
from covey.store.logs import write_metrics

HOSTILE = '=<script>alert("$x^")</script>'


def fake(source, path, seed, score, gamma=0.9, environment="simple_spread"):
    """A copy of a run, with other settings and scores."""
    config = shutil.copytree(source, path) / "config.toml"
    text = config.read_text().replace("seed = 0", f"seed = {seed}")
    text = text.replace('"simple_spread"', f"'{environment}'")
    config.write_text(re.sub(r"gamma = .*", f"gamma = {gamma}", text))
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


def test_labels_and_figures_for_a_paper(spread_run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("covey.analysis.report.page.MOST_ANIMATED", 0)
    for seed, score in enumerate([-6, -8]):
        fake(spread_run.path, tmp_path / f"a=b/seed-{seed}", seed, score)
    fake(spread_run.path, tmp_path / "same", 0, -3)
    assert cli(capsys, "report", "Ours, $lr=1$=a=b", "Base=same")[0] == 0
    files = tmp_path / "report-files"
    points = [row[2:] for row in table(files / "curves.csv") if row[3] == "steps"]
    assert points[0] == ["Ours, $lr=1$", "steps", "300", "2", "-8", "", ""]
    assert points[-1] == ["Base", "steps", "600", "1", "-3", "", ""]
    svg, pdf = (files / "curves-1-1.svg").read_text(), (files / "curves-1-1.pdf").read_bytes()
    assert 'width="234pt"' in svg
    assert ">Ours, $lr=1$ (n=2)<" in svg
    assert set(re.findall(r"font(?:-size)?: ([\d.]+)px", svg)) == {"8"}
    assert svg.count("stroke-width: 0.6") == 2  # each of too few seeds
    assert [run.label for run in find_runs([".", "A=a=b", "B=a=b/seed-1"])] == ["", "A", "A", "B"]
    assert (pdf[:4], b"/Type3" in pdf) == (b"%PDF", False)


def test_runs_of_two_versions_of_a_file_are_two_variants(spread_run, tmp_path):
    for name, version in [("a", "1"), ("b", "2"), ("c", "1")]:
        fake(spread_run.path, run := tmp_path / name, ord(name), 0)
        text = (run / "config.toml").read_text()
        (run / "config.toml").write_text(text.replace('"mappo"', f'"/{name}/idea.py:Bonus"'))
        (run / "code").mkdir()
        (run / "code/idea.py").write_text(version)
    (comparison,) = compare(find_runs(["a", "b", "c"]))
    assert sorted(len(variant.runs) for variant in comparison.variants) == [1, 2]
    assert all(variant.label.startswith("Bonus code=") for variant in comparison.variants)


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
