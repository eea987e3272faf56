"""`run.infos`, in compiled and Python environments."""

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from support import TESTS, collect, logged, start, tiny, tiny_run

import covey
from covey.extend import Env, make_spec
from covey.hosts.infos import read_info

RACE = f"gymnasium:{TESTS / 'vector_envs.py'}:Race"
TOLL = f"jax:{__file__}:Toll"


class Toll(Env):
    """For three steps, the second agent pays twice the step's number. The first pays it once."""

    spec = make_spec(*[dict.fromkeys(["car_0", "car_1"], spaces.Discrete(2))] * 2, max_steps=3)

    def reset(self, key):
        return jnp.int32(0), self.time_step({"car": jnp.ones((2, 2))})

    def step(self, time, actions, key):
        infos = {"toll": (time + 1) * jnp.array([1, 2]), "unasked": 7}
        return time + 1, self.time_step({"car": jnp.ones((2, 2))}, truncated=time == 2, infos=infos)


def test_a_compiled_environments_infos_reach_rollouts_records_and_metrics():
    settings = {"run.infos": ["toll"]}
    rollout = collect(*start("ippo", TOLL, tiny("ippo", **settings))).rollout(0)
    assert list(rollout.infos) == ["toll"]
    assert rollout.infos["toll"][:5, 0].tolist() == [[1, 2], [2, 4], [3, 6], [0, 0], [1, 2]]
    run = tiny_run("vdn", TOLL, settings, steps=200)
    assert float(logged(run.path)[-1]["train/metrics/toll"]) == 9
    assert run.evaluate(2)["metrics"] == {"toll": 9}
    assert run.record(1)["infos/toll/car_1"].tolist() == [2, 4, 6]
    assert covey.open(lambda seen, _: dict.fromkeys(seen, 0), TOLL).evaluate(2, settings=settings)[
        "metrics"
    ] == {"toll": 9}
    with pytest.raises(covey.InputError, match="Did you mean 'toll'"):
        tiny_run("ippo", TOLL, {"run.infos": ["tol"]})


def test_a_python_environments_infos_are_summed_and_a_missing_one_is_told_of():
    with pytest.warns(UserWarning, match="'efort', which no step's infos had"):
        figures = covey.open(lambda seen, _: {"agent_0": 1, "agent_1": 2}, RACE).evaluate(
            3, settings={"run.infos": ["effort", "efort"], "env.seeded": False}
        )
    assert figures["metrics"] == {"effort": 3 * (1 + 4) / 2, "efort": 0, "lead": 6}


@pytest.mark.parametrize(
    ("infos", "shared", "expected"),
    [
        ({"a": {"x": 1}, "b": {}}, {}, {"a": 1}),
        ({}, {"x": True}, {"a": 1, "b": 1}),
        ({}, {"x": [1, 2]}, {"a": 1, "b": 2}),
        ({"a": {"x": np.array([5.0])}}, {"x": {"a": 1, "b": 2}}, {"a": 5, "b": 2}),
    ],
)
def test_an_info_may_be_an_agents_own_or_given_for_all(infos, shared, expected):
    assert read_info("x", ["a", "b"], infos, shared) == expected


def test_an_info_that_is_no_number_is_named():
    with pytest.raises(covey.InputError, match="for a that is no number: high"):
        read_info("x", ["a"], {"a": {"x": "high"}}, {})
