"""Settings for the built-in environments where the defaults fall short."""

from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from covey.config.twins import mpe2_scenario
from covey.envs.battle.data import BATTLES
from covey.envs.catalogue import BATTLE
from covey.learners.algorithms import find_algorithm
from covey.settings.text import Table, merge, read_toml

_CONDITIONS = ("algorithms", "environments")


@cache
def _entries() -> list[Table]:
    return read_toml(Path(__file__).with_name("presets.toml"))["preset"]


def preset(algorithm: str, environment: str) -> Table:
    """Every entry that applies, the narrower laid over the wider. It may have keys to spare."""
    ranked = sorted(matching(algorithm, environment), key=lambda pair: pair[0])
    return merge(*(table for _, table in ranked))


def matching(algorithm: str, environment: str) -> list[tuple[tuple[int, int], Table]]:
    """Each entry that applies, after how closely it names the environment and the algorithm."""
    lineage, identity = find_algorithm(algorithm).lineage[::-1], _identity(environment)
    found = []
    for entry in _entries():
        names = [len(n.rstrip("*")) for n in entry["environments"] if fnmatchcase(identity, n)]
        kin = [i for i, name in enumerate(lineage, 1) if name in entry.get("algorithms", ())]
        if names and (kin or "algorithms" not in entry):
            table = {key: value for key, value in entry.items() if key not in _CONDITIONS}
            found.append(((max(names), max(kin, default=0)), table))
    return found


def _identity(name: str) -> str:
    """The built-in environment that it is, or is a twin of. A user's own is known only by kind."""
    kind, colon, _ = name.partition(":")
    if kind + colon == BATTLE or kind == "smac":
        return BATTLE
    if colon:
        return mpe2_scenario(name) or kind + colon
    return BATTLE + name if name in BATTLES else name
