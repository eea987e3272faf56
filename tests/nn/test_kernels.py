"""The kernels agree with the plain layers, for every instruction set that this CPU has."""

import ctypes
import os
import shutil
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import cli, flags, newest_checkpoint, same, tiny, tiny_run

import covey
from covey.nn.entities import _attend
from covey.nn.gru import GRU
from covey.nn.kernels import library
from covey.nn.kernels.build import build
from covey.nn.layers import MLP

# sse2 has NEON's tiles, so x86 machines test those too.
SETS = [name for name in (*library.QUICKEST_FIRST, "sse2") if library.can_run(name)]
KEY = jax.random.key(0)
WIDTHS = st.sampled_from([1, 3, 5, 8, 16, 21, 33, 64, 70, 100])
FEW = settings(max_examples=int(os.environ.get("KERNEL_EXAMPLES", 6)))


def filled(make, random, *copies):
    def draw(x):
        return jnp.asarray(normal(random, *copies, *x.shape) / len(x) ** 0.5)

    return jax.tree.map(draw, jax.eval_shape(make))


def normal(random, *shape):
    return random.normal(size=shape).astype(np.float32)


def assert_agree(function, *arguments, wanted):
    """In the result, and in the gradients of the `wanted` arguments."""
    weights = normal(np.random.default_rng(0), *jax.eval_shape(function, *arguments).shape)

    def under(name, *arguments):
        with library.using(name):
            score = lambda *a: (function(*a) * weights).sum()  # noqa: E731
            return jax.tree.leaves((function(*arguments), jax.grad(score, wanted)(*arguments)))

    program = jax.jit(lambda *a: [under(name, *a) for name in ("xla", *SETS)])
    traced = program.trace(*arguments)
    assert all(str(traced.jaxpr).count(f"'{name}'") >= 3 for name in SETS)
    expected, *found = program(*arguments)
    for name, results in zip(SETS, found, strict=True):
        for got, plain in zip(results, expected, strict=True):
            scale = np.abs(np.asarray(plain)).max(initial=0)
            np.testing.assert_allclose(got, plain, atol=2e-5 * scale, err_msg=name)


def test_the_kernels_were_built():
    assert SETS, library.why_not()


@FEW
@given(
    rows=st.integers(1, 130),
    parts=st.lists(WIDTHS, min_size=1, max_size=3),
    widths=st.lists(WIDTHS, min_size=1, max_size=4),
    rectified=st.booleans(),
    layer_norm=st.booleans(),
    axes=st.sampled_from([None, (0, 0), (0, None), (None, 0)]),
    wanted=st.sampled_from([(0,), (1,), (0, 1), (0, 1, 2)]),
)
@example(1003, [21, 0, 7], [64, 70, 5], False, True, (0, None), (0, 1, 2))  # several tasks
@example(59, [3, 33], [100, 21], True, True, (None, 0), (2,))
@example(97, [9], [33, 16, 5], False, False, None, (0, 1))
@example(11, [5, 8], [3], True, False, (0, 0), (0, 2))
@example(50, [5], [21], True, True, None, (0, 1))
def test_the_mlp(rows, parts, widths, rectified, layer_norm, axes, wanted):
    random = np.random.default_rng(rows)
    each_mlp, each_x = ((3,) if axis == 0 else () for axis in axes or (None, None))
    mlp = filled(lambda: MLP([sum(parts), *widths], KEY, layer_norm=layer_norm), random, *each_mlp)
    first, *others = (normal(random, *each_x, rows, width) for width in parts)

    def function(mlp, first, others):
        return mlp((first, *others), rectified)

    mapped = jax.vmap(function, (*axes, axes[1])) if axes else function
    assert_agree(mapped, mlp, first, others, wanted=wanted)


