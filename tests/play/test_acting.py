"""`policy.act`, `probabilities` and `values`, on policies whose every weight matters."""

import copy
import pickle

import numpy as np
import pytest
from support import hosted, lively, probe

import covey
from covey.learners.actor import Actor
from covey.learners.policy import TeamPolicy
from covey.play.policy import Policy

SEEN = {"agent_1": [1, 2], "agent_2": [0, 1]}
MASKS = {"agent_1": {"action_mask": [1, 0, 1]}, "agent_2": {"action_mask": [1, 1, 1]}}


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [("ippo", {"algo.network": "gru"}), ("ddpg", {"algo.ensemble": 2}), ("iql", {})],
)
def test_probabilities_are_those_of_sampling_and_change_nothing(algorithm, settings):
    _, stored = lively(algorithm, probe("Uneven"), settings, exploration=0.5, warming_up=False)
    policy, expected, drawn = Policy(stored), np.zeros(3), np.zeros(3)
    for seed in range(600):
        policy.reset(seed)
        expected += (chances := policy.probabilities(SEEN, MASKS)["agent_1"])
        drawn[policy.act(SEEN, MASKS, sample=True)["agent_1"]] += 1
    assert (chances[1], chances.sum()) == (0, pytest.approx(1))
    np.testing.assert_allclose(drawn / 600, expected / 600, atol=0.06)

    twin = pickle.loads(pickle.dumps(copy.deepcopy(policy)))
    for _ in range(10):
        policy.probabilities(SEEN, MASKS)
        assert policy.act(SEEN, MASKS, sample=True) == twin.act(SEEN, MASKS, sample=True)


@pytest.mark.parametrize("settings", [{"algo.network": "gru"}, {"algo.ensemble": 2}])
def test_the_highest_value_is_the_greedy_action_and_an_illegal_one_has_none(settings):
    policy = Policy(lively("iql", probe("Uneven"), settings)[1])
    policy.reset(0)
    for seen in np.random.default_rng(0).normal(size=(30, 2, 2)):
        seen = dict(zip(SEEN, seen, strict=True))
        values = policy.values(seen, MASKS)
        assert np.isfinite(values["agent_1"]).tolist() == [True, False, True]
        assert {agent: x.argmax() for agent, x in values.items()} == policy.act(seen, MASKS)


def test_a_value_is_the_sum_of_its_heads_and_only_q_learners_have_any():
    policy = Policy(lively("vdn", "simple_reference", {})[1])
    observations, _ = covey.make("simple_reference").reset(seed=0)
    values = policy.values(observations)["agent_0"]
    assert values.argmax() == policy.act(observations)["agent_0"]
    table = values.reshape(10, 5)  # of words by moves
    np.testing.assert_allclose(table, table[:1] + table[:, :1] - table[0, 0], atol=1e-5)
    with pytest.raises(covey.InputError, match="Only a Q-learner"):
        Policy(lively("mappo", "simple_reference", {})[1]).values(observations)


def test_probabilities_cover_the_environments_own_actions():
    policy = Policy(lively("mappo", "simple_reference", {})[1])
    observations, _ = covey.make("simple_reference").reset(seed=0)
    chances = policy.probabilities(observations)["agent_0"]  # of 5 moves, each with 10 words
    assert (chances.shape, chances.sum()) == ((50,), pytest.approx(1))
    assert chances.argmax() == policy.act(observations)["agent_0"]
    with pytest.raises(covey.InputError, match="all continuous"):
        Policy(lively("ddpg", "simple", {"env.continuous_actions": True})[1]).probabilities({})


def test_a_policy_that_does_not_tell_its_probabilities_says_so(monkeypatch):
    monkeypatch.setattr(Actor, "assess", TeamPolicy.assess)  # as a user's own policy has it
    policy = Policy(lively("ippo", probe("Uneven"), {"algo.hidden": [5]})[1])
    with pytest.raises(covey.InputError, match="policy of agent_1 doesn't tell"):
        policy.probabilities(SEEN, MASKS)


def test_missing_masks_are_warned_of_and_a_nan_is_refused(recwarn):
    policy = Policy(lively("ippo", hosted("Dozen"), {"env.masks_in_infos": True})[1])
    observations, infos = covey.make(hosted("Dozen"), masks_in_infos=True).reset(seed=0)
    policy.act(observations, infos)
    assert not [each for each in recwarn if "masks" in str(each.message)]
    with pytest.warns(UserWarning, match="trained with action masks and was given none"):
        policy.act(observations)
    observations["agent_3"]["extra"] = ([0, 0], [np.nan])
    with pytest.raises(covey.InputError, match="observation of agent_3 holds NaN"):
        policy.act(observations, infos)


@pytest.mark.parametrize("neighbours", [1, 2])
def test_graph_agents_do_not_hear_a_battles_dead(neighbours):
    settings = {"algo.network": "gat", "algo.neighbours": neighbours}
    policy, env = Policy(lively("mappo", "3m", settings)[1]), covey.make("3m")
    observations, infos = env.reset(seed=0)

    def hears(info):
        found = [
            policy.probabilities(observations | {"agent_1": seen}, infos | {"agent_1": info})
            for seen in (observations["agent_1"], 1 - observations["agent_1"])
        ]
        return (found[0]["agent_0"] != found[1]["agent_0"]).any()

    beside = infos["agent_1"] | {"position": infos["agent_0"]["position"] + 0.01}
    assert hears(beside)
    assert not hears(beside | {"action_mask": np.eye(9)[0]})  # only the dead may do nothing
