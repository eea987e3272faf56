"""Data out: records, metrics, each episode's return, callbacks, and a notebook's views."""

import shutil
from base64 import b64encode

import numpy as np
import pytest
from support import cli, hosted, logged, probe, tiny_run

import covey


def test_a_record_has_the_episodes_that_eval_plays(spread_run, tmp_path, capsys):
    assert cli(capsys, "record", spread_run.path, "--episodes", 4, "--out", "out/a.npz")[0] == 0
    data, policy = np.load(tmp_path / "out/a.npz", allow_pickle=False), spread_run.policy
    figures = spread_run.evaluate(4)
    assert data["episode"].tolist() == np.arange(4).repeat(25).tolist()
    assert data["step"].tolist() == [*range(25)] * 4
    for agent in data["agents"]:
        returns = np.bincount(data["episode"], data[f"reward/{agent}"])
        np.testing.assert_allclose(returns, figures["episode_returns"][agent], rtol=1e-4)
        assert returns.mean() == pytest.approx(figures["return"][agent], rel=1e-4)
        assert np.array_equal(data[f"truncated/{agent}"], data["step"] == 24)
        assert not data[f"terminated/{agent}"].any()
        assert np.array_equal(
            data[f"observation/{agent}"][1:25], data[f"next_observation/{agent}"][:24]
        )
    seen = {agent: data[f"observation/{agent}"][30] for agent in policy.agents}
    assert policy.act(seen) == {agent: data[f"action/{agent}"][30] for agent in policy.agents}
    assert cli(capsys, "record", spread_run.path, "--out", "a.csv")[0] == 2


def test_a_record_tells_who_acted_and_how_each_ended():
    data = tiny_run("ippo", probe("Uneven")).record(5, sample=True)
    first, last = data["step"] == 0, np.append(data["step"][1:] == 0, True)
    assert np.array_equal(data["acted/agent_0"], first)
    assert np.array_equal(data["terminated/agent_0"], first)
    assert np.array_equal(data["truncated/agent_1"], last)
    assert not (data["truncated/agent_0"] | data["terminated/agent_1"]).any()
    assert np.isfinite(data["observation/agent_0"]).all()  # the environment shows NaN for it
    rows = np.arange(len(last))
    assert data["action_mask/agent_1"][rows, data["action/agent_1"]].all()
    assert not data["action_mask/agent_1"][rows, data["step"] % 3].any()


def test_a_record_of_a_turn_based_game_in_python():
    run = tiny_run("ippo", hosted("Nim"), steps=100)
    data, returns = run.record(6), run.evaluate(6)["episode_returns"]  # more than its 4 copies
    assert (sum(data[f"acted/{agent}"] * 1 for agent in returns) == 1).all()
    for agent, expected in returns.items():
        assert np.bincount(data["episode"], data[f"reward/{agent}"]).tolist() == expected
        assert data[f"terminated/{agent}"].sum() == 6


def test_a_record_has_actions_in_the_environments_own_units():
    actions = tiny_run("ippo", probe("Mixed"), steps=100).record(50, sample=True)["action/agent_0"]
    assert set(actions[:, 1]) == {0, 1, 2}
    assert 2 < actions[:, 2].max() <= 5
    assert 0 <= actions[:, 3].min() < actions[:, 3].max() <= 0.1


def test_metrics_and_the_callback_have_the_csvs_names():
    given = []
    run = tiny_run("mappo", "simple_spread", callback=given.append)
    metrics, rows = run.metrics, logged(run.path)
    assert list(metrics) == ["steps", "seconds", *list(rows[0])[1:]]
    assert metrics["steps"].dtype == np.int64
    for name, column in metrics.items():
        np.testing.assert_allclose(column, [each[name] for each in given], rtol=1e-6)
    assert {"seed", "return", "metrics", "episodes"} < given[0].keys()


def test_a_notebook_shows_a_run_and_its_animation(spread_run, tmp_path):
    run = covey.open(shutil.copytree(spread_run.path, tmp_path / "<b>run"))
    html = run._repr_html_()
    assert all(words in html for words in ("finished", "eval/return/agent", "data:image/png"))
    assert "&lt;b&gt;run" in html
    animation = run.render(episodes=1)
    assert animation == run.path / "episodes.gif"
    assert b64encode(animation.read_bytes()).decode() in animation._repr_html_()
