"""`run.vary`."""

import numpy as np
import pytest
from support import TESTS, collect, slow, start, tiny, tiny_run

import covey

WEATHER, BREEZES = (
    f"pettingzoo:{TESTS}/practice.py:Weather",
    f"gymnasium:{TESTS}/practice.py:Breezes",
)


def episodes(env, settings):
    """What each episode of a rollout showed at its steps, and what its critic was told."""
    trainer, state = start("mappo", env, tiny("mappo", **settings) | {"run.rollout_length": 90})
    frames = collect(trainer, state).frames
    trainer.collector.close()
    seen = frames.step.features[trainer.plan.teams.spec.groups[0].name][:, :, 0]
    for copy in range(seen.shape[1]):
        acting = frames.step.acting[:, copy, 0]
        number = frames.first[:, copy].cumsum()
        for each in np.unique(number[acting]):
            rows = acting & (number == each)
            yield seen[rows, copy], frames.step.drawn[rows, copy]


def first_rows(env, settings):
    found = list(episodes(env, settings))
    assert all((seen == seen[0]).all() and (told == told[0]).all() for seen, told in found)
    return (np.array([each[part][0] for each in found]) for part in (0, 1))


def test_each_episode_gets_a_draw_from_a_list_and_its_critic_is_told_which():
    seen, told = first_rows(WEATHER, {"run.vary.wind": [3, 5, 8], "run.vary.sky.cloud": [7]})
    winds, counts = np.unique(seen[:, 0], return_counts=True)
    assert winds.tolist() == [3, 5, 8]
    assert counts.min() > len(seen) / 5
    assert (seen[:, 1] == 7).all()
    np.testing.assert_allclose(told[:, 0], (winds.searchsorted(seen[:, 0]) - 1) * 2 / 3, atol=1e-6)


def test_a_range_gives_whole_numbers_unless_the_setting_is_a_float():
    among = {"low": 3, "high": 5}
    seen, _ = first_rows(WEATHER, {"run.vary.wind": among, "run.vary.gusts": among})
    assert len(np.unique(seen[:, 0])) > 100
    assert 3 <= seen[:, 0].min() < 3.2 < 4.8 < seen[:, 0].max() <= 5
    gusts, counts = np.unique(seen[:, 1], return_counts=True)
    assert gusts.tolist() == [3, 4, 5]
    assert counts.min() > len(seen) / 4


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", slow("Disabled")])
def test_a_batched_simulator_is_varied_too(mode):
    settings = {"env.mode": mode, "run.vary.wind": [3, 5, 8], "run.num_envs": 16}
    seen, told = first_rows(BREEZES, settings)
    assert len({*zip(seen[:, 0], told[:, 0], strict=True)}) == len(np.unique(seen)) == 3
    assert (np.diff(seen[:, 0]) != 0).mean() > 0.5


def test_workers_draw_and_evaluations_keep_the_plain_settings():
    settings = {"run.vary.wind": [30, 50], "env.wind": 2.0, "run.workers": 1}
    run = tiny_run("mappo", WEATHER, settings, steps=400)
    assert (run.metrics["eval/return/agent"] == 4).all()
    assert (abs(run.metrics["train/return/agent"] - 80) < 10).all()
    assert run.evaluate(2)["return"]["agent_0"] == 4
    with pytest.warns(UserWarning, match="new episodes"):
        assert run.resume(600, quiet=True).metrics["train/return/agent"][-1] >= 60


@pytest.mark.parametrize(
    ("env", "key", "among", "error"),
    [
        (WEATHER, "size", [2, 3], r"size=3 of run.vary: One policy can't play them all"),
        (WEATHER, "size", {"low": 1, "high": 2}, "size=1 of run.vary"),
        (WEATHER, "wnid", [1, 2], "wnid"),
        (WEATHER, "wind", 3, "must be a list"),
        (WEATHER, "wind", [], "must be a list"),
        (WEATHER, "wind", {"low": 3, "high": 1}, "low below high"),
        ("simple", "max_cycles", [5, 6], "simple is compiled"),
    ],
)
def test_what_cannot_be_varied_is_refused(env, key, among, error, tmp_path):
    with pytest.raises(covey.InputError, match=error):
        tiny_run("mappo", env, {f"run.vary.{key}": among})
    assert not list(tmp_path.iterdir())
