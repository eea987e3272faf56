"""PQN, QPLEX, SAC and HAPPO, on small games whose answers can be worked out by hand."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    CLOCK,
    CONTEXT,
    collect,
    floats,
    iterate,
    probe,
    slow,
    start,
    tiny,
    train,
    train_seeds,
)

from covey.learners.ddpg.learner import StepInputs
from covey.learners.ddpg.sac import Sample, Temperature
from covey.learners.ppo.happo import Agent, Sequential
from covey.nn.critics import CriticInput
from covey.nn.distributions import tanh_log_slope
from covey.nn.layers import MLP
from covey.nn.mixers import DuplexMixer

KEY = jax.random.key(0)
BLANK = dict.fromkeys(["agent_0", "agent_1"], np.ones(1, np.float32))
CLIMBING = [[8, -12, -12], [-12, 0, 0], [-12, 0, 0]]
CLASH = [[0, 2], [2, -1]]


def payoff(policy, payoffs):
    a, b = policy.act(BLANK).values()
    return payoffs[a][b]


@pytest.mark.parametrize(("algorithm", "expected"), [("qplex", 8), slow("vdn", 0)])
def test_only_qplex_finds_a_prize_between_penalties(algorithm, expected):
    settings = {"env.payoffs": CLIMBING, "algo.epsilon_end": 1, "algo.network": "mlp"}
    settings |= {"algo.update_interval": 10, "algo.normalise_observations": False}
    settings |= {"algo.learning_rate": 0.01, "algo.window": 2, "algo.burn_in": 0}
    for policy, figures in train(algorithm, probe("Matrix"), 30_000, settings):
        assert payoff(policy, CLIMBING) == expected
        assert (figures["learn/agent/loss"] < 0.5) == (algorithm == "qplex")  # it fits every cell


def test_the_duplex_mixer_by_hand():
    def saying(*outputs):
        return lambda _: floats(*outputs)

    mixer = eqx.tree_at(
        lambda m: (m.transform, m.keys, m.by_agent, m.by_action),
        DuplexMixer(2, 1, 4, 4, 2, KEY),
        # The transform gives weights of 2 and 3.
        (saying(1, -4, 10, 20), saying(-4, 2), saying(0, 0, 0, 100), saying(0, 100, 100, 100)),
    )

    def total(values):
        return mixer(values, jnp.zeros(1), floats(2, 7), jnp.zeros(4))

    # The importances are 0.1 + 0.9 * (2/4 + 4/2) and 0.1 + 0.9 * (2/2 + 4).
    assert total(floats(1, 5)) == pytest.approx(12 + 35 + 1.35 * 2 * -1 + 3.6 * 3 * -2)
    assert jax.grad(total)(floats(1, 5)).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("decay", "targets"), [(0.5, 0.45 ** np.arange(5)), slow(0, [1, 0, 0, 0, 0])]
)
def test_pqns_targets_reach_back_through_a_chain(decay, targets):
    settings = {"algo.gamma": 0.9, "algo.td_lambda": decay, "algo.network": "mlp"}
    settings["algo.normalise_rewards"] = False
    settings = tiny("pqn", **settings, **{"algo.minibatches": 1, "run.rollout_length": 5})
    trainer, state = start("pqn", probe("Chain"), settings)
    own, rollout = state.learners[0], collect(trainer, state).rollout(0)
    silent = replace(own.policy, network=jax.tree.map(jnp.zeros_like, own.policy.network))
    after, figures = jax.jit(trainer.learners[0].update)(
        own._replace(policy=silent), rollout, [], CLOCK, KEY
    )
    assert figures["loss"] == pytest.approx(np.square(targets).mean())
    assert (after.training.target, after.updates) == (None, 1)


def test_pqn_starts_each_sequence_from_the_memory_that_it_had():
    # The cue and its reward are never in one rollout, so only the stored memory links them.
    settings = tiny("pqn", **{"algo.minibatches": 1, "run.rollout_length": 1})
    trainer, state = start("pqn", probe("Recall"), settings)
    state, _ = trainer.advance(state, 1)
    rollout, update = collect(trainer, state).rollout(0), jax.jit(trainer.learners[0].update)
    forgotten = rollout._replace(carry=jax.tree.map(jnp.zeros_like, rollout.carry))
    kept, lost = (
        update(state.learners[0], x, [], CLOCK, KEY)[1]["value"] for x in (rollout, forgotten)
    )
    assert kept != lost


def test_pqn_learns_from_a_reward_that_comes_rollouts_after_its_team_has_ended():
    settings = {"algo.network": "mlp", "algo.normalise_rewards": False, "algo.gamma": 1}
    settings |= {"algo.minibatches": 1, "algo.learning_rate": 1e-9, "run.rollout_length": 1}
    teams = {"rival": "random"}
    trainer, state = start("pqn", probe("Legacy"), tiny("pqn", **settings), teams=teams)
    own = state.learners[0]
    silent = replace(own.policy, network=jax.tree.map(jnp.zeros_like, own.policy.network))
    state, losses = state._replace(learners=(own._replace(policy=silent), *state.learners[1:])), []
    for _ in range(4):
        state, sums = iterate(trainer, state)
        losses.append(sums["learn/agent/loss"][0])
    assert losses == pytest.approx([0, 0, 0, 3**2], abs=1e-3)


def test_layer_normalisation_by_hand():
    mlp = eqx.tree_at(
        lambda m: (m.layers[0].weight, m.layers[0].bias, m.layers[1].weight),
        MLP((2, 4, 4), KEY, layer_norm=True),
        (jnp.zeros((2, 4)), floats(10, 10, 10, 18), jnp.eye(4)),
    )
    np.testing.assert_allclose(mlp(jnp.ones((3, 2))), [[0, 0, 0, 6 / 12**0.5]] * 3, atol=1e-5)


@pytest.mark.parametrize(("algorithm", "error"), [("masac", 0), ("isac", 0.731 * 0.269)])
def test_soft_actors_settle_on_the_softmax_of_their_values(algorithm, error):
    settings = {"env.payoffs": [[0, 1], [1, 2]], "algo.temperature": 1, "algo.temperature_rate": 0}
    settings |= {"algo.twin_critics": False, "algo.final_rate_fraction": 0.01}
    settings["algo.normalise_rewards"] = False
    for policy, figures in train(algorithm, probe("Matrix"), 12_000, settings):
        for chances in policy.probabilities(BLANK).values():
            assert chances[1] == pytest.approx(0.731, abs=0.015)
        assert figures["learn/agent/critic_loss"] == pytest.approx(error, abs=0.03)


@pytest.mark.slow
def test_a_continuous_soft_actors_variance_is_half_its_temperature():
    settings = {"algo.temperature": 0.04, "algo.temperature_rate": 0, "algo.update_interval": 5}
    settings |= {"algo.normalise_rewards": False}
    for policy, _ in train("masac", probe("Bowl"), 12_000, settings):
        policy.reset(seed=0)
        draws = [[*policy.act(BLANK, sample=True).values()] for _ in range(500)]
        assert np.square(draws).mean() == pytest.approx(0.02, rel=0.25)


def test_the_temperature_finds_the_entropy_that_the_legal_actions_allow():
    settings = {"env.scored": True, "algo.temperature_rate": 0.01, "algo.discrete_entropy": 0.8}
    settings |= {"algo.gamma": 0.5, "algo.normalise_rewards": False}
    for _, _, figures in train_seeds("isac", probe("Uneven"), 12_000, settings):
        # Two of the three actions are legal, and 0.8 of log 3 is out of reach.
        assert figures["learn/agent/entropy"] == pytest.approx(0.8 * np.log(2), abs=0.05)
        assert 0.5 < figures["learn/agent/temperature"] < 1.5


def test_the_soft_value_sums_over_each_head_and_takes_the_lower_critic():
    class Linear:
        def __init__(self, offset):
            self.offset = offset

        def q_with_own_action(self, inputs, actions):
            return actions["agent"] @ floats(1, 2, 10, 20, 30, 100, 0) + self.offset

    learner = start("isac", probe("Mixed"), tiny("isac"))[0].learners[0]
    parts = floats(1, 0, 0, 0, 1, 0.5, 0), floats(0.25, 0.75, 0.5, 0.5, 0), jnp.float32(3)
    sample = Sample(*(jnp.broadcast_to(x, (1, 1, 2, *x.shape)) for x in parts))
    temperature = Temperature(jnp.log(floats(1, 2)), None)
    row = StepInputs(None, CriticInput(*[None] * 5), {})
    value = learner.soft_value((Linear(7), Linear(-1)), temperature, {"agent": sample}, row)
    np.testing.assert_allclose(value[0, 0], 1.75 + 15 + 50 - 1 + floats(3, 6), rtol=1e-6)


def test_tanhs_jacobian_is_exact_and_stays_finite():
    x = np.float32([-2, 0, 0.5])
    np.testing.assert_allclose(tanh_log_slope(x), np.log(1 - np.tanh(x) ** 2), atol=1e-6)
    assert tanh_log_slope(jnp.float32(100)) == pytest.approx(2 * np.log(2) - 200)


def leaning(network, chance):
    """Each agent plays action 0 with this chance."""
    blank = jax.tree.map(jnp.zeros_like, network)
    logits = jnp.log(floats(chance, 1 - chance))
    return jax.tree.map(lambda x: x + logits if x.shape == (2, 2) else x, blank)


@pytest.fixture(scope="module")
def clash():
    """Both agents start out playing 0 with a chance of 0.7."""
    settings = {"env.payoffs": CLASH, "run.num_envs": 2000, "run.rollout_length": 2}
    settings |= {
        "algo.learning_rate": 0.1,
        "algo.epochs": 30,
        "algo.clip": 1,
        "algo.entropy_bonus": 0,
    }
    trainer, state = start("happo", probe("Matrix"), tiny("happo", **settings))
    own = state.learners[0]
    own = own._replace(policy=replace(own.policy, network=leaning(own.policy.network, 0.7)))
    state = state._replace(learners=(own,))
    return trainer.learners[0], own, collect(trainer, state).rollout(0)


def test_each_turn_weighs_the_next_agents_advantages_by_its_new_ratios(clash):
    learner, own, rollout = clash
    group, target = learner.team.groups[0], leaning(own.policy.network, 0.07)

    @jax.jit
    def after_turn_of(row):
        agent, (_, batches) = Agent(group, row, row), learner.prepare(own, rollout, CONTEXT)
        turns = Sequential(
            own.policy.network,
            own.optimiser[0],
            [jnp.full_like(each.samples.advantage, 5) for each in batches],
        )

        def jump(loss, weights, optimiser, batches):
            return agent.weights(target), optimiser, {}

        return learner.update_agent(agent, turns, batches, jump, CONTEXT)[0], batches[0].samples

    for row in (0, 1):
        turns, samples = after_turn_of(row)
        action = samples.rows.draws["agent"].action.discrete[..., row, 0]
        ratio = np.where(samples.valid[..., row], np.where(action, 0.93 / 0.3, 0.07 / 0.7), 1)
        np.testing.assert_allclose(turns.advantages[0][..., 1 - row], 5 * ratio, rtol=1e-4)
        biases = turns.network.torsos["agent"].torso.mlp.layers[-1].bias
        np.testing.assert_allclose(np.exp(biases[[row, 1 - row], 0]), [0.07, 0.7], rtol=1e-5)


def test_agents_that_take_turns_to_learn_avoid_a_clash_and_either_may_go_first(clash):
    learner, own, rollout = clash
    update, movers = jax.jit(learner.update), set()
    for seed in range(6):
        network = update(own, rollout, [], CLOCK, jax.random.key(seed))[0].policy.network
        a, b = network.torsos["agent"].torso.mlp.layers[-1].bias.argmax(-1).tolist()
        assert CLASH[a][b] == 2  # at once, both would move to 1, and be paid -1
        movers.add(a)
    assert movers == {0, 1}
