"""How covey has JAX compile: XLA's options, JAX's cache, and what suits each kind of device."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from platformdirs import user_cache_path

from covey.system import machine

# A GPU is shared with the processes of seeds and trials. JAX would take three quarters at once.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# XLA counts the machine's cores, and a container's quota would throttle that many threads.
if machine.cores() < (os.cpu_count() or 1):
    os.environ.setdefault("NPROC", str(machine.cores()))

LARGEST_CACHE = 2**29  # bytes
# This option replaces the flag, so it repeats any passes that the user has disabled.
_DISABLED = re.findall(r"--xla_disable_hlo_passes=(\S+)", os.environ.get("XLA_FLAGS", ""))
CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": ",".join([*_DISABLED, "cse_barrier_expander"]),  # for `computed`
}
if jax.lib.__version__ == "0.10.2":
    # It gets a product wrong if it fuses it with a sum: https://github.com/jax-ml/jax/issues/39103
    CPU_OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def unused_card() -> list[str]:
    """Returns a note if there is an NVIDIA card that JAX can't use, unless it was turned off."""
    turned_off = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or (
        jax.config.values["jax_platforms"] == "cpu"
    )
    if turned_off or not (on_cpu() and machine.has_nvidia_card()):
        return []
    return [
        "This machine has an NVIDIA card that JAX can't use, so training is on the CPU. Install "
        "covey's cuda extra, and check that nvidia-smi shows CUDA 13 or later."
    ]


def program(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` with XLA's options. Those are for a whole program, so it can't be nested."""
    return jax.jit(function, compiler_options=CPU_OPTIONS if on_cpu() else {}, **options)


def computed(x: Array) -> Array:
    """Returns `x`, and has a CPU compute it whole before it goes on.

    XLA would compute it within each sum or slice that reads it, and often not vectorise those.
    """
    return jax.lax.optimization_barrier(x) if on_cpu() else x


def branch(condition: Array | bool, if_true: Callable, if_false: Callable, *arguments: Any) -> Any:
    """As `jax.lax.cond`. An accelerator computes both, since its host would wait to choose."""
    if on_cpu():
        return jax.lax.cond(condition, if_true, if_false, *arguments)
    results = if_true(*arguments), if_false(*arguments)
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), *results)


def repeat(count: Array, most: int, body: Callable[[Array, Any], Any], start: Any) -> Any:
    """As `jax.lax.fori_loop` from 0. An accelerator makes `most` trips, for the same reason."""

    def trip(i: Array, carried: Any) -> Any:
        return branch(i < count, lambda: body(i, carried), lambda: carried)

    if on_cpu():
        return jax.lax.fori_loop(jnp.int32(0), count, body, start)
    return jax.lax.fori_loop(np.int32(0), np.int32(most), trip, start)


@contextmanager
def single_precision() -> Iterator[None]:
    """Keeps JAX to 32 bits, whatever JAX_ENABLE_X64 says. It is a decorator too."""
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
    """Returns `x`, or where seeds are vmapped, the largest of theirs.

    The result is not batched. So a branch on it stays a branch, and a write at it stays a slice.
    """
    return x


across_seeds.def_vmap(lambda size, batched, x: (x.max(0) if batched[0] else x, False))
