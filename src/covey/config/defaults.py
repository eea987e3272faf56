"""What a new run has where the user set nothing, as layers over the settings' own defaults."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from covey.config.file import RunSettings
from covey.envs.source import Source, open_source, preset_name
from covey.learners.algorithms import find_algorithm
from covey.settings.text import Table, merge, read_toml
from covey.spaces.entities import fewest_declared, have_positions
from covey.workers import cluster

LONG_EPISODE = 200
HORIZON_IN_EPISODES, SHORTEST_HORIZON = 4, 100
FEW_ENTITIES = 6
MANY_ENTITIES, MANY_POSITIONS = "many entities", "many positions"
DATA, FROM_A_CLONE = "data", "from a clone"
SUITED_AT_ANY_SIZE = "battle:", "Foraging-"  # by their presets
CONDITIONS = "algorithms", "environments", "compiled_only"  # these say when an entry applies


class Layer(NamedTuple):
    """Some settings, in a config's tables, and where they come from."""

    origin: str
    table: Table


def default_layers(
    algorithm: str, source: Source | None, run: RunSettings, sections: Sequence[str] = ()
) -> list[Layer]:
    """Returns a run's defaults, the weakest first. No source stands for a compiled environment.

    None of them depends on an `algo.*` setting. A user's subclass keeps the defaults that it
    declares itself, and a learner written from scratch gets no `algo.*` value at all.
    `sections` of defaults.toml, such as DATA, go over the rest.
    """
    found = find_algorithm(algorithm)
    keys = found.settings.model_fields.keys() - found.own_keys if found.lineage else set()
    layers = []
    for origin, table in _tables(found.lineage, source, run, sections):
        algo = {key: x for key, x in table.get("algo", {}).items() if key in keys}
        layers.append(Layer(origin, table | {"algo": algo}))
    return layers


def preset(algorithm: str, environment: str) -> Table:
    """Returns all that the presets set for a built-in environment."""
    layers = default_layers(algorithm, open_source(environment, {}), RunSettings())
    return merge(*(table for origin, table in layers if origin == "preset"))


def discount(episode_steps: int) -> float:
    """Returns a discount that keeps over three quarters of an episode's last reward."""
    return 1 - 1 / max(HORIZON_IN_EPISODES * episode_steps, SHORTEST_HORIZON)


def is_crowd(source: Source, run: RunSettings) -> bool:
    """Whether agents see more entities than an MLP learns well from, with no preset for it."""
    is_suited = run.presets and preset_name(source.name).startswith(SUITED_AT_ANY_SIZE)
    return fewest_declared(source.spec) > FEW_ENTITIES and not is_suited


def _tables(
    lineage: list[str], source: Source | None, run: RunSettings, sections: Sequence[str]
) -> Iterator[Layer]:
    compiled = not source or bool(source.compiled)
    limit = source.spec.max_steps if source else 0
    name = preset_name(source.name) if source else ""

    def entries(section: str) -> Iterator[Layer]:
        for entry in _sections()[section]:
            if (
                ("algorithms" not in entry or set(entry["algorithms"]) & set(lineage))
                and any(fnmatchcase(name, pattern) for pattern in entry.get("environments", ["*"]))
                and (compiled or not entry.get("compiled_only"))
            ):
                yield Layer(section, {k: x for k, x in entry.items() if k not in CONDITIONS})

    yield from entries("compiled" if compiled else "Python")
    if not source:
        return
    if source.recipe.steps_at_once:
        yield from entries("batched")
    if cluster.in_use():
        yield from entries("cluster")
    if source.spec.images and not compiled:
        yield from entries("images")
    if compiled and (not limit or limit > LONG_EPISODE):
        yield from entries("long episodes")
    if limit:
        yield Layer("episode length", {"algo": {"gamma": discount(limit)}})
    if run.vary and not source.recipe.steps_at_once:
        yield from entries("varied")
    if source.heavy:
        yield from entries("real game")
    for origin, table in entries("preset") if run.presets else ():
        if not compiled:  # its copies are for the compiled twin
            table.pop("run", None)
        if run.self_play or not (compiled or source.heavy):  # its steps are for another task
            table.pop("steps", None)
        yield Layer(origin, table)
    if is_crowd(source, run):
        yield from entries(MANY_ENTITIES)
        if have_positions(source.spec):
            yield from entries(MANY_POSITIONS)
    if run.self_play:
        yield from entries("self-play")
    if run.self_play and source.spec.symmetric:
        yield Layer("self-play", {"run": {"share_policy": True}})
    if run.self_play and not compiled:
        yield from entries("self-play in Python")
    for section in sections:
        yield from entries(section)


@cache
def _sections() -> Table:
    folder = Path(__file__).parent
    return read_toml(folder / "defaults.toml") | read_toml(folder / "presets.toml")
