"""Calls the methods of an object, such as `Copies`, in a worker process or in this one."""

import os
import pickle
import random
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from covey.errors import InputError, RunError
from covey.system.processes.child import Child, Died, Failed, Silent
from covey.system.sources import PINNED, pin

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
    """Holds the result of `make()` in a child process, which ends when this one does."""

    def __init__(self, make: Callable[[], Any], seed: int) -> None:
        variables = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | os.environ
        child = self._child = Child(
            __name__, pack(partial(_seeded, pack(make), seed, PINNED)), variables
        )
        self.call, self.kill, self._grace = child.call, child.kill, START_SECONDS

    def answer(self, seconds: float) -> Any:
        grace, self._grace = self._grace, 0
        try:
            return self._child.answer(seconds + grace)
        except Silent:
            raise WorkerLost(f"didn't answer in {seconds:g} s (run.worker_timeout)") from None
        except Died as death:
            raise WorkerLost(str(death)) from None
        except Failed as failure:
            if failure.blames_input:
                raise InputError(str(failure)) from None
            raise EnvironmentFailed(f"The environment raised an error:\n{failure}") from None

    def close(self) -> None:
        self.call("close")
        with suppress(Silent, Died, Failed):
            while self._child.answer(CLOSE_SECONDS) is not None:
                pass  # an answer to an earlier call
        self.kill()


def _seeded(make: bytes, seed: int, pinned: dict[str, bytes], parent: object) -> Any:
    pin(pinned)
    random.seed(seed)  # for environments that draw from the global generators, even on import
    np.random.seed(seed)
    return pickle.loads(make)()


class InProcess:
    """Has the interface of a `Worker`, but keeps the result of `make()` in this process."""

    def __init__(self, make: Callable[[], Any], seed: int) -> None:
        self._target = make()

    def call(self, method: str, *arguments: Any) -> None:
        self._call = method, arguments

    def answer(self, seconds: float) -> Any:
        method, arguments = self._call
        try:
            return getattr(self._target, method)(*arguments)
        except InputError:
            raise
        except Exception as error:
            message = f"The environment raised an error:\n{traceback.format_exc()}"
            raise EnvironmentFailed(message) from error

    def close(self) -> None:
        self._target.close()

    kill = close
