"""Loads the kernels, and says whether a function that is being traced should call them."""

import ctypes
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import jax
import numpy as np
from jax import Array

from covey.errors import InputError
from covey.nn.kernels.build import library_path
from covey.system.compiler import on_cpu

QUICKEST_FIRST = "avx512", "avx2", "neon"
XLA, TARGET = "xla", "covey_kernels"
MOST_WEIGHTS = 300_000  # more would leave the cache, and XLA does large products well
HOW_TO_BUILD = "Install a C++ compiler, and then install covey again."

_asked_for = jax.make_user_context(None)  # JAX traces anew when it changes


def using(instructions: str) -> AbstractContextManager:
    """Trace with the kernels for an instruction set, or for `XLA` with the plain layers."""
    assert instructions == XLA or can_run(instructions)
    return _asked_for(instructions)


def in_use() -> str:
    return _asked_for.value or quickest()


def instructions_for(inputs: Sequence[Array], weights: Sequence[Array]) -> str | None:
    """The instruction set to run these layers with, if the kernels suit them."""
    chosen = in_use()
    usual = all(x.dtype == np.float32 and x.size for x in (*inputs, *weights))
    small = sum(weight.size for weight in weights) <= MOST_WEIGHTS
    return chosen if chosen != XLA and usual and small else None


def choose(setting: str) -> str:
    """What to trace with, for a value of `run.kernels`."""
    if setting == "native" and quickest() == XLA:
        raise InputError(f"run.kernels is native, but {why_not()}")
    return XLA if setting == XLA else quickest()


def slower_path() -> str | None:
    """What to tell a user whose CPU could be quicker."""
    if quickest() != XLA or not on_cpu():
        return None
    return f"Training takes the slower path (run.kernels=xla), since {why_not()}"


def quickest() -> str:
    return next((name for name in QUICKEST_FIRST if on_cpu() and can_run(name)), XLA)


def why_not() -> str:
    if not on_cpu():
        return "covey's kernels are for CPUs, and JAX is using an accelerator."
    if _library() is None:
        return f"covey's kernels weren't built for this installation of JAX. {HOW_TO_BUILD}"
    return "this CPU has neither AVX2 nor NEON."


def can_run(instructions: str) -> bool:
    library = _library()
    return library is not None and bool(library.covey_can_run(instructions.encode()))


def call(
    kernel: str,
    arrays: Sequence[Array],
    shapes: Sequence[tuple[int, int]],
    instructions: str,
    rectified: bool = False,
    normalised: bool = False,
    parts: int = 1,
) -> list[Array]:
    """Every array and result is a float32 matrix. The kernels trust their shapes."""
    results = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    options: dict[str, Any] = {"rectified": rectified, "normalised": normalised}
    options |= {"kernel": kernel, "instructions": instructions, "parts": np.int64(parts)}
    function = jax.ffi.ffi_call(TARGET, results, vmap_method="expand_dims")
    return list(function(*arrays, **options))


def padded(columns: int) -> int:
    """As in native/work.h."""
    return -(-columns // 16) * 16


@cache
def _library() -> ctypes.CDLL | None:
    try:
        library = ctypes.CDLL(str(library_path()))
        jax.devices()  # until XLA has started, it puts off its check of the interface's version
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(library.covey_kernels), "cpu")
    except (OSError, jax.errors.JaxRuntimeError):
        return None
    library.covey_can_run.restype = ctypes.c_bool
    return library
