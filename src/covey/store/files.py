"""Writes that either happen whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from safetensors import SafetensorError

from covey.errors import InputError, RunError

PARTIAL = ".partial"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        reason = getattr(error, "strerror", None) or error
        raise RunError(f"Can't write {path}: {reason}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a path to write, which then takes the place of `path` in one step."""
    partial = path.with_name(f".{path.stem}{PARTIAL}{path.suffix}")
    try:
        with writing(path):
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def check_suffix(path: Path, *suffixes: str) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Can't write {path.name}: the file must end in {' or '.join(suffixes)}.")


@contextmanager
def creating_in(folder: Path) -> Iterator[None]:
    """Reports a failure to create something as wrong input, since the user chose the place."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Can't write in {folder}: {error.strerror}.") from None


def make_folder(path: Path) -> None:
    with creating_in(path):
        path.mkdir(parents=True, exist_ok=True)
