"""The program that a worker process runs: it answers its parent's calls on some copies.

Messages are pickled over the standard streams. They pass only between covey's own processes.
"""

import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from typing import IO, Any


def read_messages(stream: IO[bytes], inbox: queue.SimpleQueue) -> None:
    """Pass on each message, and None when the other side has gone."""
    try:
        with stream:
            while True:
                inbox.put(pickle.load(stream))
    except (EOFError, OSError, ValueError, pickle.UnpicklingError):
        inbox.put(None)


def send(stream: IO[bytes], message: Any) -> None:
    stream.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    stream.flush()


def end_with_parent(lifeline: int) -> None:
    """When the pipe that the parent holds closes, end this process and all that it started."""
    if sys.platform == "win32":
        return  # there, only the thread that reads calls stands guard
    # A process, not a thread: an environment that hangs in C code never lets a thread run.
    if os.fork() == 0:
        os.close(0)
        os.close(1)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)
    os.close(lifeline)


def _read_calls(calls: IO[bytes], inbox: queue.SimpleQueue) -> None:
    read_messages(calls, inbox)
    os._exit(0)


def take_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Keep standard input and output for messages."""
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # An environment that prints, or reads, must not touch the messages.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return calls, replies


def main() -> None:
    end_with_parent(int(sys.argv.pop()))
    calls, replies = take_streams()
    sys.path[:], seed, pickled = pickle.load(calls)

    import random

    import numpy as np

    random.seed(seed)  # for environments that draw from the global generators
    np.random.seed(seed)
    inbox: queue.SimpleQueue = queue.SimpleQueue()
    threading.Thread(target=_read_calls, args=(calls, inbox), daemon=True).start()
    try:
        copies = pickle.loads(pickled)()
        for method, arguments in iter(inbox.get, None):
            send(replies, ("result", getattr(copies, method)(*arguments)))
    except Exception:
        send(replies, ("error", traceback.format_exc()))


if __name__ == "__main__":
    main()
