"""Trials as Ray tasks. Each task supervises a trial's process, as a local sweep's threads do."""

import logging
import os
import signal
import site
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from secrets import token_hex
from typing import Any

from covey.errors import InputError, RunError
from covey.studies.board import Board
from covey.studies.study import Failures, Runner, in_processes
from covey.studies.supervise import Listener, TrialLost, supervise
from covey.studies.sweep.file import RaySettings
from covey.studies.trial import Trial
from covey.system import machine
from covey.training.recorder import History
from covey.training.signals import Stop

# The second keeps a cluster on one machine on the loopback address, on Linux too.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}  # Ray's num_gpus=0 hides none
SAVING_SECONDS = 120
HOMES = ("HOME", "USERPROFILE")


@contextmanager
def running(
    address: str | None, settings: RaySettings, folder: Path, here: Runner = in_processes
) -> Iterator[Runner]:
    """Trains on Ray, or without an address `here`. Ray can be joined only once."""
    if not address:
        yield here
        return
    if not find_spec("ray"):
        raise InputError("--ray needs covey's ray extra: pip install '.[ray]'.")
    # A file in the study's folder, which every node sees. No other driver's can be taken for it.
    flag = folder.absolute() / f".stop-{token_hex(4)}"
    with ExitStack() as stack:
        stack.callback(lambda: flag.unlink() if flag.exists() else None)
        connect = cache(lambda: stack.enter_context(_connected(address)))
        yield partial(_on_ray, connect, address == "local", settings, flag)


def _on_ray(
    connect: Callable[[], tuple[Any, dict[str, str]]],
    is_local: bool,
    settings: RaySettings,
    flag: Path,
    trials: Sequence[Trial],
    board: Board,
    stop: Stop,
) -> Failures:
    failures, (ray, home) = {}, connect()
    offered = ray.cluster_resources()
    if is_local and (settings.cpus > offered["CPU"] or settings.gpus > offered.get("GPU", 0)):
        raise InputError("A trial asks for more than this machine has. Lower [ray] cpus or gpus.")
    variables = home | ({} if settings.gpus else NO_GPU)
    task = ray.remote(_train).options(
        num_cpus=settings.cpus,
        num_gpus=settings.gpus,
        max_retries=settings.retries,
        retry_exceptions=[TrialLost],
    )
    waiting = {task.remote(trial, flag, variables): trial.name for trial in trials}
    while waiting and not stop.is_set():
        for done in ray.wait(list(waiting), timeout=0.5)[0]:
            name = waiting.pop(done)
            try:
                ray.get(done)
            except ray.exceptions.RayError as error:
                failures[name] = str(getattr(error, "cause", None) or error)
            board.end(name, "FAILED" if name in failures else "done")
    if waiting:
        flag.touch()
        ray.wait(list(waiting), num_returns=len(waiting), timeout=SAVING_SECONDS)
    return failures


def _train(trial: Trial, flag: Path, variables: dict[str, str]) -> None:
    if not flag.parent.is_dir():
        raise RunError(
            f"A Ray node can't see {flag.parent}. All nodes must share it, at this path."
        )
    stop = Stop()

    def watch(history: History, total: int) -> None:
        if flag.exists():
            stop.set()

    if not flag.exists():
        supervise(trial, Listener(watch), stop, variables)


def local_variables(home: str) -> dict[str, str]:
    """For a Ray with another home folder, whose workers must still find our packages."""
    packages = {"PYTHONUSERBASE": site.getuserbase(), "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
    return PRIVATE | packages | {"RAY_worker_niceness": "0"} | dict.fromkeys(HOMES, home)


@contextmanager
def _connected(address: str) -> Iterator[tuple[Any, dict[str, str]]]:
    """Ray, and the variables that trials need back."""
    home: dict[str, str] = {}
    options: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as blank:
        changed = {}
        if address == "local":
            # Even with usage reports off, Ray asks the cloud providers' metadata services where
            # it is, unless it finds a cluster config in the home folder. So it gets a blank one.
            Path(blank, "ray_bootstrap_config.yaml").write_text("{}")
            home = dict.fromkeys(HOMES, str(Path.home()))
            changed = local_variables(blank)
            options = {
                "include_dashboard": False,
                "num_cpus": machine.cores(),
                "_node_ip_address": "127.0.0.1",
            }
            options["object_store_memory"] = 2**27  # only configs pass through it
        on_term = signal.getsignal(signal.SIGTERM)
        with _variables(changed), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "os.fork")  # JAX's; Ray's forks only start programs
            import ray

            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise InputError(f"Can't reach Ray at {address}: {error}") from None
        try:
            signal.signal(signal.SIGTERM, on_term)  # Ray's own would exit at once
            yield ray, home
        finally:
            ray.shutdown()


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
