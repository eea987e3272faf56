"""Single rollouts and updates, looked at closely."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    CLOCK,
    CONTEXT,
    advance,
    batch_of,
    collect,
    floats,
    probe,
    same,
    start,
    tiny,
    update_batch,
)

from covey.learners.epochs import Sequences
from covey.nn.running_stats import RunningStats

KEY = jax.random.key(0)


def test_the_last_target_uses_the_final_observation_and_not_the_next_episodes_first():
    settings = tiny("ippo", **{"env.limit": 4, "env.visible": True, "run.rollout_length": 7})
    rollout = collect(*start("ippo", probe("Counter"), settings)).rollout(0)
    assert rollout.frames.step.features["agent"][:, 0, 0, 0].tolist() == [0, 1, 2, 3, 4, 0, 1, 2]
    assert rollout.acted[:, 0, 0].tolist() == [1, 1, 1, 1, 0, 1, 1]
    assert rollout.frames.step.present[4].all()
    assert rollout.steps == 4 * 6


@pytest.fixture(scope="module")
def uneven():
    settings = tiny(
        "mappo", **{"algo.network": "gru", "algo.history": 2, "algo.see_last_action": True}
    )
    trainer, state = start("mappo", probe("Uneven"), settings)
    state = advance(trainer, state, 2)
    return trainer, state, collect(trainer, state).rollout(0)


@pytest.fixture(scope="module")
def prepare(uneven):
    return jax.jit(partial(uneven[0].learners[0].prepare, context=CONTEXT))


def test_ppos_first_ratio_is_one_across_episode_ends(uneven):
    trainer, state, rollout = uneven
    learner, own = trainer.learners[0], state.learners[0]
    assert rollout.frames.fresh[1:].all(-1).any()
    assert abs(rollout.carry.network["agent"]).max() > 0

    @jax.jit
    def metrics(own, rollout):
        sequences = learner.prepare(own, rollout, CONTEXT)[1][0]
        return learner.loss((own.policy.network, own.critic), CONTEXT, sequences)[1]

    assert abs(metrics(own, rollout)["kl"]) < 1e-7


def test_ppos_critic_forgets_at_each_episodes_start_and_remembers_across_rollouts(uneven, prepare):
    _, state, rollout = uneven
    own = state.learners[0]
    stirred = own._replace(critic_carry=own.critic_carry + 1)
    (after, (one, _)), (_, (other, _)) = prepare(own, rollout), prepare(stirred, rollout)
    since_a_start = np.maximum.accumulate(rollout.frames.first[:-1])
    assert not since_a_start.all()
    changed = (one.samples.rows.value != other.samples.rows.value).any(-1)
    np.testing.assert_array_equal(changed, ~since_a_start)
    expected, _ = jax.jit(own.critic.__call__)(own.critic_carry, one.samples.rows.critic_input)
    np.testing.assert_allclose(after.critic_carry, expected, atol=1e-6)


def test_ppos_loss_by_hand_counts_only_the_agents_that_decided(uneven, prepare):
    trainer, state, rollout = uneven
    learner, own = trainer.learners[0], state.learners[0]
    carries, samples = prepare(own, rollout)[1][0]
    assert 0 < samples.valid.mean() < 0.7
    # Silent networks give values of 0, and even chances to the two legal actions.
    silent = jax.tree.map(jnp.zeros_like, (own.policy.network, own.critic))
    quarter = jnp.full(samples.valid.shape, np.log(0.25))
    draws = {"agent": samples.rows.draws["agent"]._replace(log_probability=quarter)}
    samples = samples._replace(
        rows=samples.rows._replace(draws=draws),
        target=jnp.where(samples.valid, 3, 100.0),
        advantage=jnp.where(samples.valid, 5, 100.0),
    )
    loss, figures = jax.jit(lambda *xs: learner.loss(xs[0], CONTEXT, xs[1]))(
        silent, Sequences(carries, samples)
    )
    assert figures["value_loss"] == pytest.approx(9)
    assert figures["policy_loss"] == pytest.approx(-1.2 * 5)  # a ratio of 2, clipped
    assert figures["entropy"] == pytest.approx(np.log(2), rel=1e-5)
    assert loss == pytest.approx(-6 + 0.5 * 9 - learner.settings.entropy_bonus * np.log(2))


def test_only_the_copy_whose_episode_ended_loses_its_memory(uneven):
    trainer, state, rollout = uneven
    policy = trainer.policies(state)[0]
    frame = jax.tree.map(lambda x: x[0], rollout.frames)
    frame = frame._replace(fresh=jnp.zeros((4, 3), bool).at[0].set(True))
    act = jax.jit(
        lambda carry: policy.act(carry, frame, jnp.zeros((4, policy.noise_size)), False)[0]
    )
    blank = policy.initial_carry(4)
    kept, cleared = (act(c).network["agent"] for c in (jax.tree.map(jnp.ones_like, blank), blank))
    assert (kept == cleared).all((1, 2)).tolist() == [True, False, False, False]


def test_returns_are_counted_for_each_copy_apart(uneven):
    _, state, rollout = uneven
    # Agent 1 earns 1 a step, so its running return is the step that it observes.
    assert (
        state.returns[:, 1].tolist()
        == state.rollout_state.frame.step.features["agent"][:, 1, 0].tolist()
    )
    assert len(set(state.returns[:, 1].tolist())) > 1
    time = rollout.frames.step.features["agent"][:-1, :, 1, 0]
    np.testing.assert_array_equal(rollout.acted[..., 0], time == 0)  # agent 0 acts once, then dies
    assert not rollout.frames.step.present[1:, :, 0][rollout.acted[..., 0]].any()


def test_advantages_put_values_and_returns_on_one_scale():
    settings = tiny("ippo", **{"algo.gamma": 0.9, "algo.gae_lambda": 0, "env.terminates": True})
    trainer, state = start("ippo", probe("Counter"), settings)
    learner, own, rollout = (
        trainer.learners[0],
        state.learners[0],
        collect(trainer, state).rollout(0),
    )
    # A silent critic under these stats says 100 everywhere.
    stats = RunningStats(floats(100), floats(25), floats(1e9))
    own = own._replace(critic=jax.tree.map(jnp.zeros_like, own.critic), value_stats=stats)
    samples = jax.jit(partial(learner.prepare, context=CONTEXT))(own, rollout)[1][0].samples
    target, advantage = (x.reshape(26, 4)[:3, 0] for x in (samples.target, samples.advantage))
    np.testing.assert_allclose(target, [-9 / 5, -9 / 5, -99 / 5], rtol=1e-4)
    assert advantage[0] == advantage[1] > 0 > advantage[2]


def test_an_advantage_is_the_return_less_the_value(uneven, prepare):
    _, state, rollout = uneven
    after, (sequences, _) = prepare(state.learners[0], rollout)
    rows, advantage, target, _, valid = jax.tree.map(np.asarray, sequences.samples)
    gaps = np.asarray(after.value_stats.restore(target) - rows.value)[..., 1][valid[..., 1]]
    # The rest of standardising is a shift and a scale, which held decisions also have a part in.
    assert np.corrcoef(gaps, advantage[..., 1][valid[..., 1]])[0, 1] == pytest.approx(1, abs=1e-5)


def spoiled(rollout):
    """The same rollout with NaN and nonsense wherever nothing should be read."""

    def spoil(tree, valid):
        def one(x):
            garbage = np.nan if x.dtype.kind == "f" else 1 if x.dtype.kind == "b" else 77
            return np.where(
                valid.reshape(valid.shape + (1,) * (x.ndim - 3)), x, x.dtype.type(garbage)
            )

        return jax.tree.map(one, tree)

    rollout = jax.device_get(rollout)
    (step, fresh, previous), acted = rollout.frames, rollout.acted
    stepped = ~rollout.frames.first[..., None]
    features, masks, position = spoil((step.features, step.masks, step.position), step.present)
    step = step._replace(
        features=features, masks=masks, position=position, reward=spoil(step.reward, stepped)
    )
    frames = rollout.frames._replace(step=step, previous=spoil(previous, ~fresh))
    return rollout._replace(frames=frames, extras=spoil(rollout.extras, acted))


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("mappo", {"algo.network": "gru", "algo.see_last_action": True}),
        ("ippo", {"env.continuous": True, "algo.network": "gcn", "algo.neighbours": 1}),
        ("mat", {}),
        ("sable", {"env.continuous": True}),
        ("maddpg", {"algo.critic": "gat", "algo.history": 2}),
        ("matd3", {"env.continuous": True}),
        ("qmix", {"algo.network": "gat", "algo.neighbours": 1}),
        ("iql", {"algo.window": 3, "algo.burn_in": 2}),
    ],
)
def test_garbage_in_invalid_rows_changes_nothing(algorithm, settings):
    trainer, state = start(algorithm, probe("Uneven"), tiny(algorithm, **settings))
    learner, before = trainer.learners[0], state.learners[0]
    rollout = collect(trainer, state).rollout(0)

    @jax.jit
    def update(rollout):
        after, metrics = learner.update(before, rollout, [], CLOCK, KEY)
        kept = {name: () for name in ("replay", "held") if hasattr(after, name)}
        return after._replace(**kept), metrics

    clean = update(rollout)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(clean))
    assert not same(clean[0].policy.network, before.policy.network)
    assert same(clean, update(spoiled(rollout)))
    for name, mask in rollout.frames.step.masks.items():
        allowed = np.take_along_axis(np.array(mask[:-1]), rollout.actions[name].discrete, -1)
        assert allowed[rollout.acted].all()


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("ddpg", {}),
        ("ddpg", {"algo.warmup": 0}),
        ("ddpg", {"algo.warmup": 0, "algo.noise": "ou"}),
        ("ippo", {}),
        ("ippo", {"algo.distribution": "gaussian"}),
    ],
)
def test_exploration_covers_each_range_and_never_leaves_it(algorithm, settings):
    trainer, state = start(
        algorithm, probe("Mixed"), tiny(algorithm, **settings, **{"run.num_envs": 256})
    )
    rollout = collect(trainer, state).rollout(0)
    unit = np.array(rollout.actions["agent"].continuous).reshape(-1, 2)
    sent = trainer.plan.teams.spec.groups[0].action.to_bounds(unit)
    assert abs(unit).max() <= 1
    assert (abs(sent.min(0) - [-2, 0]) < [0.35, 0.005]).all()
    assert (abs(sent.max(0) - [5, 0.1]) < [0.35, 0.005]).all()
    if settings.get("algo.distribution"):  # PPO scores the sample, not what was left after clipping
        assert abs(rollout.extras["agent"].action.continuous).max() > 1


@pytest.mark.parametrize(("noise", "correlation"), [("gaussian", 0), ("ou", 0.85)])
def test_noise_has_the_stated_size_and_memory(noise, correlation):
    settings = {"env.continuous_actions": True, "env.max_cycles": 99, "run.num_envs": 256}
    settings |= {"algo.noise": noise, "algo.noise_start": 0.1, "algo.warmup": 0}
    trainer, state = start("ddpg", "simple", tiny("ddpg", **settings))
    policy = trainer.policies(state)[0]
    silent = replace(policy, network=jax.tree.map(jnp.zeros_like, policy.network))
    state = state._replace(learners=(state.learners[0]._replace(policy=silent),))
    late = collect(trainer, state).rollout(0).actions["agent"].continuous[-2:].reshape(2, -1)
    assert late.std() == pytest.approx(0.1, rel=0.06)
    assert np.corrcoef(late)[0, 1] == pytest.approx(correlation, abs=0.06)


def test_each_agent_explores_on_its_own_and_within_its_mask():
    settings = {"algo.warmup": 0, "algo.epsilon_start": 0.5, "env.agents": 2, "algo.network": "mlp"}
    trainer, state = start(
        "iql", probe("Counter"), tiny("iql", **settings, **{"run.num_envs": 4000})
    )
    policy, frame = trainer.policies(state)[0], state.rollout_state.frame
    noise = jax.random.uniform(KEY, (4000, policy.noise_size))

    def act(policy, frame, explore):
        return policy.act(policy.initial_carry(4000), frame, noise, explore)[1]["agent"].discrete[
            ..., 0
        ]

    act = jax.jit(act, static_argnums=2)
    strayed = act(policy, frame, True) != act(policy, frame, False)
    assert strayed.mean() == pytest.approx(0.25, abs=0.02)
    assert strayed.all(1).mean() == pytest.approx(0.25**2, abs=0.015)
    masks = np.tile(np.array([[[0, 1]], [[1, 0]]], bool), (2000, 2, 1))
    frame = frame._replace(step=frame.step._replace(masks={"agent": masks}))
    assert (
        act(replace(policy, exploration=jnp.float32(1)), frame, True)[:, 0].tolist()
        == [1, 0] * 2000
    )


def test_the_next_state_has_its_own_graph():
    settings = tiny(
        "vdn", **{"algo.network": "gcn", "algo.neighbours": 1, "algo.see_last_action": False}
    )
    trainer, state = start("vdn", "simple_spread", settings)
    policy, frames = trainer.policies(state)[0], collect(trainer, state).frames

    @jax.jit
    def outputs(position):
        moved = frames._replace(step=frames.step._replace(position=position))
        inputs = policy.preprocessor.inputs(frames.step.features, moved)
        return policy.network(policy.network.initial_carry(4), inputs)[1]["agent"]

    apart = jnp.broadcast_to(floats([0, 0], [1, 0], [3, 0]), frames.step.position.shape)
    changed = outputs(apart) != outputs(apart.at[5, :, 1, 0].set(9))
    assert np.flatnonzero(changed.any((1, 2, 3))).tolist() == [5]


@pytest.mark.parametrize("algorithm", ["maddpg", "matd3"])
def test_the_actors_update_leaves_the_critic_alone_and_comes_when_due(algorithm):
    settings = tiny(algorithm, **{"algo.logit_penalty": 0, "algo.batch_size": 16})
    trainer, state = start(algorithm, "simple_speaker_listener", settings)
    learner, own = trainer.learners[0], state.learners[0]
    batch = batch_of(trainer, state)

    @jax.jit
    def learn(policy, number):
        return learner.learn(policy, own.training, update_batch(batch, own, number=number))

    network, training, _ = learn(own.policy, 0)
    for name, torso in network.torsos.items():  # through Gumbel-softmax, for both roles
        assert not same(torso, own.policy.network.torsos[name])
    other = replace(own.policy, network=jax.tree.map(lambda x: 2 * x, own.policy.network))
    assert same(learn(other, 0)[1].critics, training.critics)  # targets use the target actor
    for target, before, now in [
        (training.target_network, own.training.target_network, network),
        (training.target_critics, own.training.target_critics, training.critics),
    ]:
        expected = jax.tree.map(lambda old, new: old + 0.03 * (new - old), before, now)
        jax.tree.map(partial(np.testing.assert_allclose, atol=1e-6), target, expected)
    assert same(learn(own.policy, 1)[0], own.policy.network) == (algorithm == "matd3")


def test_updates_keep_the_stated_ratio_after_the_warm_up():
    settings = {"algo.warmup": 250, "algo.update_interval": 30, "algo.updates_per_round": 2}
    trainer, state = start("ddpg", "simple", tiny("ddpg", **settings))
    assert trainer.policies(state)[0].warming_up
    own = advance(trainer, state, 6).learners[0]
    assert own.updates == (600 - 250) // 30 * 2
    assert not own.policy.warming_up


def test_a_hard_target_is_copied_at_its_interval():
    settings = {
        "algo.warmup": 0,
        "algo.update_interval": 100,
        "algo.tau": 1,
        "algo.target_interval": 2,
    }
    trainer, state = start("iql", "simple", tiny("iql", **settings, **{"algo.network": "mlp"}))
    copied = []
    for _ in range(4):
        state, _ = trainer.advance(state, 1)
        copied.append(
            same(state.learners[0].training.target.network, state.learners[0].policy.network)
        )
    assert copied == [False, True, False, True]
