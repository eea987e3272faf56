"""What a child process does: it makes one object, and answers its parent's calls on it."""

import os
import pickle
import queue
import threading
import traceback
from collections.abc import Callable
from typing import IO, Any, NoReturn

from covey.errors import CoveyError, InputError
from covey.system.processes.wire import read_messages, send
from covey.system.streams import forgiving_streams


class Parent:
    """The child's handle on the process that started it."""

    def __init__(self, calls: IO[bytes], replies: IO[bytes]) -> None:
        self.when_gone: Callable[[], Any] = _end
        self._replies, self._inbox = replies, queue.SimpleQueue[Any]()
        threading.Thread(target=self._listen, args=(calls,), daemon=True).start()

    def send(self, kind: str, *content: Any) -> None:
        send(self._replies, kind, *content)

    def receive(self) -> Any:
        """Returns the next message, or None once the parent has gone."""
        if (message := self._inbox.get()) is None:
            self._inbox.put(None)
        return message

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of the parent's listener, and wait for its result."""
        self.send("ask", method, arguments)
        return (self.receive() or [None])[0]

    def _listen(self, calls: IO[bytes]) -> None:
        read_messages(calls, self._inbox.put)
        self.when_gone()


def _end() -> NoReturn:
    os._exit(0)  # the listening thread would hold up an orderly exit


def serve(calls: IO[bytes], replies: IO[bytes], make: bytes) -> NoReturn:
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
