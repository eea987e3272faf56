"""Who is left after a step of a PettingZoo environment."""

from collections.abc import Iterable, Mapping
from typing import Any

from pettingzoo import ParallelEnv


def going_on(env: ParallelEnv, terminated: Mapping, truncated: Mapping) -> list[Any]:
    """The ending is read from the result, since some environments keep ended agents listed."""
    return [a for a in env.agents if not (terminated.get(a) or truncated.get(a))]


def cut_short(
    acted: Iterable[Any], observations: Mapping, terminated: Mapping, truncated: Mapping
) -> list[Any]:
    """Those whose final observation is worth a value."""
    return [a for a in acted if truncated.get(a) and not terminated.get(a) and a in observations]
