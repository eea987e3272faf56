"""A fresh Python process, and the messages to and from it."""

import queue
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from threading import Thread
from typing import IO, Any

from covey.hosts.serve import read_messages, send


class Interpreter(subprocess.Popen):
    """Unlike multiprocessing's, it doesn't import the user's main script.

    Its own process group keeps Ctrl-C from it, and lets us end what it starts.
    """

    stdin: IO[bytes]

    def __init__(
        self, arguments: Sequence[str], variables: Mapping[str, str], inherits: Sequence[int] = ()
    ) -> None:
        apart: dict[str, Any] = {"start_new_session": True, "pass_fds": inherits}
        if sys.platform == "win32":
            apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        command, pipe = [sys.executable, "-P", *arguments], subprocess.PIPE
        super().__init__(command, stdin=pipe, stdout=pipe, env=variables, **apart)
        self.inbox: queue.SimpleQueue = queue.SimpleQueue()  # None comes last
        Thread(target=read_messages, args=(self.stdout, self.inbox), daemon=True).start()

    def tell(self, message: Any) -> None:
        with suppress(OSError, ValueError):  # its end is found out by reading
            send(self.stdin, message)

    def hang_up(self) -> None:
        with suppress(OSError):
            self.stdin.close()
