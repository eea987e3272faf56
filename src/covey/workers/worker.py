"""Calls the methods of an object, such as `Copies`, in a worker process or in this one."""

import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from covey.errors import CoveyError, InputError, RunError
from covey.hosts.served import set_up
from covey.system.processes import wire
from covey.system.processes.child import Child, Died, Failed, Silent
from covey.system.sources import PINNED

START_SECONDS = 60.0  # on top of the time limit, for importing and making the environments
CLOSE_SECONDS = 2.0
Answer = Callable[[], Any]  # waits for a call's result


class EnvironmentFailed(RunError):
    """An environment raised, or its workers can't be kept alive. The learners' state is sound."""


class WorkerLost(Exception):
    """A worker died or hung. The message says which."""


class Worker(Protocol):
    def call(self, seconds: float, method: str, *arguments: Any) -> Answer:
        """Start a call, which may take so many seconds."""

    def close(self) -> None: ...

    def kill(self) -> None: ...


@contextmanager
def starting(python: str) -> Iterator[dict[str, str]]:
    """Give the environment variables for a new worker, and explain a `python` that won't run."""
    variables = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | os.environ
    if Path(python).is_absolute():  # its simulator may call programs that were installed with it
        variables["PATH"] = f"{Path(python).parent}{os.pathsep}{variables.get('PATH', '')}"
    try:
        yield variables
    except OSError as error:
        if not python:
            raise
        raise InputError(f"run.python={python} can't be run: {error.strerror}.") from None


def failure(message: str, blames_input: bool) -> CoveyError:
    if blames_input:
        return InputError(message)
    return EnvironmentFailed(f"The environment raised an error:\n{message}")


def timed_out(seconds: float) -> WorkerLost:
    return WorkerLost(f"didn't answer in {seconds:g} s (run.worker_timeout)")


class Process:
    """Holds the result of `make()` in a child process, which ends when this one does.

    Its answers must be waited for in the order of their calls.
    """

    def __init__(self, make: bytes, seed: int, python: str) -> None:
        with starting(python) as variables:
            served = wire.dumps(partial(set_up, make, seed, PINNED))
            self._child = Child(__name__, served, variables, python=python)
        self.kill, self._grace = self._child.kill, START_SECONDS

    def call(self, seconds: float, method: str, *arguments: Any) -> Answer:
        self._child.call(method, *arguments)
        return partial(self._answer, seconds)

    def close(self) -> None:
        self._child.call("close")
        with suppress(Silent, Died, Failed):
            while self._child.answer(CLOSE_SECONDS) is not None:
                pass  # an answer to an earlier call
        self.kill()

    def _answer(self, seconds: float) -> Any:
        grace, self._grace = self._grace, 0
        try:
            return self._child.answer(seconds + grace)
        except Silent:
            raise timed_out(seconds) from None
        except Died as death:
            raise WorkerLost(str(death)) from None
        except Failed as error:
            raise failure(str(error), error.blames_input) from None


class InProcess:
    """Keeps the result of `make()` in this process."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._target = make()

    def call(self, seconds: float, method: str, *arguments: Any) -> Answer:
        return partial(self._run, method, arguments)

    def close(self) -> None:
        self._target.close()

    kill = close

    def _run(self, method: str, arguments: tuple) -> Any:
        try:
            return getattr(self._target, method)(*arguments)
        except InputError:
            raise
        except Exception as error:
            raise failure(traceback.format_exc(), blames_input=False) from error
