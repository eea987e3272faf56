"""Trials as Ray tasks. Each task supervises a trial's process, as a local sweep's threads do."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from math import inf
from pathlib import Path
from secrets import token_hex
from typing import Any

from covey.errors import InputError, RunError
from covey.studies.board import Board
from covey.studies.study import PROCESS_BYTES, Runner, in_processes
from covey.studies.supervise import Listener, TrialLost, supervise
from covey.studies.sweep.file import RaySettings
from covey.studies.trial import Trial
from covey.training.recorder import History
from covey.training.signals import Stop
from covey.workers.connection import LOCAL, connected, require_ray

NO_GPU = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}  # Ray's num_gpus=0 hides none
SAVING_SECONDS = 120
UNSHARED = "can't see {}. All nodes must share it, at this path."


@contextmanager
def open_runner(
    address: str | None, settings: RaySettings, folder: Path, here: Runner = in_processes
) -> Iterator[Runner]:
    """Yields a runner that trains on the Ray at `address`, or without an address `here`."""
    if not address:
        yield here
        return
    require_ray()
    # Trials stop when this file appears. Every node sees it, and each driver has its own.
    stop_file = folder.absolute() / f".stop-{token_hex(4)}"
    with ExitStack() as stack:
        stack.callback(lambda: stop_file.unlink() if stop_file.exists() else None)
        # Ray is joined only when the input has been checked, and it can be joined only once.
        connect = cache(lambda: stack.enter_context(connected(address)))
        yield partial(_on_ray, connect, address == LOCAL, settings, stop_file)


def _on_ray(
    connect: Callable[[], tuple[Any, dict[str, str]]],
    is_local: bool,
    settings: RaySettings,
    stop_file: Path,
    trials: Sequence[Trial],
    board: Board,
    stop: Stop,
) -> None:
    ray, home = connect()
    offered = ray.cluster_resources()
    if is_local and (settings.cpus > offered["CPU"] or settings.gpus > offered.get("GPU", 0)):
        raise InputError("A trial asks for more than this machine has. Lower [ray] cpus or gpus.")
    variables = home | ({} if settings.gpus else NO_GPU)
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    _require_shared(ray, nodes, stop_file.with_suffix(".seen"))
    task = ray.remote(
        num_cpus=settings.cpus,
        num_gpus=settings.gpus,
        max_retries=settings.retries,
        retry_exceptions=[TrialLost],
    )(_train)
    most = max((node["Resources"].get("memory", 0) for node in nodes), default=inf)
    waiting = {}
    for trial in trials:
        # A task that asked for more memory than any node has would wait for ever.
        placed = task.options(memory=int(min(trial.size + PROCESS_BYTES, most)))
        waiting[placed.remote(trial, stop_file, variables)] = trial.name
    while waiting and not stop.is_set():
        for done in ray.wait(list(waiting), timeout=0.5)[0]:
            name = waiting.pop(done)
            try:
                ray.get(done)
            except ray.exceptions.RayError as error:
                board.failures[name] = str(getattr(error, "cause", None) or error)
            board.end(name)
    if waiting:
        stop_file.touch()
        ray.wait(list(waiting), num_returns=len(waiting), timeout=SAVING_SECONDS)


def _require_shared(ray: Any, nodes: Sequence[dict[str, Any]], token: Path) -> None:
    """Trials write their own folders, so every node must see the study's."""
    on = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy
    look = ray.remote(num_cpus=0)(lambda: token.exists())
    token.touch()
    try:
        asked = [
            look.options(scheduling_strategy=on(x["NodeID"], soft=True)).remote() for x in nodes
        ]
        seen = ray.get(asked)
    finally:
        token.unlink()
    if blind := [node["NodeManagerAddress"] for node, x in zip(nodes, seen, strict=True) if not x]:
        raise InputError(f"The Ray node {blind[0]} {UNSHARED.format(token.parent)}")


def _train(trial: Trial, stop_file: Path, variables: dict[str, str]) -> None:
    if not stop_file.parent.is_dir():  # this node has joined since all were checked
        raise RunError(f"A Ray node {UNSHARED.format(stop_file.parent)}")
    stop = Stop()

    def watch(history: History, total: int) -> None:
        if stop_file.exists():
            stop.set()

    if not stop_file.exists():
        supervise(trial, Listener(watch), stop, variables)
