"""From rollouts to decisions, by hand."""

import jax
import numpy as np
import pytest
from support import team_of

from covey.learners import replay
from covey.learners.decisions import Lives, Pending, find_decisions
from covey.types import Frame, Rollout, TimeStep

find = jax.jit(find_decisions, static_argnums=(2, 3))


def lives(story, rewards):
    """One agent (a)cts, (w)aits, is (t)runcated or is (d)ead. Capitals end an episode."""

    def column(values, kind=bool):
        return np.array(values, kind)[:, None, None]

    last = [letter.isupper() for letter in story]
    flags = (column([letter in these for letter in story.lower()]) for these in ("a", "at", "atw"))
    return Lives(column([True, *last[:-1]]), column(last), *flags, column(rewards, "f"))


@pytest.mark.parametrize(
    ("story", "turn_based", "expected"),
    # Rows 1 to 4 pay 8 each, and the discount is a half. By row: the reward, discount and span.
    [
        ("aaaaD", False, {0: (8, 0.5, 1), 1: (8, 0.5, 1), 2: (8, 0.5, 1), 3: (8, 0, 1)}),
        ("awwaT", False, {0: (8 + 4 + 2, 0.125, 3), 3: (8, 0.5, 1)}),
        ("awwaT", True, {0: (24, 0.5, 3), 3: (8, 0.5, 1)}),
        ("awawD", True, {0: (16, 0.5, 2), 2: (16, 0, 1)}),  # the loser hears of it off its turn
        ("awwwT", False, {0: (15, 0.0625, 4)}),
        ("adddD", False, {0: (15, 0, 1)}),  # paid after it has left
        ("atddD", False, {0: (15, 0.5, 1)}),
        (
            "addaD",
            False,
            {0: (14, 0, 1), 3: (8, 0, 1)},
        ),  # its second life is no future of its first
        ("ddawD", False, {2: (16 + 8 + 4, 0, 1)}),  # paid before it joined
        ("aDawD", False, {0: (8, 0, 1), 2: (12, 0, 1)}),  # no step leads into an episode
    ],
)
def test_decisions_by_hand(story, turn_based, expected):
    found, pending = find(lives(story, [8] * 5), Pending.none(1, 1), 0.5, turn_based)
    rows = zip(*(x[1:, 0, 0].tolist() for x in found), strict=True)
    assert {i: tuple(rest) for i, (made, *rest) in enumerate(rows) if made} == expected
    assert not any(x.any() for x in pending)


def test_a_decision_that_is_open_at_a_rollouts_end_comes_first_in_the_next():
    whole = lives("aawwwwaD", [0, 0, 8, 8, 8, 8, 8, 1])
    pending, carried = Pending.none(1, 1), []
    for start in (0, 2, 4):
        part = jax.tree.map(lambda x, start=start: x[start : start + 3], whole)
        found, pending = find(part, pending, 0.5, False)
        carried.append([x[0, 0, 0].item() for x in found])
    assert carried == [[False, 0, 0, 0], [False, 0, 0, 0], [True, 15.5, 1 / 32, 5]]


def test_a_decision_is_not_paid_from_the_new_episodes_of_a_resumed_run():
    _, pending = find(lives("aww", [0, 8, 8]), Pending.none(1, 1), 0.5, False)
    assert pending.reward.item() == 12
    found, _ = find(lives("aaD", [0, 1, 1]), pending, 0.5, False)
    assert found.reward[:, 0, 0].tolist() == [0, 1, 1]


def test_a_team_that_pools_its_rewards_is_paid_their_mean():
    yes, paid = np.ones((1, 1, 2), bool), np.float32([[[1, 5]]])
    frames = Frame(TimeStep({}, {}, paid, paid, yes, yes, paid, {}), yes, {})
    assert Lives.of(team_of(["a_0", "a_1"]), frames, pooled=True).reward.item() == 3


def test_replay_bootstraps_each_agent_from_its_own_next_turn_and_weighs_all_alike():
    # Three agents act at row 0. One acts next at row 1, and two wait for row 5.
    acting = np.zeros((9, 1, 3), bool)
    acting[0], acting[1, :, 0], acting[5, :, 1:] = True, True, True
    row = np.broadcast_to(np.arange(9, dtype="f")[:, None, None], acting.shape)
    nothing = row[..., :0]
    step = TimeStep({"a": row[..., None]}, {}, nothing, nothing, acting, acting, row, {}, ~acting)
    frames = Frame(step, row == 0, {})
    everyone = Lives(row[..., :1] == 0, row[..., :1] < 0, acting, acting, row >= 0, row)
    decisions, _ = find(everyone, Pending.none(1, 3), 1.0, False)

    @jax.jit
    def draw():
        ring = replay.new_ring(Rollout(frames), 3, 1)
        ring = replay.add(
            ring, Rollout(frames), decisions, np.zeros((1, 3), int), row[:-1, :, 0] == 0
        )
        return replay.sample(ring, frames, jax.random.key(0), 4000, replay.Window(0, 1), False)

    batch = jax.device_get(draw())
    bootstraps_from = batch.frames.step.features["a"][1, :, :, 0]
    for agent, (next_row, reward) in enumerate([(1, 1), (5, 15), (5, 15)]):
        counted = batch.weights[0, :, agent] > 0
        assert set(bootstraps_from[counted, agent]) == {next_row}
        assert set(batch.decisions.reward[0, counted, agent]) == {reward}
    np.testing.assert_allclose(batch.weights[0].mean(0), 1, atol=0.08)
