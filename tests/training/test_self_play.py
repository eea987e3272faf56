"""Self-play, its pool, the fixed references, and ratings."""

import json
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import (
    cli,
    collect,
    first_state,
    hosted,
    newest_checkpoint,
    probe,
    same,
    slow,
    tiny,
    tiny_run,
)

import covey
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.learners.pool import Pool
from covey.training.self_play import SelfPlay
from covey.training.trainer import Trainer

BIDDING, SHARED = probe("Bidding"), {"run.share_policy": True}


def planned(algorithm, env, settings=None, **more):
    given = gather(None, {"run.self_play": True} | (settings or {}), **more)
    return plan_run(algorithm, env, given)


def always_bidding(bid, policy):
    def rig(path, x):
        if "bias" in str(path) and x.shape[-1] == 3:
            return x + 99 * (jnp.arange(3) == bid)
        return jnp.zeros_like(x) if "warming_up" in str(path) else x

    return jax.tree.map_with_path(rig, policy)


def test_the_pool_favours_snapshots_that_win_and_forgets_a_slot_that_it_reuses():
    pool = Pool.of(jnp.float32(10), 3)
    assert pool.chances.tolist() == [1, 0, 0]
    pool = pool.with_snapshot(jnp.float32(11), True).with_snapshot(jnp.float32(99), False)
    slots, won = jnp.array([0, 0, 1, 1, 1]), jnp.array([1.0, 1, 0, 0, 1])
    pool = pool.scored(slots, won, jnp.arange(5) < 4)
    np.testing.assert_allclose(pool.chances, [0.9, 0.1, 0], rtol=1e-5)  # (3/4)² and (1/4)²
    pool = pool.with_snapshot(jnp.float32(12), True).with_snapshot(jnp.float32(13), True)
    assert pool.snapshots.tolist() == [13, 11, 12]
    np.testing.assert_allclose(pool.chances, np.array([4, 1, 4]) / 9, rtol=1e-5)


def test_a_side_learns_only_what_its_latest_policy_did_and_as_the_first_side_sees_it():
    settings = tiny("mappo") | {"run.num_envs": 8, "run.pool_share": 0.5, "run.rollout_length": 8}
    trainer = Trainer(planned("mappo", BIDDING, settings | SHARED))
    state = first_state(trainer, 0)
    league = state.league
    rigged = always_bidding(2, league.pools[0].snapshots)
    league.pools[0] = league.pools[0]._replace(snapshots=rigged)
    played = collect(trainer, state)
    bids = {side: x.discrete[::2, :, 0, 0] for side, x in played.rollout(0).actions.items()}
    assert (bids["right"][:, :2] == 2).all()
    assert (bids["left"][:, 2:4] == 2).all()
    assert not (bids["left"][:, :2] == 2).all()

    [rollout] = trainer.rollouts(played, {}).values()
    left, right = np.array([0, 1, 4, 5, 6, 7]), np.arange(2, 8)
    own = np.hstack([bids["left"][:, left], bids["right"][:, right]])
    assert same(rollout.actions["left"].discrete[::2, :, 0, 0], own)
    assert same(rollout.extras["left"].action.discrete[::2, :, 0, 0], own)
    numbers = rollout.frames.step.features["left"][:-1:2, :, 0].argmax(-1)
    assert (rollout.reward[::2, :, 0] * (2 * (own == numbers) - 1) >= 0).all()


