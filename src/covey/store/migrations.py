"""Brings what an earlier format stored up to today's, in memory. The files are never rewritten.

Arrays are stored by their paths in a tree, so renaming or adding a field needs a step here.
"""

import re
from typing import Any

from covey.store.tensors import Contents, Tensors, by_name
from covey.types import Tree

_RENAMED_IN_2 = {
    r"(^|/)senses/moments/": r"\1preprocessor/stats/",
    r"^situation/": "rollout_state/",
    r"/(\d+)/senses/": r"/\1/history/",
    r"/(state|value)_moments/": r"/\1_stats/",
    r"/owed$": "/steps_since_update",
}


def upgrade_header(contents: Contents) -> dict[str, Any]:
    """A policy's header."""
    header = contents.header
    if contents.format < 2:
        header = {"teams": _teams_from_1(header["lineup"]), "steps": header["steps"]}
    return header


def upgrade_tensors(contents: Contents, skeleton: Tree) -> Tensors:
    """The arrays of a policy or a checkpoint. `skeleton` is the tree that they are to fill."""
    tensors, wanted = contents.tensors, by_name(skeleton)
    if contents.format < 2:
        # A user's own learner may have fields of the same names, and those haven't changed.
        tensors = {n if n in wanted else _name_from_1(n): x for n, x in tensors.items()}
    return tensors


def _teams_from_1(lineup: dict[str, Any]) -> dict[str, Any]:
    players = [
        each | {"source": each["source"] and _teams_from_1(each["source"])}
        for each in lineup["members"]
    ]
    return {"spec": lineup["spec"], "players": players}


def _name_from_1(name: str) -> str:
    for old, new in _RENAMED_IN_2.items():
        name = re.sub(old, new, name)
    return name
