"""The parent's handle on some copies, or their inspection: in a worker process, or in this one."""

import os
import queue
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import cloudpickle

from covey.errors import InputError, RunError
from covey.hosts import serve
from covey.hosts.interpreter import Interpreter

START_SECONDS = 60.0  # on top of the time limit, for importing and making the environments
CLOSE_SECONDS = 2.0


class EnvironmentFailed(RunError):
    """An environment raised, or its workers can't be kept alive. The learners' state is sound."""


class WorkerLost(Exception):
    """A worker died or hung. The message says which."""


def pack(make: object) -> bytes:
    try:
        return cloudpickle.dumps(make)
    except Exception as error:
        raise InputError(
            f"The environment can't be sent to a worker process ({error}). Set run.workers=0."
        ) from error


class Worker:
    """What `make` makes, in a process of its own, which ends when this one does."""

    def __init__(self, make: Callable[[], Any], seed: int) -> None:
        start = (sys.path, seed, pack(make))
        watched, self._lifeline = os.pipe()
        variables = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | os.environ
        self.process = Interpreter([serve.__file__, str(watched)], variables, [watched])
        os.close(watched)
        self._grace = START_SECONDS
        self.process.tell(start)

    def call(self, method: str, *arguments: Any) -> None:
        self.process.tell((method, arguments))

    def answer(self, seconds: float) -> Any:
        try:
            reply = self.process.inbox.get(timeout=seconds + self._grace)
        except queue.Empty:
            raise WorkerLost(f"didn't answer in {seconds:g} s (run.worker_timeout)") from None
        self._grace = 0
        if reply is None:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(CLOSE_SECONDS)
            raise WorkerLost(f"died with exit status {self.process.returncode}")
        if reply[0] == "error":
            raise EnvironmentFailed(f"The environment raised an error:\n{reply[1]}")
        return reply[1]

    def close(self) -> None:
        if self.process.stdin.closed:
            return
        self._grace = 0
        self.call("close")
        with suppress(WorkerLost, EnvironmentFailed):
            while self.answer(CLOSE_SECONDS) is not None:
                pass  # an answer to an earlier call
        self.kill()

    def kill(self) -> None:
        if self.process.stdin.closed:
            return
        with suppress(OSError):
            if sys.platform == "win32":
                self.process.kill()
            else:
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._lifeline)
        self.process.hang_up()


class InProcess:
    """Answers as a worker does, without a process of its own."""

    def __init__(self, make: Callable[[], Any], seed: int) -> None:
        self._copies = make()

    def call(self, method: str, *arguments: Any) -> None:
        self._call = method, arguments

    def answer(self, seconds: float) -> Any:
        method, arguments = self._call
        try:
            return getattr(self._copies, method)(*arguments)
        except Exception as error:
            message = f"The environment raised an error:\n{traceback.format_exc()}"
            raise EnvironmentFailed(message) from error

    def close(self) -> None:
        self._copies.close()

    kill = close
