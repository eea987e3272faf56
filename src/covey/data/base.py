"""What a file of episodes offers, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from covey.errors import InputError
from covey.system import machine
from covey.types import EnvSpec

GIB = 2**30


class Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        """The array's size in bytes."""
        return prod(self.shape) * self.dtype.itemsize


class DataFile(ABC):
    """A file of episodes. It gives arrays on demand, named as a record's, with a row a step."""

    path: Path
    spec: EnvSpec | None = None  # unless it doesn't say what its spaces are

    @abstractmethod
    def has(self, name: str) -> bool: ...

    @abstractmethod
    def read(self, name: str) -> np.ndarray: ...

    @abstractmethod
    def close(self) -> None: ...

    def place(self, name: str, row: int | None = None) -> str:
        """Describes where the user will find an array or its row in the file."""
        return name if row is None else f"{name}, row {row},"

    def fault(self, name: str, row: int | None, what: str) -> InputError:
        return InputError(f"In {self.path}, {self.place(name, row)} {what}.")

    def refuse(self, name: str, wrong: np.ndarray, what: str) -> None:
        """Raise an error for the first row in which anything is `wrong`."""
        if wrong.any():
            raise self.fault(name, int(wrong.reshape(len(wrong), -1).any(1).argmax()), what)

    def check_size(self, headers: Mapping[str, Header]) -> None:
        """Refuses arrays that wouldn't fit in memory. A small file may unpack to any size."""
        total, room = sum(header.size for header in headers.values()), machine.memory()
        if total > room:
            name = max(headers, key=lambda name: headers[name].size)
            raise InputError(
                f"{self.path} would unpack to {total / GIB:,.1f} GiB, and this machine has "
                f"{room / GIB:,.1f} GiB. Its largest array is {name}, of shape "
                f"{headers[name].shape}. Use fewer episodes."
            )
