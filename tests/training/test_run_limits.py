"""`run.limits`."""

import jax
import numpy as np
import pytest
from support import QUICK, TESTS, advance, check_exact_resume, cli, flags, slow, start, tiny

import covey
from covey.store.logs import excess
from covey.studies.tune.trial import Result

THROTTLE = f"jax:{TESTS}/practice.py:Throttle"
SIZES = {"run.num_envs": 32, "run.rollout_length": 10, "run.eval_episodes": 2}
# A greedy policy flips between speeds over and under the limit, so a few snapshots may all be over.
SIZES |= {"run.evaluations": 20}


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("mappo", {"env.scale": 1000.0}),
        ("vdn", {"env.discrete": True, "algo.network": "mlp", "algo.window": 4}),
        slow("maddpg", {}),
        slow("masac", {"env.scale": 0.001}),
        slow("pqn", {"env.discrete": True}),
        slow("mat", {}),
        slow("ippo", {"algo.ensemble": 2}),
    ],
)
def test_the_limit_is_kept_and_no_more_is_given_up(algorithm, settings):
    """Free, the return is 4 at a cost of 4. At a cost of 1.5 it is 3.2, and with no cost 2."""
    scale = settings.get("env.scale", 1)
    settings = QUICK[algorithm] | SIZES | settings | {"run.limits.cost": 1.5 * scale}
    run = covey.train(algorithm, THROTTLE, steps=40_000, settings=settings, quiet=True)
    best = covey.open(f"{run.path}@best").evaluate(2)
    assert best["metrics"]["cost"] <= 1.5 * scale
    assert best["return"]["agent_0"] > 2.7
    assert run.metrics["train/metrics/cost"][-4:].mean() / scale == pytest.approx(1.4, abs=0.35)
    assert 0.05 < run.metrics["limits/cost/multiplier"][-4:].mean() * scale < 2


def test_old_replay_is_charged_at_the_multiplier_of_now():
    trainer, state = start(
        "iql", THROTTLE, tiny("iql", **{"env.discrete": True, "run.limits.cost": 0})
    )
    ring = jax.device_get(advance(trainer, state, 2).learners[0].replay)
    made = ring.decisions.made[..., 0]
    reward, cost = ring.decisions.reward[made], ring.costs["cost"][made]
    assert set(np.unique(cost)) == {0, 1 / 16, 1 / 4, 9 / 16, 1}  # agent 0's, shared by two
    assert (cost[:, 0] == cost[:, 1]).all()
    assert (reward >= cost**0.5 / 2).all()  # it is stored as the environment paid it
    np.testing.assert_allclose(ring.charged({"cost": 3}).decisions.reward[made], reward - 3 * cost)


def test_a_limit_that_never_binds_changes_nothing():
    def weights(settings):
        trainer, state = start("mappo", THROTTLE, tiny("mappo", **settings))
        return jax.tree.leaves(advance(trainer, state, 3).learners[0].policy)

    for free, limited in zip(weights({}), weights({"run.limits.cost": 100}), strict=True):
        np.testing.assert_allclose(free, limited, atol=1e-5)


def test_it_resumes_exactly():
    check_exact_resume("ddpg", THROTTLE, {"run.limits.cost": 0.5})


def test_a_run_that_ends_over_its_limit_says_so_and_its_best_comes_nearest(capsys):
    settings = tiny("mappo", **{"run.limits.cost": -1, "run.evaluations": 4})
    _, out, _ = cli(
        capsys, "train", "mappo", THROTTLE, "--steps", 600, *flags(settings), "--out", "a"
    )
    assert "The last policy breaks a limit: its cost is" in out
    assert "No policy of this run kept the limits." in out
    run = covey.open("a")
    assert run.summary["over_limits"] == ["cost"]
    costs, returns = run.metrics["eval/metrics/cost"], run.metrics["eval/return/agent"]
    assert run.summary["best_steps"] == run.metrics["steps"][costs.argmin()]
    assert costs.argmin() != returns.argmax()


def test_the_cost_of_an_episode_that_is_cut_short_counts():
    settings = {"run.limits.rain": 1, "run.eval_step_limit": 3, "run.workers": 0}
    env = f"pettingzoo:{TESTS}/practice.py:Rain"
    assert covey.open("random", env=env).evaluate(2, settings=settings)["metrics"] == {"rain": 6}


def test_excess_is_a_share_of_each_limit():
    row = {"eval/metrics/a": 3.0, "eval/metrics/b": 0.5, "eval/metrics/c": -9.0}
    assert excess(row, {"a": 2, "b": 0, "c": -5}) == 0.5 + 0.5
    assert excess(row, {"a": 3}) == 0


def test_tuning_puts_a_trial_that_breaks_a_limit_below_any_that_keeps_it():
    def rank(score, over):
        return Result("finished", {}, {1: score}, {1: over}).ranks[1]

    assert rank(5, 0) > rank(-1e9, 0) > rank(100, 0.1) > rank(200, 0.2)


def test_a_limit_on_what_no_step_reports_is_refused():
    with pytest.raises(covey.InputError, match="Did you mean 'cost'"):
        covey.train("mappo", THROTTLE, settings={"run.limits.cots": 1})
