"""Trials as Ray tasks. Each task supervises a trial's process, as a local sweep's threads do."""

import logging
import os
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from covey.errors import InputError, RunError
from covey.experiments.board import Board
from covey.experiments.study import Failures, cores
from covey.experiments.sweep.file import RaySettings
from covey.experiments.trial import Trial, TrialLost, supervise
from covey.training.progress import Display
from covey.training.recorder import History
from covey.training.signals import Stop

# The second keeps a cluster on one machine on the loopback address, on Linux too.
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
SAVING_SECONDS = 120
HOMES = ("HOME", "USERPROFILE")


def check_ray() -> None:
    if not find_spec("ray"):
        raise InputError("--ray needs covey's ray extra: pip install '.[ray]'.")


def on_ray(
    address: str, settings: RaySettings, trials: Sequence[Trial], board: Board, stop: Stop
) -> Failures:
    failures, flag = {}, _stop_flag(trials[0])
    flag.unlink(missing_ok=True)
    with _connected(address) as (ray, home):
        offered = ray.cluster_resources()
        if address == "local" and (
            settings.cpus > offered["CPU"] or settings.gpus > offered.get("GPU", 0)
        ):
            raise InputError(
                "A trial asks for more than this machine has. Lower [ray] cpus or gpus."
            )
        task = ray.remote(_train).options(
            num_cpus=settings.cpus,
            num_gpus=settings.gpus,
            max_retries=settings.retries,
            retry_exceptions=[TrialLost],
        )
        waiting = {task.remote(trial, home): trial.name for trial in trials}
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


def _stop_flag(trial: Trial) -> Path:
    """A file in the sweep's folder, which every node sees."""
    return trial.path.parent.parent / ".stop"


def _train(trial: Trial, home: dict[str, str]) -> None:
    flag, stop = _stop_flag(trial), Stop()
    if not flag.parent.is_dir():
        raise RunError(
            f"A Ray node can't see {flag.parent}. All nodes must share it, at this path."
        )
    os.environ.update(home)
    if not flag.exists():
        supervise(trial, _Watcher(flag, stop), None, stop)


class _Watcher(Display):
    def __init__(self, flag: Path, stop: Stop) -> None:
        self._flag, self._stop = flag, stop

    def update(self, history: History, total: int) -> None:
        if self._flag.exists():
            self._stop.set()


@contextmanager
def _connected(address: str) -> Iterator[tuple[Any, dict[str, str]]]:
    """Ray, and the variables that its tasks must put back."""
    home: dict[str, str] = {}
    options: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as blank:
        changed = {}
        if address == "local":
            # Even with usage reports off, Ray asks the cloud providers' metadata services where
            # it is, unless it finds a cluster config in the home folder. So it gets a blank one.
            Path(blank, "ray_bootstrap_config.yaml").write_text("{}")
            home = dict.fromkeys(HOMES, str(Path.home()))
            changed = PRIVATE | {"RAY_worker_niceness": "0"} | dict.fromkeys(HOMES, blank)
            options = {
                "include_dashboard": False,
                "num_cpus": cores(),
                "_node_ip_address": "127.0.0.1",
            }
            options["object_store_memory"] = 2**27  # only configs pass through it
        on_term = signal.getsignal(signal.SIGTERM)
        with _variables(changed):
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
