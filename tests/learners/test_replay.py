import jax
import numpy as np
import pytest
from support import probe, start, team_of, tiny

from covey.learners import replay
from covey.learners.decisions import Decisions, Lives, Pending, find_decisions
from covey.learners.targets import as_one_step, td_target
from covey.types import Frame, Rollout, TimeStep

STEPS, COPIES, BLOCKS = 4, 2, 3
KEY = jax.random.key(0)


def rollout(number):
    """An endless episode, whose observation is 100 times its copy plus its step."""
    seen = number * STEPS + np.arange(STEPS + 1)[:, None] + 100 * np.arange(COPIES)
    seen, yes = np.float32(seen[..., None]), np.ones((STEPS + 1, COPIES, 1), bool)
    step = TimeStep({"a": seen[..., None]}, {}, seen[..., :0], seen[..., None], yes, yes, seen, {})
    return Rollout(Frame(step, ~yes, {}))


def add(ring, rollout, may_start):
    frames, none = rollout.frames, Pending.none(COPIES, 1)
    decisions, _ = find_decisions(Lives.of(team_of(["a"]), frames), none, 0.5, False)
    return replay.add(ring, rollout, decisions, none.age, may_start)


sample = jax.jit(replay.sample, static_argnums=(3, 4, 5))


@pytest.mark.parametrize("all_act", [True, False])
@pytest.mark.parametrize("written", [1, 3, 5])
def test_windows_are_consecutive_and_never_cross_the_write_cursor(written, all_act):
    ring = replay.new_ring(rollout(0), 1, STEPS * COPIES * BLOCKS)
    may_start = np.arange(STEPS * COPIES).reshape(STEPS, COPIES) != 2  # not step 1 of copy 0
    for number in range(written):
        ring = jax.jit(add)(ring, rollout(number), may_start)
    batch = jax.device_get(sample(ring, rollout(0).frames, KEY, 4000, replay.Window(2, 3), all_act))

    seen = batch.frames.step.features["a"][..., 0, 0]
    held = range(max(0, written - BLOCKS) * STEPS, written * STEPS)
    starts, counts = np.unique(seen[2], return_counts=True)
    assert starts.tolist() == [s for s in held if s % STEPS != 1] + [100 + s for s in held]
    assert counts.min() > 0.75 * counts.mean()

    expected = seen[2] + np.arange(-2, 4)[:, None]
    inside = np.isin(expected % 100, held)
    np.testing.assert_array_equal(batch.frames.step.present[..., 0], inside)
    np.testing.assert_array_equal(seen[inside], expected[inside])
    made = inside[3:]
    np.testing.assert_array_equal(batch.acted[..., 0], made)
    np.testing.assert_array_equal(batch.weights[..., 0], made)
    np.testing.assert_array_equal(batch.decisions.reward[made, 0], expected[3:][made])


@pytest.mark.parametrize(("age", "written_back"), [(2, True), (STEPS * BLOCKS + 2, False)])
def test_a_late_decision_goes_back_to_its_row_unless_that_was_overwritten(age, written_back):
    ring, always = replay.new_ring(rollout(0), 1, STEPS * COPIES * BLOCKS), np.ones((4, 2), bool)
    shape = STEPS + 1, COPIES, 1
    paid = np.zeros(shape, "f")
    paid[0] = 7
    late = Decisions(np.ones(shape, bool), paid, paid, np.ones(shape, "i"))
    ring = jax.jit(replay.add)(ring, rollout(0), late, np.full((COPIES, 1), age), always)
    assert np.flatnonzero(ring.decisions.reward[0]).tolist() == [STEPS * BLOCKS - 2] * written_back


def test_a_wait_that_leads_into_the_new_episode_of_a_resumed_run_is_not_learnt_from():
    shape, from_row_0 = (STEPS + 1, COPIES, 1), np.arange(STEPS)[:, None].repeat(COPIES, 1) == 0
    fresh = np.zeros(shape, bool)
    fresh[2, 1] = True
    frames = rollout(0).frames._replace(fresh=fresh)
    ones = np.ones(shape, "f")
    waits = Decisions(ones > 0, ones, ones, np.full(shape, 2, "i"))
    ring = replay.new_ring(Rollout(frames), 1, 1)
    ring = jax.jit(replay.add)(ring, Rollout(frames), waits, np.full((COPIES, 1), 99), from_row_0)
    batch = sample(ring, frames, KEY, 50, replay.Window(0, 1), False)
    copy = batch.frames.step.features["a"][0, :, 0, 0] // 100
    assert set(zip(copy.tolist(), batch.weights.ravel().tolist(), strict=True)) == {(0, 1), (1, 0)}


