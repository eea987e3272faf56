"""The targets and losses of Q-learning and DDPG, with networks whose outputs are known."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    CONTEXT,
    batch_of,
    collect,
    critic_target,
    floats,
    probe,
    start,
    tiny,
    update_batch,
)

from covey.extend import Mixer, Network
from covey.learners import replay
from covey.learners.q.learner import Model

KEY = jax.random.key(0)
PAIR = {"env.agents": 2, "env.limit": 1, "algo.gamma": 0.5}


class Table(Network):
    """The same outputs at every step."""

    values: jax.Array

    def __call__(self, carry, inputs):
        shape = *inputs.fresh.shape, self.values.shape[-1]
        return carry, {"agent": jnp.broadcast_to(self.values, shape)}


class Stopwatch(Network):
    """Every output is the number of rows that it has read."""

    def initial_carry(self, copies):
        return jnp.float32(0)

    def __call__(self, carry, inputs):
        read = carry + 1 + jnp.arange(len(inputs.fresh))
        values = jnp.broadcast_to(read[:, None, None, None], (*inputs.fresh.shape, 2))
        return read[-1], {"agent": values}


class SumAndState(Mixer):
    weight: float

    def __call__(self, values, state):
        return values.sum(-1) + self.weight * state[..., 0]


def without_agent_1_next(batch):
    step = batch.frames.step
    step = step._replace(present=step.present.at[-1, :, 1].set(False))
    return batch._replace(frames=batch.frames._replace(step=step))


@pytest.mark.parametrize(
    ("double_q", "mask", "next_value"),
    [
        (False, [1, 1], 5 + 7),  # each agent's own best; one for both gives 8
        (False, [1, 0], 1 + 7),  # the barred 5 is not used
        (False, [0, 0], 5 + 7),  # a final mask that allows nothing bars nothing
        (True, [1, 1], 1 + 7),  # the trained network prefers action 0
    ],
)
def test_the_vdn_target_by_hand(double_q, mask, next_value):
    settings = {"env.agents": 2, "env.limit": 1, "algo.gamma": 0.5, "algo.double_q": double_q}
    trainer, state = start("vdn", probe("Counter"), tiny("vdn", **settings))
    learner, own = trainer.learners[0], state.learners[0]

    def with_mask(rollout):
        step = rollout.frames.step
        masks = {"agent": jnp.broadcast_to(np.array(mask, bool), (*step.acting.shape, 2))}
        return rollout._replace(frames=rollout.frames._replace(step=step._replace(masks=masks)))

    rollout = with_mask(collect(trainer, state).rollout(0))
    state = state._replace(learners=(own._replace(replay=replay.new_ring(rollout, 1, 1)),))
    batch = batch_of(trainer, state, 4, rollout)
    inputs = own.policy.preprocessor.inputs(batch.frames.step.features, batch.frames)
    model = Model(Table(jnp.zeros((2, 2))), own.training.mixer)
    target = model._replace(network=Table(floats([1, 5], [7, 2])))
    loss, _ = jax.jit(partial(learner.loss, context=CONTEXT))(
        model, target, inputs, jnp.zeros((2, 4, 1)), batch
    )
    assert loss == (1 + 0.5 * next_value) ** 2


@pytest.fixture(scope="module")
def vdn():
    trainer, state = start("vdn", probe("Counter"), tiny("vdn", **PAIR, **{"algo.double_q": False}))
    batch, own = batch_of(trainer, state, 4), state.learners[0]
    inputs = own.policy.preprocessor.inputs(batch.frames.step.features, batch.frames)
    return jax.jit(partial(trainer.learners[0].loss, context=CONTEXT)), inputs, batch


def test_the_target_mixer_reads_the_next_state_and_only_the_agents_that_are_there(vdn):
    loss, inputs, batch = vdn
    states = jnp.broadcast_to(floats(1, 2)[:, None, None], (2, 4, 1))
    model = Model(Table(jnp.zeros((2, 2))), SumAndState(3.0))
    target = Model(Table(floats([1, 5], [7, 2])), SumAndState(10.0))
    for given, next_value in [(batch, 5 + 7 + 20), (without_agent_1_next(batch), 5 + 20)]:
        assert loss(model, target, inputs, states, given)[0] == (1 + 0.5 * next_value - 3) ** 2


def test_advantage_learning_lowers_a_target_by_a_part_of_its_actions_gap(vdn):
    vdn_loss, inputs, batch = vdn
    action = batch.actions["agent"]
    first = batch._replace(actions={"agent": action._replace(discrete=0 * action.discrete)})
    model = Model(Table(floats([1, 5], [7, 2])), SumAndState(0.0))
    target = model._replace(network=Table(floats([2, 10], [3, 7])))

    def loss(model):
        return vdn_loss(model, target, inputs, jnp.zeros((2, 4, 1)), first, gap=0.25)[0]

    # The pair values action 0 at 1 + 7. Its target network has 2 + 3, and 10 + 7 for the best.
    error = 8 - (1 + 0.5 * 17 - 0.25 * (17 - 5))
    found, slopes = jax.jit(jax.value_and_grad(loss))(model)
    assert found == error**2
    assert jax.tree.leaves(slopes)[0].tolist() == [[2 * error, 0], [2 * error, 0]]


def test_the_burn_in_warms_both_networks_memory(vdn):
    loss, inputs, batch = vdn
    longer = jax.tree.map(lambda x: jnp.concatenate([x, x[:1], x]), inputs)  # three rows more
    model = Model(Stopwatch(), SumAndState(0.0))
    error, figures = loss(model, model, longer, jnp.zeros((2, 4, 1)), batch)
    assert (figures["value"], error) == (2 * 4, (1 + 0.5 * 2 * 5 - 2 * 4) ** 2)


def test_matd3_bootstraps_from_the_lower_of_its_target_critics():
    settings = tiny("matd3", **{"algo.gamma": 0.5, "algo.batch_size": 16})
    settings["algo.dueling_critic"] = False  # so that a critic says its one bias
    trainer, state = start("matd3", probe("Counter"), settings)
    learner, own = trainer.learners[0], state.learners[0]
    given = update_batch(batch_of(trainer, state), own)

    def saying(value):
        def fill(path, x):
            return jnp.full_like(x, value if jax.tree_util.keystr(path).endswith("bias") else 0)

        return jax.tree.map_with_path(fill, own.training.critics[0])

    @jax.jit
    def target(critics):
        training = own.training._replace(target_critics=critics)
        return critic_target(learner, own, training, given)

    for values in [(4, 10), (10, 4)]:
        found = target(tuple(map(saying, values)))
        assert set(found[given.batch.decisions.made].tolist()) == {1 + 0.5 * 4}


def ddpg_targets(trainer, state, batch, value_of):
    """With silent target actors, and a target critic that says `value_of(actions)`."""
    learner, own = trainer.learners[0], state.learners[0]
    critic = SimpleNamespace(values=lambda inputs: value_of(inputs.actions["agent"]))
    silent = jax.tree.map(jnp.zeros_like, own.policy.network)
    training = own.training._replace(target_critics=(critic,), target_network=silent)

    def targets(batch):
        given = update_batch(batch, own)
        return critic_target(learner, own, training, given)

    return jax.jit(targets)(batch)[batch.decisions.made]


@pytest.fixture(scope="module")
def maddpg():
    settings = tiny("maddpg", **PAIR, **{"algo.logit_penalty": 0.5})
    trainer, state = start("maddpg", probe("Counter"), settings)
    return trainer, state, batch_of(trainer, state, 4)


def test_a_target_critic_is_shown_no_action_for_an_agent_that_has_gone(maddpg):
    trainer, state, batch = maddpg

    def how_many(actions):
        return actions.sum((-2, -1))[..., None].repeat(2, -1)

    for given, agents in [(batch, 2), (without_agent_1_next(batch), 1)]:
        found = ddpg_targets(trainer, state, given, how_many)
        np.testing.assert_allclose(found, 1 + 0.5 * agents, rtol=1e-5)


def test_matd3s_target_actions_have_the_stated_noise():
    settings = {"env.continuous_actions": True, "algo.gamma": 0.5, "algo.batch_size": 2000}
    trainer, state = start(
        "matd3", "simple", tiny("matd3", **settings, **{"algo.replay_size": 2000})
    )
    batch = batch_of(trainer, state, 2000)
    targets = ddpg_targets(trainer, state, batch, lambda actions: actions[..., 0])
    noise = (targets - batch.decisions.reward[batch.decisions.made]) / 0.5
    assert noise.std() == pytest.approx(0.2, rel=0.07)
    assert abs(noise).max() == pytest.approx(2.5 * 0.2, rel=1e-3)


def test_the_actors_loss_by_hand_counts_only_the_agents_that_acted(maddpg):
    trainer, state, batch = maddpg
    learner, own = trainer.learners[0], state.learners[0]
    critic = SimpleNamespace(q_with_own_action=lambda *_: floats(3, 100))

    @jax.jit
    def loss(batch):
        now, _ = learner.rows(own.policy, update_batch(batch, own))
        acted = batch.acted.at[..., 1].set(False)
        _, outputs = Table(floats([1, 5], [7, 2]))((), now.inputs)
        training = own.training._replace(critics=(critic,))
        return learner.actor_loss(outputs, training, now, acted, KEY)[0]

    assert loss(batch) == pytest.approx(0.5 * (1 + 25) / 2 - 3)
