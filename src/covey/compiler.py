"""How covey uses JAX: its random keys, its compiler, and the cache of compiled programs."""

import os
from collections.abc import Callable
from enum import IntEnum
from typing import Any

import jax
import numpy as np
from jax import Array
from platformdirs import user_cache_path

# A GPU is shared with the processes of seeds and trials. JAX would take three quarters at once.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

Integer = int | np.integer | Array


class Purpose(IntEnum):
    """Each has its own stream of keys, so evaluating or saving more often can't change training."""

    START = 1
    COLLECT = 2
    LEARN = 3
    MONITOR = 4  # the evaluations during training
    EVALUATE = 5  # those after it, which therefore play other episodes


def key_for(seed: Integer, purpose: Purpose, number: Integer = 0) -> Array:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(seed), int(purpose)), number)


def seeds_for(seed: int, purpose: Purpose, number: int, count: int) -> list[int]:
    """Seeds for environments in Python. Asking for more leaves the first ones as they were."""
    return np.random.default_rng([seed, purpose, number]).integers(2**63, size=count).tolist()


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` for a whole program, with the CPU's widest vectors. It can't be nested."""
    return jax.jit(function, compiler_options={"xla_cpu_prefer_vector_width": 512}, **options)


def use_compilation_cache() -> None:
    """Keep compiled programs between runs, unless the user has told JAX where to."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = user_cache_path("covey") / "compiled"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            return  # a read-only home costs only time
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
