"""How covey uses JAX: its random keys, its compiler, and the cache of compiled programs."""

import os
from contextlib import suppress
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array
from jax._src import compilation_cache
from platformdirs import user_cache_path

# A GPU is shared with the processes of seeds and trials. JAX would take three quarters at once.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

Integer = int | np.integer | Array
LARGEST_CACHE = 2**29  # bytes
XLA_OPTIONS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
if jax.lib.__version__ == "0.10.2":
    # It gets a product wrong if it fuses it with a sum: https://github.com/jax-ml/jax/issues/39103
    XLA_OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"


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


def cache_folder() -> Path | None:
    options = jax.config.values
    folder = options["jax_enable_compilation_cache"] and options["jax_compilation_cache_dir"]
    return Path(folder) if folder else None


def use_compilation_cache() -> None:
    """Keep compiled programs between runs, unless the user has told JAX where to."""
    _drop_unreadable_entries()
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = user_cache_path("covey") / "compiled"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            return  # a read-only home costs only time
        trim_cache(folder, LARGEST_CACHE)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def trim_cache(folder: Path, room: int) -> None:
    """Keep the entries last used. JAX's own limit fails on those from before it was set."""
    with suppress(OSError):  # another run may be at it too
        entries = {path: path.stat() for path in folder.glob("*-cache")}
        for path in sorted(entries, key=lambda path: -entries[path].st_mtime):
            if (room := room - entries[path].st_size) < 0:
                path.unlink()


@cache
def _drop_unreadable_entries() -> None:
    """JAX warns of an entry that was cut short, never replaces it, and offers no hook."""
    if not (read := getattr(compilation_cache, "get_executable_and_time", None)):
        return

    def read_or_drop(key: str, *arguments: Any, **options: Any) -> Any:
        entry = Path(cache_folder() or "", f"{key}-cache")
        try:
            found = read(key, *arguments, **options)
        except Exception:
            entry.unlink(missing_ok=True)
            return None, None
        with suppress(OSError):
            os.utime(entry)  # for `trim_cache`
        return found

    compilation_cache.get_executable_and_time = read_or_drop  # type: ignore[assignment]