def test_self_play_learns_resumes_exactly_and_is_rated(capsys, tmp_path):
    settings = {"algo.learning_rate": 0.01, "run.num_envs": 16, "run.evaluations": 10}
    settings |= {"run.eval_episodes": 64, "run.pool_size": 4, "run.horizon": 8000} | SHARED
    whole = tiny_run("mappo", BIDDING, settings, 8000, self_play=True)
    for side, number in product(whole.policy.agents, range(3)):
        assert whole.policy.act({side: np.eye(3)[number]})[side] == number
    figures = whole.metrics
    assert figures["eval/return/left"][-1] == 0
    assert figures["eval/against/random/right"][-1] == pytest.approx(2 / 3, abs=0.2)
    scores = np.mean([x for name, x in figures.items() if "/against/" in name], 0)
    assert np.isnan(scores[:2]).all()  # the later reference didn't exist yet
    [best] = scores[figures["steps"] == whole.summary["best_steps"]]
    assert best == pytest.approx(np.nanmax(scores), abs=1e-5)
    assert newest_checkpoint(whole.path)["league/pools/0/added"] == 5

    parts = tiny_run("mappo", BIDDING, settings, 3000, self_play=True).resume(8000, quiet=True)
    assert same(newest_checkpoint(parts.path), newest_checkpoint(whole.path))

    plot = tmp_path / "ratings.png"
    rated = json.loads(cli(capsys, "rate", whole.path, "--json", "--sample", "--out", plot)[1])
    assert rated["ratings"][0]["high"] < rated["ratings"][-1]["low"]
    assert (len(rated["runs"]), rated["circles"], plot.exists()) == (7, [], True)

    # Sampled, the untrained policy is random play, from either seat, and in every cell.
    command = "crossplay", whole.path, *[f"{whole.path}@0"] * 2, "--episodes", 2000, "--json"
    grid = json.loads(cli(capsys, *command, "--sample")[1])["return"]["left"]
    assert (grid[0][1]["mean"], -grid[1][0]["mean"]) == pytest.approx([2 / 3] * 2, abs=0.15)
    assert grid[1][2] == grid[1][1]
    with pytest.raises(covey.InputError, match="Add --self-play"):
        tiny_run("mappo", BIDDING, settings, init=whole.path)


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        slow("mappo", "simple_tag", {"algo.network": "gru"}),
        ("maddpg", "simple_push", {}),
        slow("qmix", "5m_vs_6m", {}),
        slow("maddpg", "3m", {"run.pool_share": 0}),
        ("iql", hosted("Nim"), {"algo.network": "mlp"}),
    ],
)
def test_every_family_trains_by_self_play(algorithm, env, settings):
    figures = tiny_run(algorithm, env, settings, self_play=True).metrics
    losses = [x[-1] for name, x in figures.items() if name.endswith("loss")]
    assert losses
    assert np.isfinite(losses).all()


def test_rivals_that_see_the_same_and_want_different_things_both_learn():
    settings = {"algo.learning_rate": 0.01, "run.num_envs": 16, "run.evaluations": 1}
    run = tiny_run("mappo", probe("Unlike"), settings, 3000, self_play=True)
    assert [*run.policy.act(dict.fromkeys(run.policy.agents, np.ones(1))).values()] == [0, 1]


def test_a_pool_replays_the_snapshot_that_played():
    settings = tiny("maddpg", **{"run.pool_size": 2, "algo.epsilon": 0})
    trainer = Trainer(planned("maddpg", BIDDING, settings))
    state = first_state(trainer, 0)
    latest = always_bidding(2, trainer.policies(state)[1])
    pool = state.league.pools[1]
    state.league.pools[1] = pool._replace(snapshots=always_bidding(1, pool.snapshots))
    rival = trainer.acting((trainer.policies(state)[0], latest), state.league)[1]
    frames = jax.tree.map(lambda x: x[None], state.rollout_state.frame)
    chosen = rival.as_played(jnp.array([0, 1, 1, 0])).act_after(frames, jax.random.key(0))
    assert chosen["right"].discrete.ravel().tolist() == [2, 1, 1, 2]


def test_sides_share_a_policy_only_if_the_game_is_known_to_be_symmetric():
    def mirrors(*arguments, **more):
        return [player.mirrors for player in planned(*arguments, **more).teams.players]

    assert mirrors("mappo", "3m") == [(), ("agent",)]
    assert mirrors("mappo", "3m", {"run.share_policy": False}) == [(), ()]
    assert mirrors("mappo", "3s_vs_3z") == [(), ()]
    assert mirrors("mappo", "simple_tag") == [(), ()]
    assert mirrors("mappo", BIDDING) == [(), ()]
    assert mirrors("mappo", BIDDING, SHARED) == [(), ("left",)]
    assert mirrors("mappo", BIDDING, SHARED, teams={"right": "ippo"}) == [(), ()]


def test_the_defaults_of_self_play_fit_few_copies_and_outlast_a_preset():
    few = planned("mappo", "simple_tag", {"algo.network": "gru", "run.num_envs": 8})
    assert few.config.algo["minibatches"] <= min(map(len, SelfPlay(few).learnt.values()))
    drafted = planned("mappo", "protoss_5_vs_5").config.algo
    assert (drafted["entropy_bonus"], drafted["network"]) == (0.15, "entity")


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        ("simple_spread", {}, "two opposing sides"),
        ("simple_speaker_listener", {}, "two opposing sides"),
        ("3m", {"env.enemy": "script"}, "env.enemy=agents"),
        ("simple_tag", {"algo.ensemble": 2}, "algo.ensemble=1"),
        ("simple_tag", {"run.num_envs": 1, "algo.minibatches": 1}, "run.num_envs"),
    ],
)
def test_self_play_that_makes_no_sense_is_refused(env, settings, cause):
    with pytest.raises(covey.InputError, match=cause):
        Trainer(planned("mappo", env, settings))
