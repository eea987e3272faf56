"""Standard output and error, such that neither a closed pipe nor a user's text can end a run."""

import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import TextIOWrapper
from typing import Any

from covey.errors import printable

NO_READER = (errno.EPIPE, errno.EIO, errno.EINVAL)  # of a pipe, a terminal, and a pipe on Windows


class Forgiving:
    """A stream that drops what is written once its reader has gone."""

    def __init__(self, stream: Any, clean: Callable[[str], str] = str) -> None:
        self._stream, self._clean = stream, clean

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._forgiving():
            self._stream.write(self._clean(text))
        return len(text)

    def flush(self) -> None:
        with self._forgiving():
            self._stream.flush()

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in NO_READER:
                raise
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def forgiving_streams() -> Iterator[None]:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    results: Any = Forgiving(sys.stdout, printable)
    progress: Any = Forgiving(sys.stderr)  # a progress bar has escape codes of its own
    try:
        with redirect_stdout(results), redirect_stderr(progress):
            yield
    finally:
        results.flush()
