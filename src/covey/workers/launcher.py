"""Decides where a worker runs: in this process, in one of its own, or on a cluster."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import cloudpickle

from covey.errors import InputError
from covey.hosts.recipe import Recipe
from covey.hosts.rules import Rule
from covey.hosts.served import Function
from covey.system.processes import wire
from covey.workers import cluster
from covey.workers.worker import InProcess, Process, Worker, WorkerLost

OPENING_SECONDS = 1800.0


def pack(value: object, python: str = "") -> bytes:
    """Pickle a value for a worker. Lambdas and notebooks' classes can't go to another `python`."""
    try:
        return wire.dumps(value) if python else cloudpickle.dumps(value)
    except Exception as error:
        raise InputError(
            f"The environment can't be sent to a worker process ({error}). Set run.workers=0."
        ) from error


class _ByValue:
    """Unpickles as the value that it wraps, which plain pickle might not be able to send."""

    def __init__(self, value: object, python: str) -> None:
        self._packed = pack(value, python)

    def __reduce__(self) -> tuple:
        return pickle.loads, (self._packed,)


class Launcher:
    """Starts workers. If `workers` is 0 and the environment can be made here, they stay here."""

    def __init__(self, recipe: Recipe, workers: int) -> None:
        self._python, self._cluster = recipe.python, cluster.in_use()
        self.on_cluster = bool(self._cluster)
        self.is_apart = bool(workers or self._python or self._cluster)
        self._cpus = self._cluster.cpus_for_each(max(workers, 1)) if self._cluster else 0

    def start(self, make: Callable[[], Any], seed: int, replaces: bool = False) -> Worker:
        if not self.is_apart:
            return InProcess(make)
        packed = pack(make, self._python)
        if self._cluster:  # the CPUs of a lost node are gone, and the run shouldn't wait for more
            return self._cluster.start(packed, seed, self._python, 0 if replaces else self._cpus)
        return Process(packed, seed, self._python)

    def sendable(self, rules: Sequence[Rule]) -> Any:
        """Wrap rules so that they can be an argument of a call to a worker."""
        if self._python and (given := [rule.name for rule in rules if rule.given]):
            raise InputError(
                f"The rule {given[0]} can't be sent to run.python. Keep it in a file, and name it "
                "as FILE.py:NAME."
            )
        return _ByValue(rules, self._python) if self.is_apart else rules


def where_it_is_made(recipe: Recipe, function: Callable[[], Any]) -> Any:
    """Call `function` where the environment can be made: here, in `run.python` or on a node."""
    if not (launcher := Launcher(recipe, workers=0)).is_apart:
        return function()
    with closing(launcher.start(partial(Function, function), seed=0)) as worker:
        try:
            return worker.call(OPENING_SECONDS, "run")()
        except WorkerLost as loss:
            raise InputError(f"The worker that opened the environment {loss}.") from None
