"""Learning on tiny environments whose answers are known."""

import pytest
from support import probe, slow, train_seeds

from covey.learners.off_policy import rising_gamma
from covey.play.evaluate import Evaluator
from covey.system.keys import Purpose


def train(algorithm, env, steps, settings):
    return train_seeds(algorithm, probe(env), steps, settings)


def returns(algorithm, env, steps, settings=None):
    found, evaluator = [], None
    for trainer, state, _ in train(algorithm, env, steps, settings or {}):
        plan = trainer.plan
        evaluator = evaluator or Evaluator(plan.source, plan.teams.spec, plan.run, 500)
        found.append(
            evaluator.play(trainer.policies(state), 99, Purpose.EVALUATE, False).returns.mean()
        )
    return found


# With a limit of 3 that the agent can't see, a third of its steps are terminal: V = 1 + 0.6 V.
@pytest.mark.parametrize(("terminates", "value"), [(False, 10), (True, 2.5)])
@pytest.mark.parametrize("algorithm", ["ippo", "ddpg", "iql"])
def test_values_bootstrap_on_truncation_and_not_on_termination(algorithm, terminates, value):
    settings = {"algo.gamma": 0.9, "env.terminates": terminates, "algo.hidden": [8]} | {
        "ippo": {"algo.gae_lambda": 0, "algo.learning_rate": 0.1},
        "ddpg": {"algo.critic_rate": 0.03, "algo.n_step": 1},
        "iql": {
            "algo.network": "mlp",
            "algo.td_lambda": 0,
            "algo.learning_rate": 0.03,
            "algo.see_last_action": False,
        },
    }[algorithm]
    for _, state, figures in train(algorithm, "Counter", 30_000, settings):
        own = state.learners[0]
        if algorithm == "ippo":
            learnt = own.value_stats.restore(
                own.critic.network.torsos["agent"].torso.mlp(own.value_stats.mean * 0)
            )[0]
        else:
            learnt = figures["learn/agent/value"]
        assert learnt == pytest.approx(value, rel=0.05)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("mappo", {"algo.network": "gru"}),
        slow("ippo", {"algo.history": 3}),
        slow("maddpg", {"algo.history": 3}),
        slow("qmix", {}),
        slow("pqn", {}),
        slow("happo", {"algo.network": "gru"}),
        slow(
            "iql", {"algo.window": 1, "algo.burn_in": 2, "algo.dueling": True, "algo.loss": "huber"}
        ),
    ],
)
def test_memory_carries_a_cue_to_a_reward_on_the_terminal_step(algorithm, settings):
    assert returns(algorithm, "Recall", 12_000, settings) == [1, 1, 1]


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("mappo", {"algo.share_parameters": False, "algo.shared_critic": False}),
        slow(
            "ippo",
            {"algo.distribution": "gaussian", "algo.see_all": True, "algo.learning_rate": 3e-3},
        ),
        slow("maddpg", {"algo.share_parameters": False}),
        slow("ddpg", {"algo.noise": "ou"}),
        slow("masac", {}),
        slow("happo", {}),
    ],
)
def test_a_mixed_action_space_is_learnt(algorithm, settings):
    assert min(returns(algorithm, "Mixed", 10_000, settings)) > 1.9


@pytest.mark.parametrize(("algorithm", "expected"), [("qmix", 8), slow("vdn", 7)])
def test_the_two_step_game(algorithm, expected):
    settings = {"algo.epsilon_end": 1, "algo.td_lambda": 0, "algo.network": "mlp"}
    settings |= {"algo.window": 3, "algo.burn_in": 0}
    assert returns(algorithm, "TwoStep", 20_000, settings) == [expected] * 3


@pytest.mark.parametrize(
    ("network", "low", "high"),
    [slow("gcn", 0.95, 1), ("gat", 0.95, 1), slow("mlp", 0.29, 0.38)],
)
def test_only_a_graph_network_learns_what_a_neighbour_sees(network, low, high):
    settings = {"algo.network": network, "algo.neighbours": 1, "algo.learning_rate": 0.003}
    found = returns("ippo", "Neighbour", 10_000, settings)
    assert low <= min(found) <= max(found) <= high


@pytest.mark.parametrize("algorithm", ["mappo", slow("qmix"), slow("maddpg")])
def test_the_default_horizon_sees_a_noisy_payoff_at_the_episodes_end(algorithm):
    assert returns(algorithm, "Loan", 30_000, {"run.rollout_length": 26}) == pytest.approx(
        [1] * 3, abs=0.05
    )


@pytest.mark.parametrize("algorithm", ["ddpg", slow("isac")])
def test_a_shared_critic_knows_which_agent_it_judges(algorithm):
    assert returns(algorithm, "Numbered", 4000) == [1, 1, 1]


def test_advantage_learning_widens_the_gap_and_keeps_the_best_value():
    settings = {"algo.action_gap": 0.75, "algo.epsilon_end": 1, "algo.update_interval": 1}
    settings |= {"algo.network": "mlp", "algo.hidden": [8], "algo.window": 1, "algo.batch_size": 8}
    for _, _, figures in train("iql", "Numbered", 6000, settings):
        # Half the actions pay 1. The others pay 0, and their gap of 1 grows to 4.
        assert figures["learn/agent/value"] == pytest.approx((1 - 3) / 2, abs=0.25)


def test_the_discounts_horizon_rises_by_equal_factors():
    horizons = [1 / (1 - rising_gamma(0.8, 0.9875, x)) for x in (0, 0.4, 0.575, 0.75, 1)]
    assert horizons == pytest.approx([5, 5, 20, 80, 80], rel=1e-3)
