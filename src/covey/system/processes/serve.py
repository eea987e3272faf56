"""The program that a child process runs: it makes one object, and answers its parent's calls on it.

Messages are pickled over the standard streams. They pass only between covey's own processes.
"""

import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NoReturn


def read_messages(stream: IO[bytes], inbox: queue.SimpleQueue) -> None:
    """Pass on each message, and None when the other side has gone."""
    try:
        with stream:
            while True:
                inbox.put(pickle.load(stream))
    except (EOFError, OSError, ValueError, pickle.UnpicklingError):
        inbox.put(None)


def send(stream: IO[bytes], *message: Any) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    with suppress(OSError, ValueError):  # the other side's end is found out by reading
        stream.write(data)
        stream.flush()


class Parent:
    """The child's handle on the process that started it."""

    def __init__(self, calls: IO[bytes], replies: IO[bytes]) -> None:
        self.when_gone: Callable[[], Any] = _end
        self._replies, self._inbox = replies, queue.SimpleQueue[Any]()
        threading.Thread(target=self._listen, args=(calls,), daemon=True).start()

    def send(self, kind: str, *content: Any) -> None:
        send(self._replies, kind, *content)

    def receive(self) -> Any:
        """The next message, or None from the moment that the parent has gone."""
        if (message := self._inbox.get()) is None:
            self._inbox.put(None)
        return message

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of the parent's listener, and wait for its result."""
        self.send("ask", method, arguments)
        return (self.receive() or [None])[0]

    def _listen(self, calls: IO[bytes]) -> None:
        read_messages(calls, self._inbox)
        self.when_gone()


def end_with_parent(lifeline: int, patience: int) -> None:
    """When the pipe that the parent holds closes, end this process and all that it started."""
    if sys.platform == "win32":
        return  # there, only the thread that reads calls stands guard
    guarded = os.getpid()
    # A process, not a thread: an environment that hangs in C code never lets a thread run.
    if os.fork() == 0:
        os.close(0)
        os.close(1)
        os.read(lifeline, 1)
        deadline = time.monotonic() + patience
        while os.getppid() == guarded and time.monotonic() < deadline:
            time.sleep(0.05)
        os.killpg(0, signal.SIGKILL)
    os.close(lifeline)


def take_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Keep standard input and output for messages."""
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # An environment that prints, or reads, must not touch the messages.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return calls, replies


def _end() -> NoReturn:
    os._exit(0)  # the listening thread would hold up an orderly exit


def main() -> None:
    _, lifeline, patience = sys.argv[1:]
    del sys.argv[1:]
    end_with_parent(int(lifeline), int(patience))
    calls, replies = take_streams()
    try:
        sys.path[:], make = pickle.load(calls)
    except EOFError:
        return
    # These wait until now, since covey may be only on the parent's path.
    from covey.errors import CoveyError, InputError
    from covey.system.streams import forgiving_streams

    parent = Parent(calls, replies)
    with forgiving_streams():
        try:
            served = pickle.loads(make)(parent)
            for method, arguments in iter(parent.receive, None):
                parent.send("result", getattr(served, method)(*arguments))
        except CoveyError as error:
            parent.send("error", str(error), isinstance(error, InputError))
        except Exception:
            parent.send("error", traceback.format_exc(), False)
    _end()


if __name__ == "__main__":
    main()
