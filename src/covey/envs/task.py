"""What the catalogue knows of a built-in environment, and of a family of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from covey.envs.base import Env
from covey.settings.base import Settings


@dataclass(frozen=True)
class Task:
    summary: str
    settings: type[Settings]
    make: Callable[[Any], Env]  # from its settings


@dataclass(frozen=True)
class Family:
    find: Callable[[str], Task | None]
    listed: Sequence[str]  # where names follow a pattern, the well-known ones
