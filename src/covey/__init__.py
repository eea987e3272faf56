"""covey trains teams of reinforcement-learning agents.

The names below and those in `covey.extend` are the public interface. All else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from covey.errors import CoveyError, InputError, Interrupted, RunError

if TYPE_CHECKING:
    from covey.api import (
        Policy,
        Run,
        Seeds,
        compare,
        load,
        make,
        open,
        train,
        trust,
        view,
        write_episodes,
    )

__version__ = "0.1.0"
__all__ = [
    "CoveyError",
    "InputError",
    "Interrupted",
    "Policy",
    "Run",
    "RunError",
    "Seeds",
    "compare",
    "load",
    "make",
    "open",
    "train",
    "trust",
    "view",
    "write_episodes",
]


def __getattr__(name: str) -> Any:
    # JAX takes a second to import, which `covey --help` and worker processes must not pay.
    if name in __all__:
        return getattr(import_module("covey.api"), name)
    raise AttributeError(f"module 'covey' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
