"""The `covey` command: it parses, calls the library, and prints. JAX is imported only on demand."""

import gc
import sys
import warnings
from typing import Any, NoReturn

from covey.errors import CoveyError, InputError


def main(arguments: list[str] | None = None) -> NoReturn:
    gc.set_threshold(20_000)  # importing and tracing make many objects that are here to stay
    if arguments is None:  # an environment that parses the command line must not find our flags
        arguments, sys.argv[2:] = sys.argv[1:], []
    import typer

    from covey.cli.commands import app

    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            status = app(arguments, prog_name="covey", standalone_mode=False)
        except CoveyError as error:
            _fail(f"error: {error}", 2 if isinstance(error, InputError) else 1)
        except (KeyboardInterrupt, typer.Abort):
            _fail("Interrupted.", 130)
        except OSError as error:
            if not error.filename:
                raise
            _fail(f"error: Can't use {error.filename}: {error.strerror}.", 2)
        except Exception as error:
            if not hasattr(error, "format_message"):  # the parser's errors have no public class
                raise
            _fail(f"error: {error.format_message()} See covey --help.", 2)
    sys.exit(status or 0)


def _fail(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
