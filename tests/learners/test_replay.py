import jax
import numpy as np
import pytest

from covey.learners import replay
from covey.types import Frame, Rollout, TimeStep

STEPS, COPIES, BLOCKS = 4, 2, 3


def rollout(number):
    """An endless episode, whose observation is 100 times its copy plus its step."""
    seen = number * STEPS + np.arange(STEPS + 1)[:, None] + 100 * np.arange(COPIES)
    seen, yes = np.float32(seen[..., None]), np.ones((STEPS + 1, COPIES, 1), bool)
    step = TimeStep({"a": seen[..., None]}, {}, seen[..., :0], seen[..., None], yes, yes, seen, {})
    return Rollout(Frame(step, ~yes, {}))


@pytest.mark.parametrize("written", [1, 3, 5])
def test_windows_are_consecutive_and_never_cross_the_write_cursor(written):
    ring = replay.new_ring(rollout(0), STEPS * COPIES * BLOCKS)
    may_start = np.arange(STEPS * COPIES).reshape(STEPS, COPIES) != 2  # not step 1 of copy 0
    for number in range(written):
        ring = jax.jit(replay.add)(ring, rollout(number), may_start)
    sample = jax.jit(replay.sample, static_argnums=(3, 4, 5))
    batch = jax.device_get(sample(ring, rollout(0).frames, jax.random.key(0), 4000, 2, 3))

    seen = batch.frames.step.features["a"][..., 0, 0]
    held = range(max(0, written - BLOCKS) * STEPS, written * STEPS)
    starts, counts = np.unique(seen[2], return_counts=True)
    assert starts.tolist() == [s for s in held if s % STEPS != 1] + [100 + s for s in held]
    assert counts.min() > 0.75 * counts.mean()

    expected = seen[2] + np.arange(-2, 4)[:, None]
    inside = np.isin(expected % 100, held)
    np.testing.assert_array_equal(batch.frames.step.present[..., 0], inside)
    np.testing.assert_array_equal(seen[inside], expected[inside])
    np.testing.assert_array_equal(batch.acted[..., 0], inside[1:] & inside[:-1])


def test_a_ring_without_starts_gives_nothing_to_learn_from():
    ring = replay.add(replay.new_ring(rollout(0), 1), rollout(0), np.zeros((STEPS, COPIES), bool))
    assert not replay.sample(ring, rollout(0).frames, jax.random.key(0), 8, 0, 1).acted.any()
