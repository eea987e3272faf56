"""Warehouse tasks under the names that rware gives them."""

import re
from functools import partial

from covey.envs.task import Family, Task
from covey.envs.warehouse.env import WarehouseEnv, WarehouseSettings

_NAME = re.compile(r"rware-(tiny|small|medium|large)-([1-9]|1\d)ag(-easy|-hard|)(?:-v2)?")
_BLOCKS = {"tiny": (1, 3), "small": (2, 3), "medium": (2, 5), "large": (3, 5)}  # down and across
_REQUESTS = {"-easy": 2, "": 1, "-hard": 0.5}  # for each robot


def _find(name: str) -> Task | None:
    if not (match := _NAME.fullmatch(name)):
        return None
    size, robots = match[1], int(match[2])
    requests = int(robots * _REQUESTS[match[3]])
    summary = f"{robots} robots fetch shelves in a {size} warehouse, {requests} requested at once."
    make = partial(WarehouseEnv, _BLOCKS[size], robots, requests)
    return Task(summary, WarehouseSettings, make)


WAREHOUSE = Family(_find, [f"rware-{name}-v2" for name in ("tiny-2ag", "tiny-4ag", "small-4ag")])
