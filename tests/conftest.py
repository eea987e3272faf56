import gc
import os
from importlib.metadata import version

# Tests are tiny, so their time goes into compiling. Child processes inherit this.
if not os.environ.get("COVEY_FULL_SPEED"):
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    os.environ["NPROC"] = "1"  # two test processes share the cores, so XLA's threads only contend
    loops = "simplify-while-loops,while-loop-invariant-code-motion,while-loop-constant-sinking"
    os.environ["XLA_FLAGS"] = f"--xla_disable_hlo_passes={loops}"  # a fifth of the compiling
    if version("jaxlib").startswith("0.10."):  # its older code generator is three times as quick
        os.environ["XLA_FLAGS"] += (
            " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
        )
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
os.environ["JAX_PLATFORMS"] = os.environ.get("COVEY_TEST_PLATFORM", "cpu")
os.environ["SDL_VIDEODRIVER"] = "dummy"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every child process compiles covey again

import pytest
from hypothesis import settings

gc.set_threshold(100_000)  # tracing makes many objects that are here to stay
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache for all the tests of a run, apart from the user's own."""
    import jax

    base = tmp_path_factory.getbasetemp()
    folder = str((base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.05"
    os.environ["XDG_STATE_HOME"] = f"{folder}-state"
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@pytest.fixture(scope="session", autouse=True)
def blank_curves():
    """A curve and its levels are a third of a tiny run's time. Child processes make theirs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("covey.training.recorder.write_curve", lambda path, *_: path.touch())
        patch.setattr("covey.training.session.measure_levels", lambda *_: {})
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def spread_run(tmp_path_factory):
    """A short finished run. Tests that change it must copy it."""
    from support import FLAT, tiny_run

    return tiny_run("mappo", "simple_spread", FLAT, out=tmp_path_factory.mktemp("spread") / "run")
