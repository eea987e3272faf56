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
from covey.studies.study import PROCESS_BYTES, Failures, Runner, in_processes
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
def running(
    address: str | None, settings: RaySettings, folder: Path, here: Runner = in_processes
) -> Iterator[Runner]:
    """Trains on Ray, or without an address `here`. Ray can be joined only once."""
    if not address:
        yield here
        return
    require_ray()
    # A file in the study's folder, which every node sees. No other driver's can be taken for it.
    flag = folder.absolute() / f".stop-{token_hex(4)}"
    with ExitStack() as stack:
        stack.callback(lambda: flag.unlink() if flag.exists() else None)
        connect = cache(lambda: stack.enter_context(connected(address)))
        yield partial(_on_ray, connect, address == LOCAL, settings, flag)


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
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    _require_shared(ray, nodes, flag.with_suffix(".seen"))
    task = ray.remote(
        num_cpus=settings.cpus,
        num_gpus=settings.gpus,
        max_retries=settings.retries,
        retry_exceptions=[TrialLost],
    )(_train)
    most = max((node["Resources"].get("memory", 0) for node in nodes), default=inf)
    waiting = {}
    for trial in trials:  # no more than a node has, or it would wait for ever
        placed = task.options(memory=int(min(trial.size + PROCESS_BYTES, most)))
        waiting[placed.remote(trial, flag, variables)] = trial.name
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


def _train(trial: Trial, flag: Path, variables: dict[str, str]) -> None:
    if not flag.parent.is_dir():  # it has joined since the start
        raise RunError(f"A Ray node {UNSHARED.format(flag.parent)}")
    stop = Stop()

    def watch(history: History, total: int) -> None:
        if flag.exists():
            stop.set()

    if not flag.exists():
        supervise(trial, Listener(watch), stop, variables)
