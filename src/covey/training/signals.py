"""Turns Ctrl-C and the signals that end a job into a request, which the loop then meets."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from covey.system import stopping

# A scheduler sends one of these some time before a job's limit.
WARNINGS = [] if sys.platform == "win32" else [signal.SIGUSR1, signal.SIGUSR2]
INTERRUPTED = 130  # the exit status
_REPORT_STOP = ContextVar[Callable[[str], None] | None]("report_stop", default=None)


@contextmanager
def owning_the_process(say: Callable[[str], None]) -> Iterator[None]:
    """Let a stop end the process, if nothing would be lost. A user's own program is never ended."""
    token = _REPORT_STOP.set(say)
    try:
        yield
    finally:
        _REPORT_STOP.reset(token)


class Stop(threading.Event):
    at_once = False  # without waiting for a checkpoint

    def __init__(self) -> None:
        super().__init__()
        self._say, self._lock = _REPORT_STOP.get(), threading.RLock()
        self._tidy_up: Callable[[], str] | None = None

    def set(self) -> None:
        super().set()
        with self._lock:
            if self._tidy_up and self._say:
                try:
                    self._say(self._tidy_up())
                finally:
                    os._exit(INTERRUPTED)  # nothing else gets out of XLA's compiler

    @contextmanager
    def all_saved(self, tidy_up: Callable[[], str]) -> Iterator[None]:
        """Lets a stop end the process within. `tidy_up` is called first, and gives a message."""
        self._tidy_up = tidy_up
        try:
            if self.is_set():
                self.set()
            yield
        finally:
            with self._lock:
                self._tidy_up = None


@contextmanager
def stop_requests() -> Iterator[Stop]:
    """Gives a `Stop` that signals set. A second Ctrl-C doesn't wait, as every write is atomic."""
    stop, received = Stop(), list[int]()

    def handle(number: int, frame: Any) -> None:
        received.append(number)
        if len(received) > 1 and number == signal.SIGINT:
            stop.at_once = True
            raise KeyboardInterrupt
        # Only the flag: the rest of `set` may wait for a lock that this thread holds.
        threading.Event.set(stop)

    def pass_on(number: int, handler: Callable[..., Any]) -> None:
        if number in received:
            handler(number, None)

    with ExitStack() as undo:
        undo.callback(stopping.REQUESTS.remove, stop)
        stopping.REQUESTS.append(stop)
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM, *WARNINGS]
            if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
                numbers.append(signal.SIGHUP)  # unless under nohup
            for number in numbers:
                before = signal.signal(number, handle)
                if number in WARNINGS and callable(before):  # such as submitit's, which requeues
                    undo.callback(pass_on, number, before)
                undo.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
            if _REPORT_STOP.get():
                undo.enter_context(_listening_in_a_thread(numbers, stop))
        yield stop


@contextmanager
def _listening_in_a_thread(numbers: Collection[int], stop: Stop) -> Iterator[None]:
    """Sets `stop` from a thread, since Python's handlers wait while XLA compiles."""
    reader, writer = socket.socketpair()

    def listen() -> None:
        with reader:
            while heard := reader.recv(1):
                if heard[0] in numbers:
                    stop.set()
                    with suppress(OSError):
                        print("Stopping, once the work so far is saved.", file=sys.stderr)

    threading.Thread(target=listen, daemon=True).start()
    with writer:
        writer.setblocking(False)
        before = signal.set_wakeup_fd(writer.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)
            writer.shutdown(socket.SHUT_WR)  # a forked process may hold it open
