"""The `covey` command: it parses, calls the library, and prints. JAX is imported only on demand."""

import atexit
import gc
import sys
import warnings
from typing import Any, NoReturn

from covey.errors import CoveyError, InputError, printable, warning_line
from covey.system.streams import forgiving_streams
from covey.training.signals import INTERRUPTED, owning_the_process


def main(arguments: list[str] | None = None) -> NoReturn:
    gc.set_threshold(100_000)  # importing and tracing make many objects that are here to stay
    if arguments is None:  # an environment that parses the command line must not find our flags
        arguments, sys.argv[2:] = sys.argv[1:], []
        atexit.register(gc.freeze)  # Python's last collection would only hold up the exit
    with forgiving_streams(), owning_the_process(_say), warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            status = _run(arguments)
        except CoveyError as error:
            _fail(f"error: {error}", 2 if isinstance(error, InputError) else 1)
        except KeyboardInterrupt:
            _fail("Interrupted.", INTERRUPTED)
        except OSError as error:
            if not error.filename:
                raise
            _fail(f"error: Can't use {error.filename}: {error.strerror}.", 2)
        except Exception as error:
            if not hasattr(error, "format_message"):  # the parser's errors have no public class
                raise
            _fail(f"error: {error.format_message()} See covey --help.", 2)
    sys.exit(status or 0)


def _run(arguments: list[str]) -> int | None:
    import typer

    from covey.cli.commands import app

    try:
        return app(arguments, prog_name="covey", standalone_mode=False)
    except typer.Abort:
        raise KeyboardInterrupt from None


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def _fail(message: str, status: int) -> NoReturn:
    _say(message)
    sys.exit(status)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say(warning_line(message))
