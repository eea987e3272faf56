"""Entities with positions, and the defaults of a crowd."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from gymnasium import spaces
from support import floats, lively, team_of

import covey
from covey.config.file import RunSettings
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.config.sizing import fit_run
from covey.envs.source import open_source
from covey.errors import InputError
from covey.learners.refit import refitted
from covey.learners.sets import Sets
from covey.play.policy import Policy
from covey.spaces.entities import fewest_declared, with_entities
from covey.spaces.layout import make_spec
from covey.types import Entities

FOODS = Entities("foods", 0, 4, 3, position_size=2, origin=12, blank=(-1, -1, 0))
MATES = Entities("mates", 14, 2, 2, position_size=2)


def read(observation, nearest, declared=(FOODS, MATES)):
    spec = team_of(["a"], len(observation)).spec
    sets = Sets(spec, spec.groups[0], declared, nearest)
    return jax.jit(lambda x: [sets.rows(x, each)[0] for each in sets.sets])(floats(*observation))


def test_rows_worked_by_hand_are_nearest_first_relative_and_with_distances():
    # The agent is at (1, 1). One food has gone, and one team-mate is out of sight.
    seen = [7, 9, 1, -1, -1, 0, 1, 1, 2, 4, 5, 3, 1, 1, 0, 0, 3, 0]
    foods, mates = read(seen, 2)
    np.testing.assert_allclose(foods, [[0, 0, 2, 0, 3], [3, 4, 3, 5, 4]], rtol=1e-6)
    np.testing.assert_allclose(mates, [[3, 0, 3, 3], [0, 0, 0, 0]], rtol=1e-6)
    foods, _ = read([*seen[:14], 0, 0, 0, 0], 9)
    np.testing.assert_allclose(foods[2:], [[6, 8, 1, 10, 0], [0] * 5], rtol=1e-6)


def test_an_entity_on_the_agents_own_cell_is_present():
    spec, food = team_of(["a"], 6).spec, Entities("food", 2, 2, 2, None, None, 2, 0, (-1, -1))
    sets = Sets(spec, spec.groups[0], (food,), 2)
    rows, present = sets.rows(floats(3, 4, -1, -1, 3, 4), sets.sets[0])
    assert (rows.any(), present.ravel().tolist()) == (False, [True, False])


def test_entities_that_actions_are_aimed_at_all_keep_their_places():
    (rows,) = read([3, 4, 0, 1], 1, [Entities("foes", 0, 2, 2, first_action=0, position_size=2)])
    np.testing.assert_allclose(rows, [[3, 4, 5], [0, 1, 1]], rtol=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"position_size": 4}, "to hold a position"),
        ({"blank": (-1,)}, "fill a blank"),
        ({"origin": 17}, "an origin"),
        ({"position_size": 3}, "the same size"),
        ({"name": "mates", "count": 2}, "their first part"),
    ],
)
def test_positions_that_cannot_be_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        with_entities(team_of(["a"], 18).spec, {"a": [replace(FOODS, **changes), MATES]})


def test_nearest_is_refused_without_positions():
    with pytest.raises(InputError, match="needs entities with positions"):
        lively("ippo", "simple_reference", {"algo.nearest": 3})


@pytest.mark.parametrize("network", ["entity", "mlp"])
def test_a_team_that_reads_only_the_nearest_acts_alike_in_a_capped_and_larger_world(network):
    settings = {"env.N": 5, "algo.network": network, "algo.nearest": 3}
    _, policy = lively("ippo", "simple_spread", settings | {"env.continuous_actions": True})
    actions = []
    for cap in 0, 3:
        world = {"num_agent_neighbors": cap, "num_landmark_neighbors": cap}
        world |= {"N": 9, "continuous_actions": True}
        env = covey.make("simple_spread", **world)
        fitted = Policy(refitted(policy, open_source("simple_spread", world).spec, {}))
        actions.append(list(fitted.act(env.reset(seed=0)[0]).values()))
    np.testing.assert_allclose(*actions, atol=1e-5)
    assert np.std(actions[0], 0).min() > 1e-3


@pytest.mark.parametrize(
    ("algorithm", "env", "settings", "network", "nearest"),
    [
        ("maddpg", "simple_spread", {}, "mlp", 0),
        ("maddpg", "simple_spread", {"env.N": 4}, "entity", 6),
        ("qmix", "simple_spread", {"env.N": 4, "run.presets": False}, "gru", 6),
        ("mappo", "8m", {}, "mlp", 0),
        ("mappo", "8m", {"run.presets": False}, "entity", 0),
    ],
)
def test_many_entities_bring_a_network_that_reads_them(algorithm, env, settings, network, nearest):
    algo = plan_run(algorithm, env, gather(None, settings)).config.algo
    assert (algo["network"], algo["nearest"]) == (network, nearest)


def test_a_crowd_gets_fewer_steps_and_copies():
    config = plan_run("mappo", "simple_spread", gather(None, {"env.N": 15})).config
    assert (config.steps, config.run["num_envs"]) == (500_000, 64)


def test_a_huge_crowd_plays_few_episodes_side_by_side():
    source, run = open_source("simple_spread", {"N": 500}), RunSettings()
    assert fit_run(source, source.spec, 10**6, run, 1, False)["run"]["eval_episodes"] <= 16


def test_a_board_is_not_taken_for_a_crowd():
    spec = make_spec({"a": spaces.Box(0, 1, (9, 3))}, {"a": spaces.Discrete(2)})
    assert spec.entities
    assert fewest_declared(spec) == 0


def test_it_is_no_crowd_if_one_role_declares_nothing():
    spec = with_entities(team_of(["a", "b"], 18).spec, {"a": [FOODS, MATES]})
    assert (fewest_declared(spec), fewest_declared(replace(spec, groups=spec.groups[:1]))) == (0, 6)
