"""Spreads copies of an environment over workers, and replaces workers that are lost."""

import pickle
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from covey.hosts.copies import Copies, StepResult
from covey.hosts.recipe import Recipe
from covey.hosts.rules import Rule
from covey.hosts.worker import EnvironmentFailed, InProcess, Worker, WorkerLost, pack
from covey.types import Action, Actions, EnvSpec

ALL_COPIES = slice(None)


class WorkerSettings(NamedTuple):
    workers: int = 0  # 0 steps the copies in this process
    timeout: float = 60.0
    restarts: int = 0


class _ByValue:
    """Arrives in a worker as its value, which may be a lambda, or a class from a notebook."""

    def __init__(self, value: object) -> None:
        self._packed = pack(value)

    def __reduce__(self) -> tuple:
        return pickle.loads, (self._packed,)


class Pool:
    def __init__(
        self, recipe: Recipe, spec: EnvSpec, copies: int, worker_settings: WorkerSettings, seed: int
    ) -> None:
        self.copies = copies
        self._recipe, self._spec, self._settings = recipe, spec, worker_settings
        self._random = np.random.default_rng(seed)
        self._restarts, self._closing = 0, False
        shares = np.array_split(np.arange(copies), min(max(worker_settings.workers, 1), copies))
        self._shares = [slice(int(share[0]), int(share[-1]) + 1) for share in shares]
        self._workers: list[Worker | InProcess] = []
        try:
            for share in self._shares:
                self._workers.append(self._start_worker(share))
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Sequence[int], rules: Sequence[Rule] = ()) -> StepResult:
        self._rules = _ByValue(rules) if self._settings.workers else rules
        for worker, share in zip(self._workers, self._shares, strict=True):
            worker.call("reset", seeds[share], self._rules)
        return self._gather(range(len(self._workers)))

    def step(self, actions: Actions, restart: bool, copies: slice = ALL_COPIES) -> StepResult:
        """Step all copies, or one of the `halves`. Two threads may each step a half at once."""
        among = range(self.copies)[copies]
        workers = [i for i, share in enumerate(self._shares) if share.start in among]
        for i in workers:
            share = slice(self._shares[i].start - among.start, self._shares[i].stop - among.start)
            own = {
                name: Action(a.discrete[share], a.continuous[share]) for name, a in actions.items()
            }
            self._workers[i].call("step", own, restart)
        return self._gather(workers)

    @property
    def halves(self) -> list[slice]:
        """The copies of each half of the workers, if there are several."""
        middle = self._shares[len(self._shares) // 2].start
        return [slice(0, middle), slice(middle, self.copies)] if middle else []

    def close(self) -> None:
        self._closing = True
        while self._workers:
            self._workers.pop().close()

    def _start_worker(self, share: slice) -> Worker | InProcess:
        kind = Worker if self._settings.workers else InProcess
        seed = int(self._random.integers(2**32))
        return kind(partial(Copies, self._recipe, self._spec, share.stop - share.start), seed)

    def _gather(self, workers: Sequence[int]) -> StepResult:
        results = [self._answer(i) for i in workers]
        return results[0] if len(results) == 1 else _concatenate(results)

    def _answer(self, i: int) -> StepResult:
        """Wait for worker `i`. If it is lost, replace it and return the start of new episodes.

        No transition leads into those, so the broken episodes end truncated at their last row.
        """
        while True:
            try:
                return self._workers[i].answer(self._settings.timeout)
            except WorkerLost as loss:
                if self._closing:  # the other half has failed
                    raise
                self._workers[i].kill()
                limit = self._settings.restarts
                self._restarts += 1
                if self._restarts > limit:
                    raise EnvironmentFailed(
                        f"A worker {loss}, and the {limit} restarts that run.worker_restarts "
                        "allows are used up."
                    ) from None
                warnings.warn(
                    f"A worker {loss}. Restart {self._restarts} of {limit}.", stacklevel=1
                )
                share = self._shares[i]
                self._workers[i] = self._start_worker(share)
                seeds = self._random.integers(2**63, size=share.stop - share.start)
                self._workers[i].call("reset", seeds.tolist(), self._rules)


def _concatenate(parts: list[Any]) -> Any:
    first = parts[0]
    if first is None:
        return None
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if isinstance(first, dict):
        return {key: _concatenate([part[key] for part in parts]) for key in first}
    if isinstance(first, list):
        return [item for part in parts for item in part]
    return type(first)(*(_concatenate(list(fields)) for fields in zip(*parts, strict=True)))
