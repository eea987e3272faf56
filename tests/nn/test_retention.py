import jax
import numpy as np
import pytest

from covey.nn import retention
from covey.nn.retention import Timing, chunkwise

DECAYS = 0.5, 0.9


def by_definition(memory, q, k, v, timing, causal):
    """One token at a time, for one sequence and one head."""
    (starts, ticks, decay), read = timing, []
    for start, tick, step in zip(
        starts, ticks, np.split(np.arange(len(q)), len(starts)), strict=True
    ):
        memory = memory * (not start) * (decay if tick else 1)
        for tokens in step[:, None] if causal else [step]:
            memory = memory + k[tokens].T @ v[tokens]
            read += list(q[tokens] @ memory)
    return memory, np.array(read)


def test_two_steps_by_hand():
    ones, timing = np.ones((1, 1, 4, 1), "f"), Timing(np.zeros((2, 1), bool), np.ones((2, 1), bool))
    tokens, memory = (ones, ones, ones.cumsum(2)), 8 * ones[:, :, :1]
    for causal, expected in [(True, [5, 7, 6.5, 10.5]), (False, [7, 7, 10.5, 10.5])]:
        _, read = chunkwise(memory, tokens, timing, (0.5,), causal)
        np.testing.assert_allclose(read.ravel(), expected, rtol=1e-5)


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize(("steps", "agents"), [(1, 1), (2, 3), (13, 3), (4, 11)])
def test_chunks_of_any_cut_give_what_single_tokens_do(steps, agents, causal, monkeypatch):
    monkeypatch.setattr(retention, "CHUNK", 8)
    random = np.random.default_rng(steps)
    memory, tokens = (
        random.normal(size=(3, 2, 4, 4)),
        random.normal(size=(3, 3, 2, steps * agents, 4)),
    )
    timing = Timing(random.random((steps, 3)) < 0.2, random.random((steps, 3)) < 0.8)
    found = jax.jit(lambda *given: chunkwise(*given, DECAYS, causal))(memory, tuple(tokens), timing)
    for b, h in np.ndindex(3, 2):
        own = timing.starts[:, b], timing.ticks[:, b], DECAYS[h]
        expected = by_definition(memory[b, h], *tokens[:, b, h], own, causal)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours[b, h], theirs, atol=1e-3)
