"""Other interfaces and habits are read as their authors meant."""

import gymnasium
import numpy as np
import pytest
from foreign_envs import Pair, Relay
from gymnasium import spaces
from support import TESTS, cli, foreign

import covey
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.hosts.copies import Copies
from covey.hosts.recipe import Recipe

FILE = TESTS / "foreign_envs.py"
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def episode(name, settings=None, action=1):
    """The spec, and every time step of one episode in which everyone takes `action`."""
    plan = plan_run("mappo", name, gather(None, {"run.workers": 0} | (settings or {})))
    copies = Copies(plan.source.recipe, plan.teams.spec, 1)
    actions, steps = copies.codec.blank_actions(1), [copies.reset([0]).step]
    for each in actions.values():
        each.discrete[:] = action
    while not steps[-1].last:
        steps.append(copies.step(actions, restart=False).step)
    return plan.teams.spec, steps


def column(steps, field):
    return [getattr(step, field)[0].tolist() for step in steps]


@pytest.mark.parametrize(
    "name",
    [
        f"gymnasium:{FILE}:Pair",
        f"gymnasium:{FILE}:covey-tests/Pair-v0",
        "gymnasium:foreign_envs:covey-tests/Pair-v0",
        foreign("Pair"),
    ],
)
def test_tuple_spaces_are_agents(name):
    spec, steps = episode(name, action=[[1], [2]])
    assert spec.agents == ("agent_0", "agent_1")
    assert column(steps, "reward") == [[0, 0], [1, 2], [1, 2]]
    assert steps[0].masks["agent"].tolist() == [[[1, 1, 0], [0, 1, 1]]]
    assert steps[-1].features["agent"].ravel().tolist() == [2, 7]  # truncated, so it is kept
    assert steps[-1].present.all()


def test_one_reward_is_everyones_and_a_list_of_flags_is_each_agents():
    _, steps = episode(f"gymnasium:{FILE}:Pair", {"env.rewards": "one", "env.each": True})
    assert column(steps, "reward")[1] == [2, 2]
    assert column(steps, "acting") == [[1, 1], [0, 1], [0, 0]]
    with pytest.raises(covey.InputError, match="neither one value nor one for each of its 2"):
        episode(f"gymnasium:{FILE}:Pair", {"env.rewards": "three"})


@pytest.mark.parametrize(
    "info",
    [
        {"action_mask": {1: [0, 1, 1], 0: [1, 1, 0]}},
        {"agent_0": {"action_mask": [1, 1, 0]}, "agent_1": {"action_mask": [0, 1, 1]}},
    ],
)
def test_masks_may_be_by_an_agents_name_or_number(info):
    by_key = type("ByKey", (Pair,), {"observe": lambda self: (Pair.observe(self)[0], info)})
    assert episode(by_key)[1][0].masks["agent"].tolist() == [[[1, 1, 0], [0, 1, 1]]]


def test_named_agents_may_share_a_tuple_observation():
    class Tuples(Relay):
        possible_agents = ["left", "right"]

        def __init__(self):
            self.observation_space = spaces.Tuple([spaces.Discrete(2)] * 2)
            self.action_space = spaces.Discrete(2)

    assert Recipe(Tuples).make().possible_agents == ["left", "right"]


def test_a_single_agent_environment_is_a_team_of_one():
    spec, steps = episode("gymnasium:CartPole-v1")
    assert (spec.agents, spec.max_steps) == (("agent_0",), 500)
    assert np.sum(column(steps, "reward")) == len(steps) - 1
    assert not steps[-1].present.any()  # the pole fell, so there is nothing to bootstrap from


def test_rllibs_shape_with_its_config_and_its_turns(capsys):
    assert "No problems found" in cli(capsys, "check", foreign("Relay"))[1]
    spec, steps = episode(foreign("Relay"), {"env.legs": 4})
    assert spec.agents == ("left", "right")
    assert column(steps, "acting") == [[1, 0], [0, 1], [1, 0], [0, 1], [0, 0]]
    assert column(steps, "waiting")[1:4] == [[1, 0], [0, 1], [1, 0]]
    assert column(steps, "reward")[-1] == [1, 2]


def test_the_all_key_ends_an_episode():
    _, steps = episode(foreign("Ported"))
    assert len(steps) == 5
    assert steps[-1].present.all()


def test_an_agent_that_is_back_in_the_step_that_it_ended_goes_on_acting():
    spec, steps = episode(foreign("Phoenix"))
    assert spec.respawns
    assert np.sum(column(steps, "reward"), 0).tolist() == [4, 4]


def test_borrowed_words_do_no_harm():
    graph = {"algo.network": "gcn"}
    spec, _ = episode(foreign("Borrower"), graph)
    assert (spec.state_size, spec.position_size) == (0, 0)
    assert column(episode(foreign("Placed"), graph)[1], "position")[0] == [[0, 7], [1, 7]]
    assert episode("pettingzoo:pettingzoo.classic.rps_v2")[0].agents == ("player_0", "player_1")


def test_a_converted_environment_shows_what_pettingzoos_own_loop_shows():
    from mpe2 import simple_v3

    ours, theirs = covey.make("pettingzoo:mpe2.simple_v3"), simple_v3.parallel_env()
    np.testing.assert_equal(ours.reset(seed=1), theirs.reset(seed=1))
    np.testing.assert_equal(ours.step({"agent_0": 2}), theirs.step({"agent_0": 2}))


@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "NormalizeReward"])
def test_a_wrapper_that_learns_statistics_is_refused_by_name(wrapper):
    def make(learning=True):
        env = getattr(gymnasium.wrappers, wrapper)(gymnasium.make("CartPole-v1"))
        env.update_running_mean = learning
        return gymnasium.wrappers.RecordEpisodeStatistics(env)

    with pytest.raises(covey.InputError, match=f"wrapped in {wrapper}"):
        covey.train("ippo", make)
    assert covey.open("random", lambda: make(False)).evaluate(1)["episodes"] == 1
