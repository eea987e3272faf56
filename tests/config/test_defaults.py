from itertools import combinations

import numpy as np
import pytest
from covey.hosts.density import dense_length
from support import TESTS, hosted, probe

from covey.config import presets
from covey.config.defaults import defaults, discount
from covey.config.plan import DENSE_REWARD, plan_run
from covey.config.request import gather
from covey.envs.battle.data import BATTLES
from covey.envs.particle.scenarios import SCENARIOS
from covey.envs.source import open_source
from covey.extend import MADDPG, Learner, Settings
from covey.learners.algorithms import ALGORITHMS, BUILT_IN_ALGORITHMS, Algorithm
from covey.settings.text import flatten
from covey.studies.study import conduct
from covey.studies.trial import seed_trial

WAVE = [np.float32([np.sin(time)]) for time in range(200)]


def planned(algorithm, env, settings=None, **more):
    return plan_run(algorithm, env, gather(None, {"run.workers": 0} | (settings or {}), **more))


@pytest.mark.parametrize(
    ("steps", "dense", "gamma"),
    [(0, False, 1), (3, False, 0.95), (125, False, 0.98), (10, True, 0.8), (40, True, 0.9)],
)
def test_the_horizon_follows_the_episode(steps, dense, gamma):
    assert discount(steps, dense) == gamma


@pytest.mark.parametrize(
    ("episodes", "length"),
    [
        ([WAVE[:25], WAVE[5:30]], 25),
        ([WAVE[:25], WAVE[:24]], 0),  # they end by what happens in them
        ([WAVE[:9]] * 2, 0),
        ([WAVE[:101]] * 2, 0),
        ([[*WAVE[:24], np.float32([10])]] * 2, 0),  # a prize at the end
        ([WAVE[:10] + WAVE[10:11] * 15] * 2, 0),
        ([[np.float32([-0.01])] * 25] * 2, 0),  # a cost for each step
        ([list(np.eye(25))] * 2, 0),  # many agents, each of them seldom paid
    ],
)
def test_a_reward_is_dense_only_if_it_keeps_changing_to_a_fixed_end(episodes, length):
    assert dense_length(episodes) == length


def test_a_users_environment_gets_a_short_horizon_only_with_a_dense_reward():
    dense = planned("qmix", hosted("Wandering"))
    assert (dense.config.algo["gamma"], dense.config.algo["network"]) == (0.8, "mlp")
    assert DENSE_REWARD in dense.notes
    for plan in (
        planned("qmix", hosted("Wandering"), {"env.prize": 9}),
        planned("qmix", hosted("Counter")),
    ):
        assert (plan.config.algo["gamma"], plan.config.algo["network"]) == (0.99, "gru")
        assert DENSE_REWARD not in plan.notes
    own = planned("qmix", hosted("Wandering"), {"algo.gamma": 0.97})
    assert own.config.algo == dense.config.algo | {"gamma": 0.97}
    assert DENSE_REWARD not in own.notes
    for asked in {"algo.network": "gru"}, {"algo.recurrent": True}:
        algo = planned("qmix", hosted("Wandering"), asked).config.algo
        assert (algo["network"], algo["window"], algo["see_last_action"]) == ("gru", 0, True)


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n == "simple_push" else pytest.mark.slow) for n in SCENARIOS],
)
def test_random_play_finds_what_the_presets_say_of_a_reward(name):
    known, unseen = (planned("ippo", name, {"run.presets": each}) for each in (True, False))
    assert known.config.algo["gamma"] == unseen.config.algo["gamma"]


def test_presets_are_few_and_their_order_means_nothing():
    assert len(presets._entries()) <= 15
    for algorithm in BUILT_IN_ALGORITHMS:
        for name in (*SCENARIOS, *BATTLES, "smac:3m"):
            for (rank, a), (other, b) in combinations(presets.matching(algorithm, name), 2):
                assert rank != other or not flatten(a).keys() & flatten(b).keys(), (algorithm, name)


def test_the_narrower_preset_wins():
    def steps(*names):
        return presets.preset(*names)["steps"]

    assert [steps("qmix", "MMM2"), steps("qmix", "3m")] == [3_000_000, 600_000]
    assert steps("pqn", "MMM2") == steps("pqn", "3m") == 1_500_000
    assert [steps("qmix", "3s5z"), steps("mappo", "3s5z")] == [600_000, 5_000_000]


def test_what_a_users_class_declares_counts_as_asked_for(monkeypatch):
    class Inferring(MADDPG):
        class Settings(MADDPG.Settings):
            infer_policies: bool = True

    class FromScratch(Learner):
        class Settings(Settings):
            hidden: int = 128
            gamma: float = 0.5

    for each in Inferring, FromScratch:
        monkeypatch.setitem(ALGORITHMS, each.__name__, Algorithm.of(each))
    battle = open_source("3m", {})
    assert defaults("maddpg", battle, {})["algo"]["shared_critic"]
    assert "shared_critic" not in defaults("Inferring", battle, {})["algo"]
    assert defaults("FromScratch", battle, {})["algo"] == {}


def test_a_study_warns_before_it_mixes_seeds_of_other_settings(tmp_path):
    old, new = (planned("ippo", "simple", {"algo.gamma": each}).config for each in (0.5, 0.6))
    (started := tmp_path / "a/seed-0").mkdir(parents=True)
    (started / "config.toml").write_bytes(old.to_toml())
    trials = [seed_trial(tmp_path, "a", new, seed) for seed in range(2)]
    with pytest.warns(UserWarning, match="another algo.gamma than"):
        conduct(tmp_path, trials, lambda *_: {}, "", quiet=True)


def test_defaults_give_way_to_what_a_user_sets():
    few = planned("mappo", "simple_spread", {"run.num_envs": 4, "algo.network": "gru"})
    assert few.config.algo["minibatches"] == 4
    inferring = planned("maddpg", "simple_spread", {"algo.infer_policies": True})
    assert not inferring.config.algo["shared_critic"]
    fixed = planned("masac", "simple_spread", {"algo.temperature_rate": 0})
    assert not fixed.config.algo["normalise_rewards"]
    graph = planned("vdn", "simple_spread", {"algo.network": "gat"}).config.algo
    assert (graph["hidden"], graph["layer_norm"]) == ([64, 64], False)


def test_many_agents_get_fewer_steps():
    few, many = (planned("mappo", probe("Counter"), {"env.agents": n}) for n in (3, 50))
    assert (few.config.steps, many.config.steps) == (4_000_000, 1_000_000)


def test_a_released_config_and_policy_keep_their_networks():
    old = next(
        p.parent for p in TESTS.glob("fixtures/format-1/*/config.toml") if "mappo" in p.read_text()
    )
    was = gather(old / "config.toml", None)
    again = plan_run(was["algorithm"], was["environment"], was).config.algo
    settings = {f"env.{key}": value for key, value in was["env"].items()}
    started = planned(was["algorithm"], was["environment"], settings, init=str(old)).config.algo
    for algo in again, started:
        assert (algo["hidden"], algo["layer_norm"]) == (was["algo"]["hidden"], False)
