"""How covey has JAX compile: XLA's options, JAX's cache, and what vmapped seeds have in common."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import jax
from jax import Array
from platformdirs import user_cache_path

# A GPU is shared with the processes of seeds and trials. JAX would take three quarters at once.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

LARGEST_CACHE = 2**29  # bytes
XLA_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
if jax.lib.__version__ == "0.10.2":
    # It gets a product wrong if it fuses it with a sum: https://github.com/jax-ml/jax/issues/39103
    XLA_OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"

# JAX takes these options only for a whole program, so one can't be called within another.
program = partial(jax.jit, compiler_options=XLA_OPTIONS)


@contextmanager
def single_precision() -> Iterator[None]:
    """covey computes and stores 32 bits, whatever JAX_ENABLE_X64 says. It is a decorator too."""
    with jax.enable_x64(False):
        yield


def use_compilation_cache() -> None:
    """Keep compiled programs between runs, unless the user has told JAX where to."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        with suppress(OSError):  # a read-only home costs only time
            (folder := user_cache_path("covey") / "jax").mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", LARGEST_CACHE)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@jax.custom_batching.custom_vmap
def across_seeds(x: Array) -> Array:
    """`x` itself, or where seeds are vmapped, the largest of theirs.

    The result is not batched. So a branch on it stays a branch, and a write at it stays a slice.
    """
    return x


across_seeds.def_vmap(lambda size, batched, x: (x.max(0) if batched[0] else x, False))
