"""Starts a run's workers on a Ray cluster."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import ceil, floor
from pathlib import Path
from typing import Any

import covey
from covey.workers.connection import connected
from covey.workers.project import pack_files
from covey.workers.remote import NodeActor, Remote


class Cluster:
    def __init__(self, ray: Any) -> None:
        self._ray, self._actor = ray, ray.remote(NodeActor)

    def cpus_for_each(self, workers: int) -> float:
        """Give each worker one CPU, or an equal part of the free ones, so that none has to wait."""
        free = floor(self._ray.available_resources().get("CPU", 0))
        # Ray counts CPUs in ten-thousandths.
        return floor(1e4 / ceil(workers / free)) / 1e4 if free else 0

    def start(self, make: bytes, seed: int, python: str, cpus: float) -> Remote:
        placed = self._actor.options(num_cpus=cpus, scheduling_strategy="SPREAD")
        return Remote(self._ray, placed.remote(), make, seed, python)


_IN_USE = ContextVar[Cluster | None]("cluster", default=None)
in_use = _IN_USE.get


@contextmanager
def joined(address: str, code: Collection[Path]) -> Iterator[None]:
    """Start workers on the cluster inside this block. Its nodes get covey and the user's files."""
    with tempfile.TemporaryDirectory() as mirror:
        pack_files(code, mirror)
        sent = {"working_dir": mirror, "py_modules": [os.fspath(Path(covey.__file__).parent)]}
        with connected(address, runtime_env=sent) as (ray, _):
            token = _IN_USE.set(Cluster(ray))
            try:
                yield
            finally:
                _IN_USE.reset(token)