def test_nested_maps_over_different_arguments():
    random = np.random.default_rng(0)
    mlps, x = filled(lambda: MLP([5, 20, 3], KEY), random, 2), normal(random, 7, 3, 5)
    mapped = jax.vmap(jax.vmap(lambda mlp, x: mlp(x), (None, 1)), (0, None))
    assert_agree(mapped, mlps, x, wanted=(0, 1))


@FEW
@given(
    steps=st.integers(1, 6),
    sequences=st.integers(1, 60),
    inputs=WIDTHS,
    width=WIDTHS,
    waits=st.booleans(),
    each=st.booleans(),
)
@example(9, 203, 21, 33, True, False)  # several tasks, of more than one block
@example(3, 7, 64, 64, False, True)
def test_the_gru(steps, sequences, inputs, width, waits, each):
    random, agents = np.random.default_rng(sequences), (2,) if each else ()
    gru = filled(lambda: GRU(inputs, width, KEY), random, *agents)
    memory = normal(random, *agents, sequences, width)
    x = 3 * normal(random, *agents, steps, sequences, inputs)
    fresh, waiting = jnp.asarray(random.random((2, steps, sequences)) < 0.3)

    def function(gru, memory, x):
        return gru(memory, x, fresh, waiting if waits else None)

    assert_agree(jax.vmap(function) if each else function, gru, memory, x, wanted=(0, 1, 2))


@FEW
@given(entities=st.integers(1, 7), sets=st.integers(1, 130), width=WIDTHS, each=st.booleans())
@example(5, 1003, 16, False)  # several tasks
def test_pooling(entities, sets, width, each):
    random, agents = np.random.default_rng(sets), (2,) if each else ()
    codes = normal(random, *agents, entities, 1, sets, 2 * width)
    codes[..., ::3, width:] *= 40  # some scores pass the highest, and some weigh nothing
    present = (random.random((*codes.shape[:-1], 1)) < 0.7).astype(np.float32)
    assert_agree(jax.vmap(_attend) if each else _attend, codes, present, wanted=(0,))


@pytest.mark.parametrize("name", SETS)
def test_nan_is_passed_on_in_its_own_row_and_huge_inputs_saturate(name):
    random = np.random.default_rng(0)
    mlp, gru = filled(lambda: (MLP([3, 5, 2], KEY), GRU(3, 2, KEY)), random)
    x = jnp.array([[np.nan, 0, 0], [1e30, -1e30, 0], [1, 2, 3]])
    with library.using(name):
        outputs = mlp(x), gru(jnp.zeros((3, 2)), x[None], jnp.ones((1, 3), bool))[0]
    for y in outputs:
        assert np.isnan(y).any(1).tolist() == [True, False, False]
    assert abs(outputs[1][1]).max() <= 1


