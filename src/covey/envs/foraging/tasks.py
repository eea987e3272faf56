"""Foraging tasks under the names that lbforaging gives them."""

import re
from functools import partial

from covey.envs.foraging.env import Field, ForagingEnv, ForagingSettings
from covey.envs.task import Family, Task
from covey.errors import prefaced

_NAME = re.compile(r"Foraging(-2s)?-(\d{1,9})x\2-(\d{1,9})p-(\d{1,9})f(-coop)?(?:-v3)?")
_BENCHMARK = (
    "8x8-2p-2f-coop",
    "2s-8x8-2p-2f-coop",
    "10x10-3p-3f",
    "2s-10x10-3p-3f",
    "15x15-3p-5f",
    "15x15-4p-3f",
    "15x15-4p-5f",
)


def _find(name: str) -> Task | None:
    if not (match := _NAME.fullmatch(name)):
        return None
    near, side, players, foods, coop = match.groups()
    sizes = {"side": side, "players": players, "foods": foods, "sight": 2 if near else side}
    with prefaced(f"In {name}:"):
        field = Field.parse(sizes | {"coop": bool(coop)})
    summary = f"{players} players gather {foods} foods"
    if coop:
        summary += ", which none can lift alone"
    if near:
        summary += ", and see 2 cells far"
    return Task(summary + ".", ForagingSettings, partial(ForagingEnv, field))


FORAGING = Family(_find, [f"Foraging-{name}-v3" for name in _BENCHMARK])
