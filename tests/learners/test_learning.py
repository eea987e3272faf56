"""Learning on tiny environments whose answers are known."""

import jax
import pytest
from support import probe, start

from covey.compiler import Purpose
from covey.play.evaluate import Evaluator

SEEDS = (0, 1, 2)
PPO = {"algo.hidden": [32, 32], "algo.learning_rate": 0.01, "algo.minibatches": 2}
REPLAY = {"algo.hidden": [32, 32], "algo.warmup": 200, "algo.replay_size": 5000, "algo.tau": 0.1}
DDPG = REPLAY | {"algo.batch_size": 64, "algo.update_interval": 10, "algo.actor_rate": 0.003}
Q = REPLAY | {"algo.batch_size": 32, "algo.update_interval": 20, "algo.learning_rate": 0.005}
BASE = {"mappo": PPO, "ippo": PPO, "maddpg": DDPG, "ddpg": DDPG, "qmix": Q, "vdn": Q, "iql": Q}


def train(algorithm, env, steps, settings):
    """For each seed, the trainer, its last state and its last figures. It compiles only once."""
    settings = BASE[algorithm] | {"run.num_envs": 32, "run.rollout_length": 12} | settings
    trainer, _ = start(algorithm, probe(env), settings, steps=steps)
    new_policies = jax.jit(trainer.plan.teams.new_policies)
    for seed in SEEDS:
        trainer.seed = trainer.seed.dtype.type(seed)
        state = trainer.with_episodes(trainer.new_state(new_policies(trainer.seed)), 0)
        done = iteration = 0
        while done < steps:
            state, outcome = trainer.iterate(state, iteration, done)
            done, iteration = done + outcome.steps, iteration + 1
        yield trainer, state, outcome.sums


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
        "ddpg": {"algo.critic_rate": 0.03},
        "iql": {
            "algo.network": "mlp",
            "algo.td_lambda": 0,
            "algo.learning_rate": 0.03,
            "algo.see_last_action": False,
        },
    }[algorithm]
    for _, state, sums in train(algorithm, "Counter", 30_000, settings):
        own = state.learners[0]
        if algorithm == "ippo":
            learnt = own.value_stats.restore(
                own.critic.network.torsos["agent"].torso.mlp(own.value_stats.mean * 0)
            )[0]
        else:
            learnt = sums["learn/agent/value"][0] / sums["learn/agent/value"][1]
        assert learnt == pytest.approx(value, rel=0.05)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("mappo", {"algo.network": "gru"}),
        ("ippo", {"algo.history": 3}),
        ("maddpg", {"algo.history": 3}),
        ("qmix", {}),
        ("iql", {"algo.window": 1, "algo.burn_in": 2, "algo.dueling": True, "algo.loss": "huber"}),
    ],
)
def test_memory_carries_a_cue_to_a_reward_on_the_terminal_step(algorithm, settings):
    assert returns(algorithm, "Recall", 12_000, settings) == [1, 1, 1]


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("mappo", {"algo.share_parameters": False, "algo.shared_critic": False}),
        ("ippo", {"algo.distribution": "gaussian", "algo.see_all": True}),
        ("maddpg", {"algo.share_parameters": False}),
        ("ddpg", {"algo.noise": "ou"}),
    ],
)
def test_a_mixed_action_space_is_learnt(algorithm, settings):
    assert min(returns(algorithm, "Mixed", 10_000, settings)) > 1.9


@pytest.mark.parametrize(("algorithm", "expected"), [("qmix", 8), ("vdn", 7)])
def test_the_two_step_game(algorithm, expected):
    settings = {"algo.epsilon_end": 1, "algo.td_lambda": 0, "algo.network": "mlp"}
    assert returns(algorithm, "TwoStep", 20_000, settings) == [expected] * 3


@pytest.mark.parametrize(
    ("network", "low", "high"), [("gcn", 0.95, 1), ("gat", 0.95, 1), ("mlp", 0.29, 0.38)]
)
def test_only_a_graph_network_learns_what_a_neighbour_sees(network, low, high):
    found = returns("ippo", "Neighbour", 10_000, {"algo.network": network, "algo.neighbours": 1})
    assert low <= min(found) <= max(found) <= high
