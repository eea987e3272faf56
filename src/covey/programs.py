"""Whole programs, which are kept between runs, so that a second run needn't even trace them.

JAX's own cache is keyed by what was traced. This one is keyed by all that tracing depends on, so
it is used only where all of that is known: see `keeping`.
"""

import os
import pickle
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import jax
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from covey.provenance import known_source
from covey.system import machine
from covey.system.compiler import XLA_OPTIONS, cache_folder

_LIBRARIES = "jax", "jaxlib", "equinox", "optax", "numpy"
_VARIABLES = "XLA_", "EQX_", "NPROC"
_subject = ContextVar[str | None]("subject", default=None)


@contextmanager
def keeping(subject: str | None) -> Iterator[None]:
    """Keep the programs that are called within. None keeps none.

    `subject` must tell all that they depend on, other than covey's code and their arguments.
    """
    is_plain = jax.default_backend() == "cpu" and jax.device_count() == 1
    token = _subject.set(subject if is_plain else None)
    try:
        yield
    finally:
        _subject.reset(token)


class Program:
    """`jax.jit` with the CPU's widest vectors. It can't be nested. Static arguments go by name."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._jit = partial(jax.jit, compiler_options=XLA_OPTIONS, **options)
        self._function, self._jitted = function, self._jit(function)
        self._ready: dict[tuple, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any, **static: Any) -> Any:
        if not (subject := _subject.get()):
            return self._jitted(*arguments, **static)
        use = subject, *static.items()
        if use in self._ready:
            with suppress(TypeError):  # its arguments are of other shapes this time
                return self._ready[use](*arguments)
        self._ready[use] = self._kept(subject, arguments, static)
        return self._ready[use](*arguments)

    def _kept(self, subject: str, arguments: tuple, static: dict[str, Any]) -> Callable[..., Any]:
        """A note names the code, by what was traced. So many notes may share one compiling."""
        if not ((source := known_source()) and (folder := cache_folder())):
            return partial(self._jitted, **static)
        kinds = [jax.typeof(leaf) for leaf in jax.tree.leaves(arguments)]
        given, name = jax.tree.structure((arguments, {})), self._function.__qualname__
        note = folder / _name_for(source, subject, name, static, given, kinds)
        with suppress(Exception):  # it is missing or damaged, and is made anew
            code, results = pickle.loads(_read(note))
            return deserialize_and_load(_read(folder / code), given, jax.tree.structure(results))

        def kept(*arguments: Any) -> Any:
            return self._function(*arguments, **static)

        lowered: Any = self._jit(kept, static_argnames=()).lower(*arguments)
        code, results = _name_for(lowered.as_text(), kinds, XLA_OPTIONS), lowered.out_tree
        # A tree stands for its structure, in which Equinox has objects that don't survive pickling.
        _write(note, pickle.dumps((code, results.unflatten(range(results.num_leaves)))))
        with suppress(Exception):
            return deserialize_and_load(_read(folder / code), given, results)
        with _past_jax_cache():
            compiled = lowered.compile()
        _write(folder / code, serialize(compiled)[0])
        return compiled


@contextmanager
def _past_jax_cache() -> Iterator[None]:
    """A program that was read from there can't be stored again. So `kept` is never put there."""
    option = "jax_persistent_cache_min_compile_time_secs"
    before = jax.config.values[option]
    jax.config.update(option, float("inf"))
    try:
        yield
    finally:
        jax.config.update(option, before)


def _name_for(*facts: Any) -> str:
    surroundings = (
        [sys.version, *(getattr(sys.modules.get(name), "__version__", "") for name in _LIBRARIES)],
        [machine.processor(), machine.cores()],
        sorted(item for item in jax.config.values.items() if "cache" not in item[0]),
        sorted(item for item in os.environ.items() if item[0].startswith(_VARIABLES)),
    )
    return f"covey-{sha256(repr((facts, surroundings)).encode()).hexdigest()}-cache"


def _read(path: Path) -> bytes:
    os.utime(path)  # for `trim_cache`
    return zlib.decompress(path.read_bytes())  # which checks the content too


def _write(path: Path, content: bytes) -> None:
    own = path.with_name(f"{os.getpid()}-{path.name}")  # seeds may write one program at once
    with suppress(OSError):  # a full disk costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        own.write_bytes(zlib.compress(content, 1))
        own.replace(path)
