"""The script that starts a child process. Its Python may have no covey installed."""

import importlib.util
import os
import pickle
import signal
import sys
import time
from pathlib import Path
from typing import IO, Any

OLDEST_PYTHON = 3, 10
HERE = Path(__file__).resolve().parent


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


def take_streams() -> "tuple[IO[bytes], IO[bytes]]":
    """Keep standard input and output for messages."""
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # An environment that prints, or reads, must not touch the messages.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return calls, replies


def import_covey() -> None:
    """Imports covey by its path, since the packages beside it may be for another Python."""
    spec: Any = importlib.util.spec_from_file_location("covey", HERE.parents[1] / "__init__.py")
    sys.modules["covey"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["covey"])


def unfit() -> str:
    """Returns why this Python can't run a worker, or "" if it can."""
    if sys.version_info < OLDEST_PYTHON:
        version = sys.version.split()[0]
        return f"{sys.executable} is Python {version}, and workers need 3.10 or later."
    return "" if importlib.util.find_spec("numpy") else f"{sys.executable} needs NumPy installed."


def main() -> None:
    _, lifeline, patience = sys.argv[1:]
    del sys.argv[1:]
    end_with_parent(int(lifeline), int(patience))
    calls, replies = take_streams()
    try:
        keeps_own_path, path, make = pickle.load(calls)
    except EOFError:
        return
    own = [each for each in sys.path if Path(each).resolve() != HERE]
    sys.path[:] = own + path if keeps_own_path else path
    reason = unfit()
    if reason:
        pickle.dump(("error", reason, True), replies)
        replies.flush()
        return
    import_covey()
    importlib.import_module("covey.system.processes.serve").serve(calls, replies, make)


if __name__ == "__main__":
    main()
