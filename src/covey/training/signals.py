"""Turns Ctrl-C, SIGTERM and SIGHUP into a request, which the loop meets between iterations."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

INTERRUPTED = 130  # the exit status
_LAST_WORDS = ContextVar[Callable[[str], None] | None]("last_words", default=None)


@contextmanager
def owning_the_process(say: Callable[[str], None]) -> Iterator[None]:
    """Let a stop end the process, if nothing would be lost. A user's own program is never ended."""
    token = _LAST_WORDS.set(say)
    try:
        yield
    finally:
        _LAST_WORDS.reset(token)


class Stop(threading.Event):
    at_once = False  # without waiting for a checkpoint

    def __init__(self) -> None:
        super().__init__()
        self._say, self._turn = _LAST_WORDS.get(), threading.RLock()
        self._farewell: Callable[[], str] | None = None

    def set(self) -> None:
        super().set()
        with self._turn:
            if self._farewell and self._say:
                try:
                    self._say(self._farewell())
                finally:
                    os._exit(INTERRUPTED)  # nothing else gets out of XLA's compiler

    @contextmanager
    def all_saved(self, farewell: Callable[[], str]) -> Iterator[None]:
        """Within, a stop needn't wait. `farewell` tidies up, and says where the run stands."""
        self._farewell = farewell
        try:
            if self.is_set():
                self.set()
            yield
        finally:
            with self._turn:
                self._farewell = None


@contextmanager
def stop_requests() -> Iterator[Stop]:
    """A second Ctrl-C doesn't wait. That is safe too, since every write is atomic."""
    stop, received = Stop(), list[int]()

    def handle(number: int, frame: Any) -> None:
        received.append(number)
        if len(received) > 1 and number == signal.SIGINT:
            stop.at_once = True
            raise KeyboardInterrupt
        # Only the flag: the rest of `set` may wait for a lock that this thread holds.
        threading.Event.set(stop)

    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            numbers = [signal.SIGINT, signal.SIGTERM]
            if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
                numbers.append(signal.SIGHUP)  # unless under nohup
            for number in numbers:
                before = signal.signal(number, handle)
                undo.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
            if _LAST_WORDS.get():
                undo.enter_context(_answering(numbers, stop))
        yield stop


@contextmanager
def _answering(numbers: Collection[int], stop: Stop) -> Iterator[None]:
    """Python's handlers wait for XLA, which may compile for a minute. A thread needn't."""
    ear, mouth = socket.socketpair()

    def listen() -> None:
        with ear:
            while heard := ear.recv(1):
                if heard[0] in numbers:
                    stop.set()
                    with suppress(OSError):
                        print("Stopping, once the work so far is saved.", file=sys.stderr)

    threading.Thread(target=listen, daemon=True).start()
    with mouth:
        mouth.setblocking(False)
        before = signal.set_wakeup_fd(mouth.fileno())
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)
            mouth.shutdown(socket.SHUT_WR)  # a forked process may hold it open
