"""Turns Ctrl-C and SIGTERM into a request, which the loop meets between iterations."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Stop(threading.Event):
    at_once = False  # without waiting for a checkpoint


@contextmanager
def stop_requests() -> Iterator[Stop]:
    """A second Ctrl-C doesn't wait. That is safe too, since every write is atomic."""
    asked = Stop()

    def handle(number: int, frame: Any) -> None:
        if asked.is_set() and number == signal.SIGINT:
            asked.at_once = True
            raise KeyboardInterrupt
        asked.set()

    in_charge = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_charge else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
