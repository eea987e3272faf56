"""Policy ensembles and inferred policies."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    CLOCK,
    advance,
    collect,
    critic_target,
    iterate,
    probe,
    same,
    slow,
    start,
    tiny,
    update_batch,
)

from covey.learners import replay
from covey.learners.ensemble import EnsemblePolicy
from covey.learners.fixed import FrozenPolicy
from covey.learners.teams import StoredPolicy
from covey.play.policy import Policy

KEY = jax.random.key(0)


def without_replay(state):
    return state._replace(**{name: () for name in ("replay", "held") if hasattr(state, name)})


@pytest.mark.parametrize("algorithm", ["maddpg", slow("ippo")])
def test_a_sub_policy_is_untouched_by_the_others_episodes(algorithm):
    settings = tiny(algorithm, **{"algo.ensemble": 2, "env.continuous": True})
    settings |= {"algo.update_interval": 10} if algorithm == "maddpg" else {}
    trainer, state = start(algorithm, probe("Uneven"), settings)
    rollout = jax.device_get(collect(trainer, state).rollout(0))
    playing, begins = rollout.extras.playing, rollout.frames.fresh[1:-1].all(-1)
    assert set(playing.flat) == {1, 2}
    assert (begins | (playing[1:] == playing[:-1])).all()

    seconds = np.concatenate([playing, playing[-1:]]) == 2
    changed = jax.tree.map(
        lambda x: (x.T + 0.3 * seconds.T).T.astype(x.dtype) if x.dtype.kind == "f" else x,
        rollout.frames,
    )
    update = jax.jit(lambda r: trainer.learners[0].update(state.learners[0], r, [], CLOCK, KEY)[0])
    one, other = update(rollout), update(rollout._replace(frames=changed))
    assert same(without_replay(one[0]), without_replay(other[0]))
    assert not same(one[0].policy.network, state.learners[0][0].policy.network)
    assert not same(one[1].policy.network, other[1].policy.network)


def test_a_loaded_ensemble_draws_one_member_at_each_reset():
    settings = tiny("ddpg", **{"algo.ensemble": 3, "env.continuous": True})
    trainer, state = start("ddpg", probe("Uneven"), settings)
    policy = Policy(StoredPolicy(trainer.plan.teams, trainer.policies(state), 0))
    episodes = []
    for seed in range(60):
        policy.reset(seed)
        episodes.append({float(policy.act({"agent_1": [1, 2]})["agent_1"][0]) for _ in range(3)})
    assert {len(actions) for actions in episodes} == {1}
    assert len(set.union(*episodes)) == 3


@pytest.mark.parametrize(
    ("infer", "continuous"), [(True, False), slow(True, True), slow(False, False)]
)
def test_with_inferred_policies_the_others_weights_leave_a_critic_alone(infer, continuous):
    settings = {"algo.infer_policies": infer, "env.continuous_actions": continuous}
    settings |= {"algo.max_grad_norm": 1e-3, "algo.update_interval": 100, "algo.warmup": 0}
    settings |= {"algo.shared_critic": False}
    trainer, state = start("maddpg", "simple_crypto", tiny("maddpg", **settings))
    learner, rollout = trainer.learners[1], collect(trainer, state).rollout(1)

    @jax.jit
    def bobs_critic(eve_scale, alice_scale):
        own, eve = state.learners[1], trainer.learners[0].target_policy(state.learners[0])
        eve = replace(eve, network=jax.tree.map(lambda x: eve_scale * x, eve.network))
        torsos = dict(own.training.target_network.torsos)
        torsos["alice"] = jax.tree.map(lambda x: alice_scale * x, torsos["alice"])
        target = eqx.tree_at(lambda network: network.torsos, own.training.target_network, torsos)
        own = own._replace(training=own.training._replace(target_network=target))
        after = learner.update(own, rollout, [eve], CLOCK, KEY)[0].training
        return jax.tree.map(lambda x: x[0], (after.critics, after.critic_optimiser))

    assert learner.team.agents == ("bob_0", "alice_0")
    assert same(bobs_critic(1, 1), bobs_critic(-9, 1)) == infer  # an opponent's
    assert same(bobs_critic(1, 1), bobs_critic(1, -9)) == infer  # a team-mate's


def test_models_learn_what_the_others_do_and_the_logs_say_how_well():
    settings = {"algo.infer_policies": True, "algo.update_interval": 5, "algo.batch_size": 64}
    settings |= {"algo.hidden": [32, 32], "run.num_envs": 16, "algo.noise_start": 0.1}
    settings["algo.epsilon"] = 0  # no model could foresee those choices
    trainer, state = start("maddpg", probe("Mixed"), tiny("maddpg", **settings))
    state, first = iterate(trainer, state)
    _, last = iterate(trainer, advance(trainer, state, 20))

    def logged(sums, name):
        total, weight = sums[f"learn/agent/model_{name}"]
        return total / weight

    assert logged(first, "accuracy") < 0.3 < 0.9 < logged(last, "accuracy")
    assert logged(last, "error") < 0.15 < logged(first, "error")


@pytest.mark.parametrize("frozen", [False, True])
def test_a_critic_expects_the_opposing_member_that_played_the_episode(frozen):
    settings = tiny("maddpg", **{"team.agent.ensemble": 2, "env.continuous_actions": True})
    trainer, state = start(
        "maddpg", "simple_push", settings | {"env.max_cycles": 3, "algo.batch_size": 64}
    )
    learner, own, peer = trainer.learners[0], state.learners[0], trainer.policies(state)[1]
    experience = collect(trainer, state)
    rollout, playing = experience.rollout(0), experience.extras[1].playing
    np.testing.assert_array_equal(rollout.played[0], playing)

    @jax.jit
    def targets(scale):
        window = learner.window([peer], own.replay.rows)
        ring = learner.store(own, rollout, window).replay
        batch = replay.sample(ring, rollout.frames, KEY, 64, window, True)
        members = list(trainer.learners[1].target_policy(state.learners[1]).members)
        members[1] = replace(
            members[1], network=jax.tree.map(lambda x: scale * x, members[1].network)
        )
        other = EnsemblePolicy(peer.team, tuple(members))
        (who,) = batch.played
        if frozen:
            other, batch = FrozenPolicy(peer.team, (other,)), batch._replace(played=((who,),))
        given = update_batch(batch, own, [other])
        who = jnp.where(batch.decisions.made[..., 0], who, 0)
        return who[0], critic_target(learner, own, own.training, given)[0, :, 0]

    (who, one), (_, other) = targets(1), targets(5)
    assert set(who.tolist()) >= {1, 2}
    np.testing.assert_array_equal((one != other)[who > 0], who[who > 0] == 2)
