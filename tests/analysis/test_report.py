import csv
import re
import shutil
from xml.etree import ElementTree

import pytest
from PIL import Image
from support import cli

from covey.analysis.report.runs import by_task, differing, distinct, find_runs
from covey.store.logs import write_metrics

SVG = "data:image/svg"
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
    assert scores[2][0] == "'" + HOSTILE.replace("/", "-").rstrip(">")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    for words in [
        "no interval",
        "settings: runs/twice",
        "runs/a/seed-3, by",
        "no evaluation yet: runs/new",
        "No animation",
    ]:
        assert words in page
    kinds = [source[:14] for source in re.findall(r'(?:src|href)="([^"]*)', page)]
    assert kinds == [SVG, SVG, "data:image/gif", SVG, SVG]
    assert Image.open(files / "curves-1-1.png").width > 400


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


def with_lines(path, old, new):
    (path / "config.toml").write_text((path / "config.toml").read_text().replace(old, new))


def test_sampled_runs_stay_apart_and_self_play_goes_by_the_fixed_opponent(spread_run, tmp_path):
    for name in ("greedy", "sampled", "self"):
        fake(spread_run.path, tmp_path / name, 0, 5)
    with_lines(tmp_path / "sampled", "eval_sample = false", "eval_sample = true")
    with_lines(tmp_path / "self", "self_play = false", "self_play = true")
    row = {"steps": 600, "seconds": 1, "eval/return/agent": 9, "eval/against/random/agent": 2}
    write_metrics(tmp_path / "self/metrics.csv", [row | {"eval/against/early/agent": 7}])
    kept, repeats = distinct(find_runs(["."]))
    (task,) = by_task(kept)
    assert (len(task.variants), repeats) == (3, [])
    finals = [sorted(x for v in task.variants for x in v.finals(c)) for c in task.columns]
    assert finals == [[2], [5, 5]]


def test_the_main_score_is_that_of_a_team_that_learns(spread_run, tmp_path):
    fake(spread_run.path, tmp_path / "run", 0, 0)
    row = {"steps": 1, "seconds": 1, "eval/return/a": 1, "eval/return/b": 2, "learn/b/loss": 0}
    write_metrics(tmp_path / "run/metrics.csv", [row])
    assert by_task(find_runs(["run"]))[0].main_column == "eval/return/b"


def test_only_settings_that_differ_are_listed():
    ppo, q = {"algo.gamma": 0.9, "algo.clip": 0.2}, {"algo.gamma": 0.9, "algo.tau": 1, "init": "a"}
    assert differing([ppo, q]) == ["init"]
    assert differing([ppo, q, ppo | {"algo.clip": 0.1}]) == ["algo.clip", "init"]


def test_several_environments_get_an_aggregate_and_valid_figures(spread_run, tmp_path, capsys):
    scores = {"near": ([0, 2, 4], [6, 8, 10]), "far": ([-300, -200, -100], [-100, 0, 100])}
    for env, both in scores.items():
        for name, finals in zip("ab", both, strict=True):
            for seed, score in enumerate(finals):
                fake(
                    spread_run.path, tmp_path / f"{name}/{env}{seed}", seed, score, environment=env
                )
    assert cli(capsys, "report", "50%_\x1b{=a", "協調=b")[0] == 0
    files = tmp_path / "report-files"
    # Normalised, a has 0, .2, .4 and 0, .25, .5; b has .6, .8, 1 and .5, .75, 1.
    assert [float(row[2]) for row in table(files / "aggregate.csv")] == [0.7875, 0.2125]
    for name in ("profile", "curves-1-1"):
        words = "".join(ElementTree.parse(files / f"{name}.svg").getroot().itertext())
        assert ("協調" in words, "50%_\\x1b{" in words) == (True, True)
    assert r"50\%\_\textbackslash{}x1b\{ & $-200$" in (files / "scores.tex").read_text()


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
