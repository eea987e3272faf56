"""What is learnt is what is played, in generated environments of every shape."""

from functools import cache

import jax
import numpy as np
import pytest
import random_envs
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CONTEXT, lively, play, play_turns

from covey.learners import replay
from covey.learners.decisions import Lives, Pending, find_decisions
from covey.play.evaluate import Evaluator
from covey.play.policy import Policy
from covey.play.stepper import advance, begin
from covey.system.keys import Purpose
from covey.types import Rollout, Team

pytestmark = pytest.mark.filterwarnings("ignore:.*missing")  # the inspection tells of their habits
EPISODES, ROWS = 4, 12
REMEMBERING = {"algo.see_all": True, "algo.history": 2, "algo.see_last_action": True}
NETWORKS = {
    "Crowd": {"algo.network": "gat", "algo.recurrent": True},
    "Table": {"algo.network": "gru"},
}
each_game = pytest.mark.parametrize("game", NETWORKS)
seeded = given(st.integers(0, 2**31))


@cache
def players(game, algorithm="ippo", **more):
    own = (
        REMEMBERING | NETWORKS[game] | {"algo.gamma": 1, "run.workers": 0, "run.num_envs": EPISODES}
    )
    plan, stored = lively(algorithm, f"pettingzoo:random_envs:{game}", own | more)
    stored = stored._replace(policies=jax.device_put(stored.policies))
    return plan, stored, Evaluator(plan.source, plan.teams.spec, plan.run, EPISODES)


def evaluated(game, seed):
    """The returns that `eval` reports, and the same episodes as frames and extras."""
    _, stored, evaluator = players(game)
    backend, policies = evaluator.backend, stored.policies
    returns = evaluator.play(policies, seed, Purpose.EVALUATE, False).returns
    *start, randomness = backend.start_evaluation(policies, seed, Purpose.EVALUATE, 0, EPISODES)
    states, extras = [begin(backend, policies, *start)], []
    for time in range(ROWS):
        state, move = advance(
            backend, policies, states[-1], *randomness(time), explore=False, restart=False
        )
        states.append(state)
        extras.append(move.extras[0])
    return returns, states, extras


def cut(states, extras, length):
    def stacked(rows):
        return jax.tree.map(lambda *xs: np.stack(xs), *rows)

    for start in range(0, ROWS, length):
        frames = stacked([state.frame for state in states[start : start + length + 1]])
        yield Rollout(frames, states[start].carries[0], stacked(extras[start : start + length]))


@each_game
@settings(max_examples=25)
@seeded
def test_evaluate_equals_a_loop_of_policy_act(game, seed):
    _, stored, evaluator = players(game)
    returns = evaluator.play(stored.policies, seed, Purpose.EVALUATE, False).returns
    loop, env = play_turns if game == "Table" else play, getattr(random_envs, game)()
    by_hand = [loop(Policy(stored), env, 1, each)[0] for each in env.seeds[-EPISODES:]]
    np.testing.assert_array_equal(returns, by_hand)


@jax.jit(static_argnums=0)
def stored_in(team, ring, pending, rollout):
    lives = Lives.of(team, rollout.frames)
    decisions, after = find_decisions(lives, pending, 1.0, team.spec.turn_based)
    return replay.add(ring, rollout, decisions, pending.age, rollout.stepped), after


@each_game
@settings(max_examples=25)
@seeded
def test_an_agents_decisions_add_up_to_its_return_however_the_rollouts_are_cut(game, seed):
    returns, states, extras = evaluated(game, seed)
    spec, found = players(game)[0].teams.spec, []
    for length in (ROWS, 3, 1):
        rollouts = list(cut(states, extras, length))
        ring, pending = (
            replay.new_ring(rollouts[0], 3, 2 * ROWS * EPISODES),
            Pending.none(EPISODES, 3),
        )
        for rollout in rollouts:
            ring, pending = stored_in(Team(spec, spec.roles), ring, pending, rollout)
        found.append(jax.device_get(ring.decisions))
        np.testing.assert_array_equal(found[-1].reward.sum(1), returns)
        acted = np.concatenate([rollout.acted for rollout in rollouts]).swapaxes(0, 1)
        np.testing.assert_array_equal(found[-1].made[:, :ROWS], acted)
        jax.tree.map(np.testing.assert_array_equal, found[0], found[-1])


@cache
def ppo_targets(game, length):
    more = {"algo.gae_lambda": 0, "algo.normalise_values": False}
    learner = players(game, **more)[0].teams.learners[0]

    @jax.jit
    def prepare(state, rollout):
        state, batches = learner.prepare(state, rollout, CONTEXT)
        parameters = state.policy.network, state.critic
        samples = [(each.samples.target, each.samples.valid) for each in batches]
        return state, samples, learner.loss(parameters, CONTEXT, *batches)[1]

    return jax.jit(learner.init), prepare


@settings(max_examples=15)
@seeded
def test_ppo_learns_from_each_decision_once_however_the_rollouts_are_cut(seed):
    _, states, extras = evaluated("Crowd", seed)
    found = []
    for length in (ROWS, 2):
        (init, prepare), rollouts = ppo_targets("Crowd", length), list(cut(states, extras, length))
        state = init(
            players("Crowd")[1].policies[0], Rollout(rollouts[0].frames), jax.random.key(0)
        )
        targets, squared_errors = [], 0
        for rollout in rollouts:
            state, samples, figures = prepare(state, rollout)
            learnt = [x for target, valid in jax.device_get(samples) for x in target[valid]]
            targets += learnt
            squared_errors += len(learnt) * figures["value_loss"]
            assert abs(figures["kl"]) < 1e-5  # a held decision has the memory that it was made with
        assert len(targets) == sum(rollout.acted.sum() for rollout in rollouts)
        found.append([*sorted(targets), squared_errors])
    np.testing.assert_allclose(*found, rtol=1e-3, atol=1e-3)


def test_an_agent_that_waits_keeps_its_memory_and_one_that_leaves_does_not():
    _, stored = lively(
        "ippo",
        "pettingzoo:random_envs:Crowd",
        {"algo.network": "gru"} | REMEMBERING | {"algo.see_all": False},
    )
    policy, seen = Policy(stored), {"agent_0": np.float32([1, 2])}

    def after(*others):
        policy.reset()
        policy.act(seen)
        for agents in others:
            policy.act({"agent_1": np.float32([3, 0])}, agents=agents)
        return policy.probabilities(seen)["agent_0"]

    both = ["agent_0", "agent_1"]
    np.testing.assert_allclose(after(both, both), after(), atol=1e-6)
    gone = after(["agent_1"])
    assert abs(gone - after()).max() > 1e-3
    policy.reset()
    np.testing.assert_allclose(policy.probabilities(seen)["agent_0"], gone, atol=1e-6)
