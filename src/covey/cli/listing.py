"""What `covey list` prints."""

import json
from typing import Any

from pydantic.fields import FieldInfo

from covey.cli.printing import table
from covey.cli.topics import OWN, TOPICS, topic_of
from covey.config.defaults import defaults
from covey.config.file import RunSettings
from covey.envs.catalogue import LISTED, built_in
from covey.envs.source import open_source
from covey.errors import unknown
from covey.learners.algorithms import ALGORITHMS, find_algorithm, is_algorithm
from covey.learners.parts import settings_of
from covey.nn.mixers import Mixer
from covey.nn.networks import Network
from covey.settings.base import Settings
from covey.spaces.layout import group_rows
from covey.system.importing import anchor, import_place, names_code, split_target

OWN_ENVIRONMENTS = [
    ("pettingzoo:MODULE", "The module's parallel_env, or else its env."),
    (
        "pettingzoo:MODULE:FACTORY",
        "A function or class that makes one of PettingZoo's or RLlib's shape.",
    ),
    ("pettingzoo:FILE.py:FACTORY", "The same, in a file."),
    ("gymnasium:ID", "A Gymnasium environment: one agent, or several in Tuple spaces."),
    ("gymnasium:MODULE:ID", "The same, once MODULE has registered it."),
    ("gymnasium:FILE.py:FACTORY", "A function or class that makes one."),
    ("jaxmarl:NAME", "One of JaxMARL's, compiled. It needs the jaxmarl extra."),
    ("jax:MODULE:FACTORY", "A compiled environment or particle scenario."),
    ("jax:FILE.py:FACTORY", "The same, in a file."),
    ("battle:FILE.toml", "A battle of your own, in the simulator."),
    ("smac:MAP", "The real StarCraft II, through the smac package."),
]


def everything() -> str:
    algorithms = [(name, each.summary) for name, each in ALGORITHMS.items()]
    tasks = [(name, task.summary) for name in LISTED if (task := built_in(name))]
    return "\n\n".join(
        [
            "Algorithms\n" + table([*algorithms, ("FILE.py:CLASS", "A subclass of your own.")]),
            "Environments\n" + table(tasks),
            "Your own environments\n" + table(OWN_ENVIRONMENTS),
            "`covey list NAME` gives an algorithm's or an environment's settings.",
        ]
    )


def one(name: str) -> str:
    if names_code(name) and (part := _part(name)):
        declared = settings_of(part)
        settings = (
            table(_rows(declared, "algo", {})) if declared else "It has no settings of its own."
        )
        summary = (part.__doc__ or "").strip().split("\n")[0]
        return f"{name}: {summary}\n\n{settings}"
    if is_algorithm(name):
        return _algorithm(name)
    if not (task := built_in(name)):
        raise unknown("algorithm or environment", name, [*ALGORITHMS, *LISTED])
    groups = table(group_rows(open_source(name, {}).spec))
    settings = table(_rows(task.settings, "env", {}))
    return f"{name}: {task.summary}\n\n{groups}\n\n{settings}"


def _part(name: str) -> type | None:
    place, inside = split_target(anchor(name))
    found = getattr(import_place(place), inside, None)
    return found if isinstance(found, type) and issubclass(found, Network | Mixer) else None


def _algorithm(name: str) -> str:
    algorithm, general = find_algorithm(name), defaults(name, None, {})
    rows = _rows(algorithm.settings_for({}), "algo", general) + _rows(RunSettings, "run", general)
    own = {f"algo.{key}" for key in algorithm.own_keys}
    topics = [OWN if row[0] in own else topic_of(row[0]) for row in rows]
    lines = table(rows).split("\n")
    sections = [
        "\n".join([topic, *(line for line, its in zip(lines, topics, strict=True) if its == topic)])
        for topic in (OWN, *TOPICS)
        if topic in topics
    ]
    title = f"{name}: {algorithm.summary}".strip()
    if algorithm.lineage and not algorithm.is_built_in:
        title += f"\nIt descends from {algorithm.lineage[0]}, and has its defaults."
    note = "Some defaults follow the environment. A run's config.toml has them all."
    return "\n\n".join([title, *sections, note])


def _rows(settings: type[Settings], prefix: str, changed: dict[str, Any]) -> list[tuple[str, ...]]:
    return [
        (
            f"{prefix}.{key}",
            json.dumps(changed.get(prefix, {}).get(key, _default(field)), default=str),
            " ".join((field.description or "").split()),
        )
        for key, field in settings.model_fields.items()
    ]


def _default(field: FieldInfo) -> Any:
    return "must be given" if field.is_required() else field.get_default(call_default_factory=True)
