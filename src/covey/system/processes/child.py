"""The parent's handle on a fresh Python process, and on the object that it serves."""

import os
import pickle
import queue
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from threading import Thread
from time import monotonic
from typing import IO, Any

from covey.system.importing import users_search_path
from covey.system.processes import boot, wire

EXIT_SECONDS = 2.0


class Silent(Exception):
    """The child hasn't answered yet."""


class Died(Exception):
    """The child ended without an answer."""


class Failed(Exception):
    """The call raised. The message is covey's own, or else a traceback."""

    def __init__(self, message: str, blames_input: bool) -> None:
        super().__init__(message)
        self.blames_input = blames_input


class Spawned(subprocess.Popen):
    """A fresh Python that serves an object over `streams`, once it has been sent a `greeting`.

    Unlike multiprocessing's, it doesn't import the user's main script. Its own process group keeps
    Ctrl-C from it, and lets us end what it starts. If we die, it has `patience` seconds to end.
    """

    def __init__(
        self, name: str, streams: int, variables: Mapping[str, str], patience: int, python: str
    ) -> None:
        watched, lifeline = os.pipe()
        self._lifeline = os.fdopen(lifeline, "wb")
        apart: dict[str, Any] = {"start_new_session": True, "pass_fds": [watched]}
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        command = [python or sys.executable, boot.__file__, name, str(watched), str(patience)]
        try:
            super().__init__(command, stdin=streams, stdout=streams, env=variables, **apart)
        finally:
            os.close(watched)

    def kill(self) -> None:
        """End it now, with all that it started."""
        if self._lifeline.closed:
            return
        with suppress(OSError):
            if sys.platform == "win32":
                super().kill()
            else:
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()
        self._lifeline.close()


def greeting(make: bytes, path: Sequence[str], keeps_own_path: bool) -> bytes:
    """Returns a child's first message. `make` is a pickled function from `Parent` to its object.

    Modules are looked for in `path`, after any own path. A Python that is too old can read this.
    """
    return pickle.dumps((keeps_own_path, list(path), make), 3)


class Child(Spawned):
    """A spawned process that is called through pipes."""

    stdin: IO[bytes]

    def __init__(
        self,
        name: str,
        make: bytes,
        variables: Mapping[str, str],
        patience: int = 0,
        python: str = "",
    ) -> None:
        super().__init__(name, subprocess.PIPE, variables, patience, python)
        self._inbox = queue.SimpleQueue[Any]()
        Thread(target=wire.read_messages, args=(self.stdout, self._inbox.put), daemon=True).start()
        path = users_search_path() if python else sys.path
        wire.write(self.stdin, greeting(make, path, bool(python)))

    def call(self, method: str, *arguments: Any) -> None:
        wire.send(self.stdin, method, arguments)

    def answer(self, seconds: float, listener: Any = None) -> Any:
        """Waits for the oldest call's result. Meanwhile, the child may call on `listener`."""
        deadline = monotonic() + seconds
        while True:
            try:
                message = self._inbox.get(timeout=max(deadline - monotonic(), 0))
            except queue.Empty:
                raise Silent from None
            match message:
                case ("result", result):
                    return result
                case ("error", text, blames_input):
                    raise Failed(text, blames_input)
                case ("tell", method, arguments):
                    getattr(listener, method)(*arguments)
                case ("ask", method, arguments):
                    wire.send(self.stdin, getattr(listener, method)(*arguments))
                case None:
                    self._inbox.put(None)
                    with suppress(subprocess.TimeoutExpired):
                        self.wait(EXIT_SECONDS)
                    raise Died(f"died with exit status {self.returncode}")

    def hang_up(self) -> None:
        with suppress(OSError):
            self.stdin.close()

    def kill(self) -> None:
        super().kill()
        self.hang_up()
