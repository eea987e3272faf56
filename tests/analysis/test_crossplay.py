import json

import pytest
from PIL import Image
from support import cli, tiny_run


def test_rows_and_columns_each_supply_their_team(capsys, tmp_path):
    runs = [tiny_run("ippo", "simple_push", seed=seed) for seed in (0, 1)]
    paths = [run.path for run in runs]
    status, out, _ = cli(capsys, "crossplay", *paths, "--episodes", 50, "--json")
    result = json.loads(out)
    assert (status, result["rows"], result["columns"]) == (0, "adversary", "agent")
    grid = result["return"]["adversary"]
    for i, run in enumerate(runs):
        assert grid[i][i]["mean"] == pytest.approx(run.evaluate(50)["return"]["adversary_0"])
        assert grid[i][i]["low"] < grid[i][i]["mean"] < grid[i][i]["high"]
    mixed = tiny_run("ippo", "simple_push", teams={"agent": paths[1]}, init=paths[0])
    expected = type(mixed)(f"{mixed.path}@0").evaluate(50)["return"]["adversary_0"]
    assert grid[0][1]["mean"] == pytest.approx(expected)
    assert grid[1][0]["mean"] != pytest.approx(expected)
    assert Image.open(tmp_path / "crossplay.png").width > 500


def test_like_agents_are_not_rated_against_each_other(spread_run, capsys):
    status, _, errors = cli(capsys, "rate", spread_run.path, f"{spread_run.path}@0")
    assert (status, "trained as one" in errors) == (2, True)
