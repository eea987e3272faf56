"""Spreads copies of an environment over workers, and replaces workers that are lost."""

import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from covey.hosts.copies import StepResult
from covey.hosts.recipe import Recipe
from covey.hosts.rules import Rule
from covey.hosts.served import Shares
from covey.system import stopping
from covey.types import Action, Actions, EnvSpec
from covey.workers.launcher import Launcher
from covey.workers.worker import Answer, EnvironmentFailed, Worker, WorkerLost

ALL_COPIES = slice(None)


class WorkerSettings(NamedTuple):
    workers: int = 0  # 0 steps the copies in this process
    timeout: float = 60.0
    restarts: int = 0


class Share(NamedTuple):
    """The copies that one call steps."""

    start: int
    stop: int
    worker: int
    number: int  # among that worker's shares


class Pool:
    """Resets and steps all copies as one, through the workers that hold them."""

    def __init__(
        self, recipe: Recipe, spec: EnvSpec, copies: int, worker_settings: WorkerSettings, seed: int
    ) -> None:
        self.copies = copies
        self._recipe, self._spec, self._settings = recipe, spec, worker_settings
        self._launcher = Launcher(recipe, min(worker_settings.workers, copies))
        self._random = np.random.default_rng(seed)
        self._restarts, self._closing, self._lock = Counter[int](), False, Lock()
        self._shares = share_out(
            copies, max(worker_settings.workers, 1), recipe.fixed_copies, self._launcher.on_cluster
        )
        self._begun_by: dict[Share, Worker] = {}
        self._workers: list[Worker] = []
        try:
            for i in sorted({share.worker for share in self._shares}):
                self._workers.append(self._start_worker(i))
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Sequence[int], rules: Sequence[Rule] = ()) -> StepResult:
        self._rules = self._launcher.sendable(rules)
        return self._gather({x: self._begin(x, seeds[x.start : x.stop]) for x in self._shares})

    def step(self, actions: Actions, restart: bool, copies: slice = ALL_COPIES) -> StepResult:
        """Step all copies, or one of the `halves`. Two threads may each step a half at once."""
        among, asked = range(self.copies)[copies], {}
        for share in (share for share in self._shares if share.start in among):
            if (worker := self._begun_by[share]) is not self._workers[share.worker]:
                asked[share] = self._begin_anew(share)  # the other half found it lost
                continue
            rows = slice(share.start - among.start, share.stop - among.start)
            own = {
                name: Action(a.discrete[rows], a.continuous[rows]) for name, a in actions.items()
            }
            asked[share] = self._call(worker, share, "step", own, restart)
        return self._gather(asked)

    def pictures(self, copies: Sequence[int]) -> list[np.ndarray | None]:
        """Of some copies, which are in rising order."""
        pictures = []
        for share in self._shares:
            if own := [copy - share.start for copy in copies if share.start <= copy < share.stop]:
                pictures += self._ask(share, "pictures", own)
        return pictures

    def metadata(self) -> dict[str, Any]:
        return self._ask(self._shares[0], "metadata")

    @property
    def halves(self) -> list[slice]:
        """Two parts of the copies that two threads can step apart, or [] if there are none."""
        if self._interleaves:
            middle = next(x.start for x in self._shares if x.number > 0)
        else:
            middle = next(x.start for x in self._shares if x.worker >= len(self._workers) // 2)
        return [slice(0, middle), slice(middle, self.copies)] if middle else []

    def close(self) -> None:
        self._closing, workers, self._workers = True, self._workers, []
        if len(workers) == 1:  # it may be in this process, and belong to this thread
            return workers[0].close()
        with ThreadPoolExecutor(len(workers) or 1) as threads:
            list(threads.map(lambda worker: worker.close(), workers))

    @property
    def _interleaves(self) -> bool:
        """Whether the workers have a share in each half."""
        return self._launcher.on_cluster and self._shares[-1].number > 0

    def _start_worker(self, i: int, replaces: bool = False) -> Worker:
        counts = [share.stop - share.start for share in self._shares if share.worker == i]
        make = partial(Shares, self._recipe, self._spec, counts, self._interleaves)
        return self._launcher.start(make, int(self._random.integers(2**32)), replaces)

    def _call(self, worker: Worker, share: Share, method: str, *arguments: Any) -> Answer:
        return worker.call(self._settings.timeout, "run", share.number, method, *arguments)

    def _ask(self, share: Share, method: str, *arguments: Any) -> Any:
        try:
            return self._call(self._workers[share.worker], share, method, *arguments)()
        except WorkerLost as loss:
            raise EnvironmentFailed(f"The worker that showed the environment {loss}.") from None

    def _begin(self, share: Share, seeds: Sequence[int]) -> Answer:
        worker = self._begun_by[share] = self._workers[share.worker]
        return self._call(worker, share, "reset", seeds, self._rules)

    def _begin_anew(self, share: Share) -> Answer:
        """Start new episodes in a lost worker's share. The broken ones then count as truncated."""
        with self._lock:
            seeds = self._random.integers(2**63, size=share.stop - share.start)
        return self._begin(share, seeds.tolist())

    def _gather(self, asked: dict[Share, Answer]) -> StepResult:
        results: dict[Share, Any] = dict.fromkeys(asked)
        while asked:
            lost = []
            for share, answer in asked.items():
                try:
                    results[share] = answer()
                except WorkerLost as loss:
                    self._replace(share, loss)
                    lost.append(share)
            asked = {share: self._begin_anew(share) for share in lost}
        return StepResult.joined([*results.values()])

    def _replace(self, share: Share, loss: WorkerLost) -> None:
        stopping.leave_if_asked()  # a scheduler signals every process of a job at once
        with self._lock:
            if self._closing:  # the other half has failed
                raise loss
            if (worker := self._begun_by[share]) is not self._workers[share.worker]:
                return  # it was replaced for another of its shares
            worker.kill()
            limit, count = self._settings.restarts, self._restarts[share.worker] + 1
            if count > limit:
                raise EnvironmentFailed(
                    f"A worker {loss}, and the {limit} restarts that run.worker_restarts "
                    "allows are used up."
                ) from None
            self._restarts[share.worker] = count
            warnings.warn(f"A worker {loss}. Restart {count} of {limit}.", stacklevel=1)
            self._workers[share.worker] = self._start_worker(share.worker, replaces=True)


def share_out(copies: int, workers: int, fixed: int, two_each: bool) -> list[Share]:
    """Split the copies into shares, and give each to a worker. A batch of `fixed` size is a share.

    With `two_each`, the shares are dealt round, so that a worker can step its first while the
    actions for its second travel.
    """
    if fixed:
        sizes = [fixed] * ceil(copies / fixed)
    else:
        parts = 2 * workers if two_each and copies >= 2 * workers else min(workers, copies)
        sizes = [len(part) for part in np.array_split(range(copies), parts)]
    count, edges = len(sizes), np.cumsum([0, *sizes]).clip(max=copies).tolist()
    owners = [i % workers if two_each else i * min(workers, count) // count for i in range(count)]
    return [
        Share(edges[i], edges[i + 1], owner, owners[:i].count(owner))
        for i, owner in enumerate(owners)
    ]
