"""The program that a trial's process runs. It reports to `supervise`, in trial.py."""

import os
import pickle
import queue
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from threading import Thread
from time import monotonic
from typing import IO, Any

from covey.config.plan import plan_run
from covey.errors import InputError, Interrupted, RunError
from covey.experiments.trial import REGISTRIES, Trial
from covey.hosts.serve import read_messages, send, take_streams
from covey.store.folder import RunFolder
from covey.training import launch
from covey.training.progress import Display
from covey.training.recorder import History
from covey.training.signals import Stop, stop_requests

REPORT_SECONDS = 0.5
PATIENCE = 300  # seconds for a process that lost its parent to save this trial, and let go


class Parent(Display):
    def __init__(self, calls: IO[bytes], replies: IO[bytes], stop: Stop) -> None:
        self._replies, self._reported = replies, 0.0
        self._inbox: queue.SimpleQueue = queue.SimpleQueue()
        Thread(target=self._listen, args=(calls, stop), daemon=True).start()

    def _listen(self, calls: IO[bytes], stop: Stop) -> None:
        read_messages(calls, self._inbox)
        stop.set()

    def tell(self, *message: Any) -> None:
        with suppress(OSError):  # without a parent, there is still a checkpoint to save
            send(self._replies, message)

    def update(self, history: History, total: int) -> None:
        if monotonic() - self._reported > REPORT_SECONDS or history.logged_steps >= total:
            self._reported = monotonic()
            self.tell("progress", replace(history, rows=history.rows[-1:], sums={}), total)

    def call_back(self, figures: dict[str, Any]) -> bool:
        self.tell("evaluation", figures)
        return bool(self._inbox.get())


def train(trial: Trial, parent: Parent, calls_back: bool, stop: Stop) -> None:
    folder, config = RunFolder(trial.path), trial.config
    for _ in range(PATIENCE):
        if stop.is_set():
            return
        with suppress(InputError), folder.locked(patience=1):
            break
    if config and not folder.config.exists():
        plan = plan_run(config.algorithm, config.environment, config.model_dump())
        session = launch.starting(plan, trial.path)
    else:
        session = launch.resuming(folder, None, trial.environment)
    with session as loop:
        loop.run(parent, parent.call_back if calls_back else None, stop)


def main() -> None:
    calls, replies = take_streams()
    sys.path[:], job = pickle.load(calls)
    with stop_requests() as stop:
        parent, failure = Parent(calls, replies, stop), None
        try:
            trial, registries, calls_back = pickle.loads(job)
            for ours, theirs in zip(REGISTRIES, registries, strict=True):
                ours.update(theirs)
            train(trial, parent, calls_back, stop)
        except Interrupted:
            failure = "It was interrupted, with a checkpoint saved."
        except (InputError, RunError) as error:
            failure = str(error)
        except Exception:
            failure = traceback.format_exc()
        parent.tell("end", failure)
    sys.stdout.flush()
    os._exit(0)  # the listening thread would hold up an orderly exit


if __name__ == "__main__":
    main()