def test_a_ring_without_starts_gives_nothing_to_learn_from():
    ring = jax.jit(add)(
        replay.new_ring(rollout(0), 1, 1), rollout(0), np.zeros((STEPS, COPIES), bool)
    )
    batch = sample(ring, rollout(0).frames, KEY, 8, replay.Window(0, 1), True)
    assert not batch.acted.any()
    assert not batch.weights.any()


@pytest.mark.parametrize(("replay_size", "whole_episodes"), [(40, False), (400, True)])
def test_every_step_of_an_episode_is_drawn_however_short_the_ring(replay_size, whole_episodes):
    settings = {"env.limit": 30, "env.visible": True, "run.rollout_length": 5}
    settings |= {"algo.replay_size": replay_size, "algo.network": "mlp", "algo.window": 0}
    trainer, state = start("vdn", probe("Counter"), tiny("vdn", **settings))
    learner, own, now, drawn = trainer.learners[0], state.learners[0], state.rollout_state, set()
    window = learner.window([], own.replay.rows)
    assert window.whole_episode == whole_episodes
    store = jax.jit(lambda own, rollout: learner.store(own, rollout, window))
    roll_out = jax.jit(trainer.collector.collect)
    for iteration in range(8):
        now, experience = roll_out(trainer.policies(state), now, state.seed, iteration)
        own = store(own, experience.rollout(0))
        batch = sample(own.replay, experience.frames, KEY, 32, window, False)
        assert batch.weights.any()
        drawn |= set(
            batch.frames.step.features["agent"][:-1, :, :, 0][batch.decisions.made].tolist()
        )
    assert drawn == set(range(30))


def test_a_several_step_target_follows_an_episode_as_far_as_the_ring_holds_it():
    fresh, first = np.zeros((STEPS + 1, COPIES, 1), bool), rollout(0)
    fresh[3, 1] = True  # copy 1's episode is truncated at step 2, and its next starts at step 3
    step = first.frames.step._replace(acting=~np.roll(fresh, -1, 0))
    first = Rollout(Frame(step, fresh, {}))
    ring = jax.jit(add)(replay.new_ring(first, 1, 1), first, first.acted[..., 0])
    ring = jax.jit(add)(ring, rollout(1), np.ones((STEPS, COPIES), bool))
    batch = sample(ring, first.frames, KEY, 500, replay.Window(1, 1, lead=2), True)

    starts = batch.frames.step.features["a"][1, :, 0, 0]
    ends = batch.bootstrap_frames.step.features["a"][:, :, 0, 0]
    made, reward, discount, _ = batch.decisions
    found = td_target(*as_one_step(reward, discount, made), ends[-1, :, None])[:, 0]
    counted = np.flatnonzero(batch.weights[0, :, 0])
    got = {int(starts[i]): (int(ends[-1, i]), float(found[i])) for i in counted}
    assert got.keys() == {*range(7), 100, 101, *range(103, 107)}
    assert got[1] == (4, 2 + 3 / 2 + 4 / 4 + 4 / 8)
    assert got[5] == (7, 6 + 7 / 2 + 7 / 4)  # the ring ends
    assert got[100] == (102, 101 + 102 / 2 + 102 / 4)
    assert got[101] == (102, 102 + 102 / 2)
    assert ends[:, starts == 1][:, 0].tolist() == [2, 3, 4]  # the history of its last frame


@pytest.mark.parametrize(
    ("spans", "ends_at", "followed"),
    [
        ([[2, 0, 1, 1], [1, 1, 2, 0]], None, [[1, 0, 1, 0], [1, 1, 1, 0]]),
        ([[3, 0, 0, 1], [2, 0, 2, 0]], None, [[1, 0, 0, 0], [1, 0, 0, 0]]),
        ([[3, 0, 0, 1], [0, 1, 1, 0]], None, [[1, 0, 0, 1], [0, 0, 0, 0]]),
        ([[1, 1, 1, 1], [1, 1, 1, 1]], 1, [[1, 1, 0, 0], [1, 1, 0, 0]]),
    ],
    ids=["they meet", "they never meet", "turns", "one ends and is back"],
)
def test_agents_are_followed_to_the_last_row_in_which_all_decide(spans, ends_at, followed):
    span = np.array(spans).T[:, None]
    discount = np.ones(span.shape)
    if ends_at:
        discount[ends_at, 0, 1] = 0
    decisions = Decisions(span > 0, discount, discount, span)
    last, found = replay._follow(decisions, np.zeros((4, 1), bool))
    assert found[:, 0].T.tolist() == followed
    assert last.item() == np.flatnonzero(followed[0])[-1]
