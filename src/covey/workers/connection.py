"""Joins a Ray cluster, or starts a private one on this machine."""

import logging
import os
import signal
import site
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from covey.errors import InputError, require_extra
from covey.system import machine

LOCAL = "local"
# The second keeps a cluster on one machine on the loopback address, on Linux too.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
HOMES = ("HOME", "USERPROFILE")
LONGEST_TMPDIR = 30  # Ray makes sockets deep within it, and a socket's path is at most 103 bytes


def require_ray() -> None:
    require_extra("--ray", "ray", "ray")


def local_variables(home: str) -> dict[str, str]:
    """The environment variables of a private Ray that has another home folder but our packages."""
    packages = {"PYTHONUSERBASE": site.getuserbase(), "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
    return PRIVATE | packages | {"RAY_worker_niceness": "0"} | dict.fromkeys(HOMES, home)


@contextmanager
def connected(address: str, **options: Any) -> Iterator[tuple[Any, dict[str, str]]]:
    """Join Ray, and yield it with the variables that restore its processes' home folder.

    `options` go to `ray.init`.
    """
    require_ray()
    home: dict[str, str] = {}
    with ExitStack() as stack:
        changed = {}
        if address == LOCAL:
            # Even with usage reports off, Ray asks the cloud providers' metadata services where
            # it is, unless it finds a cluster config in the home folder. So it gets a blank one.
            blank = stack.enter_context(tempfile.TemporaryDirectory())
            Path(blank, "ray_bootstrap_config.yaml").write_text("{}")
            home, changed = dict.fromkeys(HOMES, str(Path.home())), local_variables(blank)
            options |= {"include_dashboard": False, "num_cpus": machine.cores()}
            options |= {"_node_ip_address": "127.0.0.1", "object_store_memory": 2**28}
            if len(os.fsencode(tempfile.gettempdir())) > LONGEST_TMPDIR and os.name == "posix":
                short = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
                options["_temp_dir"] = stack.enter_context(short)
        on_term = signal.getsignal(signal.SIGTERM)
        with _variables(changed), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "os.fork")  # JAX's; Ray's forks only start programs
            import ray

            if ray.is_initialized():
                raise InputError("covey joins Ray itself. Call ray.shutdown() first.")
            stack.callback(ray.shutdown)
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise InputError(f"Can't reach Ray at {address}: {error}") from None
        signal.signal(signal.SIGTERM, on_term)  # Ray's own would exit at once
        yield ray, home


@contextmanager
def _variables(changed: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in changed if name in os.environ}
    os.environ.update(changed)
    try:
        yield
    finally:
        for name in changed:
            del os.environ[name]
        os.environ.update(before)
