"""What the catalogue knows of a built-in environment, and of a family of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from covey.envs.base import Env
from covey.settings.base import Settings
from covey.settings.text import Table


@dataclass(frozen=True)
class Task:
    summary: str
    settings: type[Settings]
    make: Callable[[Any], Env]  # from its settings
    # For a task whose settings say who plays: (teams, env, self_play) gives new (teams, env).
    assign_sides: Callable[[Table, Table, bool], tuple[Table, Table]] | None = None


@dataclass(frozen=True)
class Family:
    find: Callable[[str], Task | None]
    listed: Sequence[str]  # where names follow a pattern, the well-known ones