def test_wrong_shapes_never_reach_a_kernel():
    mlp, gru = filled(lambda: (MLP([3, 5, 2], KEY), GRU(3, 2, KEY)), np.random.default_rng(0))
    ones = lambda *shape: jnp.ones(shape)  # noqa: E731
    for call, words in [
        (lambda: mlp(ones(4, 2)), "given 2 inputs"),
        (lambda: mlp((ones(4, 2), ones(3, 1))), "differ in their first axes"),
        (lambda: gru(ones(4, 2), ones(6, 5, 3), ones(6, 5)), "doesn't fit"),
        (lambda: gru(ones(4, 3), ones(6, 4, 3), ones(6, 4)), "given 3 inputs"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


SUMS = """
import hashlib, jax, numpy as np
from covey.nn.torsos import Torso
key, random = jax.random.key(0), np.random.default_rng(0)
torso = Torso([20, 64, 64, 5], True, 1.0, key)
x = random.normal(size=(10, 400, 20)).astype("f")
x[:, ::7] *= 1e-39  # every thread must flush these to zero
fresh, carry = random.random((10, 400)) < 0.1, np.zeros((400, 64), "f")
pull = jax.jit(lambda *a: jax.vjp(lambda t, x: t(carry, x, fresh)[1], *a)[1](x[..., :5]))
for _ in range(30):
    print(hashlib.sha256(b"".join(map(bytes, jax.tree.leaves(pull(torso, x))))).hexdigest())
"""


def test_sums_depend_neither_on_threads_nor_on_timing():
    digests = []
    for threads in "15":
        command, variables = [sys.executable, "-c", SUMS], os.environ | {"NPROC": threads}
        digests += subprocess.check_output(command, env=variables).split()
    assert (len(digests), len(set(digests))) == (60, 1)


def test_a_run_names_its_kernels_and_both_kinds_learn_alike():
    runs = {
        kind: tiny_run("mappo", "simple_spread", {"run.kernels": kind}, steps=100, out=kind)
        for kind in ("auto", "xla")
    }
    assert [run.summary["kernels"] for run in runs.values()] == ["native", "xla"]
    native, plain = (newest_checkpoint(run.path) for run in runs.values())
    assert not same(native, plain)  # their sums differ in order
    for name in filter(lambda name: "/optimiser/" in name, plain):
        np.testing.assert_allclose(native[name], plain[name], atol=1e-6, rtol=1e-3)


def test_without_the_library_a_run_says_so_once_or_is_refused(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(library, "library_path", lambda: tmp_path / "missing.so")
    monkeypatch.setattr(library, "_library", cache(library._library.__wrapped__))
    words = "train", "mappo", "simple_spread", "--steps", 100, *flags(tiny("mappo"))
    status, _, message = cli(capsys, *words, "--set", "run.kernels=native")
    assert (status, "Install a C++ compiler" in message) == (2, True)
    assert not list(tmp_path.iterdir())
    status, _, message = cli(capsys, *words, "--out", "run")
    assert (status, message.count("slower path")) == (0, 1)
    assert covey.open("run").summary["kernels"] == "xla"


def test_kernels_whose_interface_xla_refuses_give_way_to_the_plain_layers(monkeypatch):
    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.POINTER(ctypes.POINTER(ctypes.c_void_p)))
    def handler(frame):
        """XLA asks for its metadata, as in xla/ffi/api/c_api.h. It claims major version 99."""
        ctypes.c_int.from_address(frame[1][3] + 24).value = 99

    monkeypatch.setattr(library.ctypes, "CDLL", lambda _: SimpleNamespace(covey_kernels=handler))
    monkeypatch.setattr(library, "TARGET", "refused")
    monkeypatch.setattr(library, "_library", cache(library._library.__wrapped__))
    assert library.choose("auto") == library.XLA
    assert "slower path" in library.slower_path()


WITH_LIBRARY = """
import sys, pytest
from covey.nn.kernels import library
library.library_path = lambda: sys.argv[1]
sys.exit(pytest.main([sys.argv[2], "-qxs", "-k", "mlp or gru or pool or nested or nan or built"]))
"""


def check_library(path, **variables):
    command = [sys.executable, "-c", WITH_LIBRARY, path, __file__]
    subprocess.run(command, env=os.environ | variables, check=True)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("clang++"), reason="Clang isn't installed")
def test_clang_builds_them_too(monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", "clang++")
    build(tmp_path / "clang.so")
    check_library(tmp_path / "clang.so")


@pytest.mark.slow
def test_they_stay_within_their_arrays_under_address_sanitizer(tmp_path):
    build(tmp_path / "checked.so", ["-g", "-O1", "-fsanitize=address"])
    # JAX throws exceptions, so the sanitizer must find the C++ library as it starts.
    runtimes = (
        subprocess.getoutput(f"c++ -print-file-name={name}.so") for name in ("libasan", "libstdc++")
    )
    variables = {"LD_PRELOAD": " ".join(runtimes), "ASAN_OPTIONS": "detect_leaks=0"}
    variables |= {"KERNEL_EXAMPLES": "30", "COVEY_FULL_SPEED": "1", "NPROC": "2"}
    check_library(tmp_path / "checked.so", **variables)
