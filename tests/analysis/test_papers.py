import csv
from types import SimpleNamespace

import jax
from PIL import Image

from covey.config.plan import plan_run
from covey.config.request import gather
from covey.papers.page import write_page
from covey.papers.reproduce import PAPERS, reproduce
from covey.papers.tables import FIRST_RETURN, MINUTES, TEAM_RETURN, Entry, Experiment, Paper, Table


def test_every_run_of_the_paper_is_valid_and_has_the_measures_of_its_table():
    for table in (table for paper in PAPERS.values() for table in paper.tables):
        for row in table.rows:
            assert len(row.paper) <= len(table.measures)
        each = table.rows[-1].training
        env = table.scored_in or each.environment
        plan = plan_run(each.algorithm, env, gather(None, each.settings, teams=each.teams))
        _, step = jax.eval_shape(plan.source.compiled.reset, jax.random.key(0))
        assert set(table.measures) <= {*step.metrics, TEAM_RETURN, FIRST_RETURN, MINUTES}


def test_a_table_is_trained_scored_and_not_trained_twice(tmp_path):
    settings = {"algo.hidden": [8], "algo.epochs": 1}
    honest = Experiment(
        "a", "ippo", "jax:covey.papers.control:Honest", settings, {"agent": "random"}
    )
    rows = [
        Entry("own", (12.5,), honest, released=(None, "3 to 4")),
        Entry("chance", (), honest, "random"),
    ]
    rows.append(Entry("brief", (), honest, settings={"env.max_cycles": 1}))
    measures = {"agent_success": "success, %", MINUTES: "minutes"}
    paper = Paper("own", "Own", "", [Table("control", "Control", measures, rows)])
    page = reproduce(paper, tmp_path, True, True).read_text()
    assert "| own | **100.0**<br>100.0 | 12.5 |" in page
    assert "|  | success, % | paper | minutes | released code |" in page
    with (tmp_path / "tables.csv").open() as file:
        records = list(csv.DictReader(file))
    assert [row["row"] for row in records] == ["own", "own", "chance", "chance", "brief", "brief"]
    success = {row["row"]: float(row["value"]) for row in records[::2]}
    assert success["own"] == success["chance"] == 100
    assert success["brief"] < 15  # in one step, only those that start on the goal reach it
    assert Image.open(tmp_path / "control.gif").n_frames > 25
    written = (policy := tmp_path / "quick-runs/a/seed-0/policy.safetensors").stat().st_mtime_ns
    assert reproduce(paper, tmp_path, True, True).read_text() == page
    assert policy.stat().st_mtime_ns == written

    seeds = [{"agent_success": x / 10, MINUTES: x} for x in (6, 1, 2)]
    trials = {"a": [SimpleNamespace(path=policy.parent)]}
    page = write_page(tmp_path, paper, {"control": [seeds] * 3}, trials, 10, False).read_text()
    assert "| own | **30.0 [0.0, 100.0]**<br>60.0 10.0 20.0 | 12.5 | **3**<br>6 1 2 |" in page
