from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import check_exact_resume, floats, newest_checkpoint, probe

from covey.extend import IQL
from covey.learners import priorities
from covey.learners.replay import Places

TABLE = floats([1, 3, 0, 0], [0, 0, 0, 0], [2, 2, 2, 0])
RING = SimpleNamespace(counts=jnp.array([2, 0, 3]), written=3)


@pytest.mark.parametrize("correction", [0, 1])
def test_draws_follow_the_priorities_and_full_correction_makes_them_count_alike(correction):
    sampler, draws = priorities.Sampler.of(TABLE, RING), 20_000
    places, weights = sampler.draw(jax.random.key(0), draws, correction)
    counted = np.zeros(TABLE.shape)
    np.add.at(counted, tuple(np.asarray(places)), weights)
    expected = (TABLE > 0) / 5 if correction else TABLE / 10
    np.testing.assert_allclose(counted / draws, expected, atol=0.015)
    assert not counted[TABLE == 0].any()


def test_a_new_block_gets_the_highest_priority_and_a_drawn_place_its_own():
    assert priorities.with_newest(TABLE, RING)[2].tolist() == [3, 3, 3, 0]
    assert priorities.with_newest(0 * TABLE, RING)[2].tolist() == [1, 1, 1, 0]
    places = Places(jnp.array([0, 0, 1]), jnp.array([1, 1, 0]))
    found = priorities.updated(TABLE, places, floats(0.25, -4, 9), 0.5)
    np.testing.assert_allclose(found, TABLE.at[0, 1].set(2), atol=1e-3)


def test_a_windows_priority_by_hand():
    error = floats([[1], [0]], [[-3], [2]])
    batch = SimpleNamespace(valid=error != 0)
    np.testing.assert_allclose(IQL.priority(None, error, batch), [0.9 * 3 + 0.1 * 2, 2], rtol=1e-6)


def test_a_prioritised_run_keeps_its_priorities_when_it_resumes():
    settings = {"algo.priority_exponent": 0.6, "algo.network": "mlp"}
    run = check_exact_resume("iql", probe("Uneven"), settings)
    assert len(np.unique(newest_checkpoint(run.path)["learners/0/priorities"])) > 5
