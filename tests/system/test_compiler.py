import jax
import jax.numpy as jnp
import numpy as np
from support import FLAT, newest_checkpoint, same, tiny_run

from covey.system.compiler import across_seeds, computed, program


def test_a_product_that_is_summed_over_many_rows_is_right():
    rows = np.zeros((32_769, 3), np.float32)
    rows[:, 0] = np.arange(len(rows))
    squares = program(jax.vmap(lambda row, matrix: ((matrix @ row) ** 2).sum(), (0, None)))
    np.testing.assert_allclose(squares(rows, np.eye(3, dtype="f")), rows[:, 0] ** 2, rtol=1e-5)


def test_xla_keeps_what_is_to_be_computed_whole():
    total = program(lambda x: computed(jnp.sin(x)).sum(0))
    assert "opt-barrier" in total.lower(np.ones((2, 3), "f")).compile().as_text()


def test_what_seeds_share_is_not_batched():
    def branch(x):
        return jax.lax.cond(across_seeds(x) > 2, jnp.sin, jnp.cos, x)

    seeds = jnp.array([1.0, 3.0])
    assert "cond" in str(jax.make_jaxpr(jax.vmap(branch))(seeds))
    np.testing.assert_allclose(jax.vmap(branch)(seeds), np.sin([1, 3]), rtol=1e-6)
    np.testing.assert_allclose(branch(1.0), np.cos(1), rtol=1e-6)


def test_a_run_is_the_same_when_jax_is_set_to_64_bits(spread_run):
    with jax.enable_x64(True):
        run = tiny_run("mappo", "simple_spread", FLAT)
        assert run.evaluate(4)["return"] == spread_run.evaluate(4)["return"]
        assert run.policy.act({"agent_0": np.zeros(18)})["agent_0"] in range(5)
        assert jnp.zeros(()).dtype == np.float64  # the user's own setting is left alone
    assert same(newest_checkpoint(run.path), newest_checkpoint(spread_run.path))
