import os
import warnings
from pathlib import Path

import jax
import numpy as np

from covey.system.compiler import program, trim_cache, use_compilation_cache


def test_a_product_that_is_summed_over_many_rows_is_right():
    rows = np.zeros((32_769, 3), np.float32)
    rows[:, 0] = np.arange(len(rows))
    squares = program(jax.vmap(lambda row, matrix: ((matrix @ row) ** 2).sum(), (0, None)))
    np.testing.assert_allclose(squares(rows, np.eye(3, dtype="f")), rows[:, 0] ** 2, rtol=1e-5)


def test_the_cache_keeps_the_entries_last_used(tmp_path):
    for age, name in enumerate(["new-cache", "used-cache", "old-cache", "notes"]):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (100 - age, 100 - age))
    trim_cache(tmp_path, 25)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new-cache", "notes", "used-cache"]


def test_an_entry_that_was_cut_short_is_replaced_without_a_word():
    def make():
        def cut_short(x):
            return x + 1

        return jax.jit(cut_short)

    use_compilation_cache()
    least = jax.config.jax_persistent_cache_min_compile_time_secs
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    try:
        make()(1)
        (entry,) = Path(jax.config.jax_compilation_cache_dir).glob("*cut_short*-cache")
        entry.write_bytes(entry.read_bytes()[:20])
        with warnings.catch_warnings(action="error"):
            assert make()(1) == 2
    finally:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", least)
    assert entry.stat().st_size > 20
