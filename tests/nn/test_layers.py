import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import floats

from covey.nn import heads
from covey.nn.distributions import Beta, Gaussian
from covey.nn.gru import GRU
from covey.nn.mixers import MonotonicMixer, SumMixer
from covey.nn.running_stats import RunningStats
from covey.types import ActionSpec

KEY = jax.random.key(0)


def plain_gru(gru, memory, x, fresh):
    """PyTorch's equations, one step at a time."""
    memories = []
    for row, clear in zip(x, fresh, strict=True):
        memory = jnp.where(clear[:, None], 0, memory)
        (xr, xz, xn), (hr, hz, hn) = (
            jnp.split(gru.from_input(row), 3, 1),
            jnp.split(gru.from_memory(memory), 3, 1),
        )
        update = jax.nn.sigmoid(xz + hz)
        memory = (1 - update) * jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn) + update * memory
        memories.append(memory)
    return jnp.stack(memories)


def test_the_gru_and_its_hand_written_gradient_match_the_plain_equations():
    random = np.random.default_rng(0)
    gru = jax.tree.map(
        lambda x: floats(*random.normal(size=x.shape)), jax.eval_shape(lambda: GRU(3, 4, KEY))
    )
    memory, x, weights = (floats(*random.normal(size=s)) for s in [(2, 4), (5, 2, 3), (5, 2, 4)])
    fresh = jnp.zeros((5, 2), bool).at[2, 0].set(True)

    def score(unroll):
        function = jax.value_and_grad(lambda *a: (unroll(*a, fresh) * weights).sum(), (0, 1, 2))
        return jax.tree.leaves(jax.jit(function)(gru, memory, x))

    for got, expected in zip(score(GRU.__call__), score(plain_gru), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)


@given(st.integers(0, 999), st.sampled_from([0.0, 1e4]))
def test_running_moments_match_those_of_all_the_counted_data(seed, offset):
    random = np.random.default_rng(seed)
    data, counted = (
        np.float32(offset + random.normal(size=(3, 8, 2))),
        random.random((3, 8, 1)) < 0.7,
    )
    stats = RunningStats.start(2)
    for x, mask in zip(data, counted, strict=True):
        stats = stats.updated(np.where(mask, x, np.nan), mask)
    kept = data[counted[..., 0]].astype(float)
    np.testing.assert_allclose(stats.mean, kept.mean(0), rtol=1e-6, atol=1e-5)
    np.testing.assert_allclose(stats.variance, kept.var(0), rtol=5e-3)


@pytest.mark.parametrize(("a", "b"), [(1.0, 1.0), (1.7, 6.0), (40.0, 3.0)])
def test_beta_matches_scipy(a, b):
    ours, theirs = Beta(floats(a), floats(b)), stats.beta(a, b, loc=-1, scale=2)
    samples = jax.jit(Beta.sample)(ours, jax.random.uniform(KEY, (20_000, ours.noise_size)))
    assert stats.kstest(np.ravel(samples), theirs.cdf).pvalue > 0.01
    assert ours.log_density(floats(0.6))[0] == pytest.approx(theirs.logpdf(0.6), abs=1e-3)
    assert ours.entropy()[0] == pytest.approx(theirs.entropy(), abs=1e-3)


def test_gaussian_matches_scipy():
    ours, theirs = Gaussian(floats(0.3), jnp.log(floats(2))), stats.norm(0.3, 2)
    assert ours.sample(floats(0.9))[0] == pytest.approx(theirs.ppf(0.9), abs=1e-4)
    assert ours.log_density(floats(3))[0] == pytest.approx(theirs.logpdf(3))
    assert ours.entropy()[0] == pytest.approx(theirs.entropy())


@pytest.mark.parametrize("size", [3, 40])
def test_gumbel_softmax_is_one_hot_follows_the_odds_and_has_a_gradient(size):
    spec, chances = ActionSpec((size,)), np.arange(1, size + 1) / (size * (size + 1) / 2)
    noise = jax.random.uniform(KEY, (20_000, size))
    draw = jax.jit(lambda logits: heads.gumbel_softmax(spec, logits, noise, hard=True))
    samples = draw(jnp.log(chances))
    assert np.unique(samples).tolist() == [0, 1]
    np.testing.assert_allclose(samples.mean(0), chances, atol=0.01)
    gradient = jax.grad(lambda logits: draw(logits)[:, 0].sum())(jnp.log(chances))
    assert gradient[0] > 0 > gradient[1:].max()


def test_a_relaxed_sample_is_the_softmax_of_the_noisy_logits():
    noise = jnp.exp(-floats(1, 0.5))[None]  # Gumbel draws of 0 and log 2
    sample = heads.gumbel_softmax(ActionSpec((2,)), jnp.log(floats(1, 2)), noise, hard=False)
    assert sample[0].tolist() == pytest.approx([0.2, 0.8], abs=1e-5)


def test_the_qmix_mixer_is_monotonic():
    @jax.jit
    @jax.vmap
    def slopes(key):
        mixer_key, value_key, state_key = jax.random.split(key, 3)
        mixer = MonotonicMixer(4, 5, 8, mixer_key)
        state = 3 * jax.random.normal(state_key, (50, 5))
        return jax.grad(lambda q: mixer(q, state).sum())(5 * jax.random.normal(value_key, (50, 4)))

    found = slopes(jax.random.split(KEY, 20))
    assert found.min() >= 0
    assert found.std() > 0.1  # and it isn't a plain sum


def test_mixers_match_a_case_worked_by_hand():
    values, state = floats(1, 3), floats(0)
    assert SumMixer()(values, state) == 4
    mixer = jax.tree.map(jnp.zeros_like, jax.eval_shape(lambda: MonotonicMixer(2, 1, 1, KEY)))
    mixer = eqx.tree_at(
        lambda m: (
            [mlp.layers[-1].bias for mlp in (m.first_weights, m.second_weights, m.second_bias)]
            + [m.first_bias.bias]
        ),
        mixer,
        [floats(-2, 0.5), floats(-3), floats(10), floats(-1)],
    )
    assert mixer(values, state) == (2 * 1 + 0.5 * 3 - 1) * 3 + 10
