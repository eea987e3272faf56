"""What `covey list` prints."""

import inspect
import json
from typing import Any

from covey.cli.printing import table
from covey.config.file import RunSettings
from covey.config.presets import preset
from covey.envs.battle.data import MAPS
from covey.envs.catalogue import BUILT_IN
from covey.envs.source import open_source
from covey.errors import unknown
from covey.learners.algorithms import ALGORITHMS
from covey.settings.base import Settings
from covey.spaces.layout import group_rows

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
    return "\n\n".join(
        [
            "Algorithms\n" + table((name, each.summary) for name, each in ALGORITHMS.items()),
            "Environments\n" + table((name, _summary(name)) for name in BUILT_IN),
            "Your own environments\n" + table(OWN_ENVIRONMENTS),
            "`covey list NAME` gives an algorithm's or an environment's settings.",
        ]
    )


def one(name: str) -> str:
    if name in ALGORITHMS:
        algorithm, general = ALGORITHMS[name], preset(name, "", {})
        rows = _rows(algorithm.settings, "algo", general) + _rows(RunSettings, "run", general)
        note = (
            "An environment's preset may change these defaults; a run's config.toml has them all."
        )
        return f"{name}: {algorithm.summary}\n\n{table(rows)}\n\n{note}"
    if name not in BUILT_IN:
        raise unknown("algorithm or environment", name, [*ALGORITHMS, *BUILT_IN])
    groups = table(group_rows(open_source(name, {}).spec))
    settings = table(_rows(BUILT_IN[name], "env", {}))
    return f"{name}: {_summary(name)}\n\n{groups}\n\n{settings}"


def _summary(name: str) -> str:
    if name in MAPS:
        return MAPS[name].summary
    return (inspect.getdoc(BUILT_IN[name]) or "").partition("\n")[0]


def _rows(settings: type[Settings], prefix: str, changed: dict[str, Any]) -> list[tuple[str, ...]]:
    return [
        (
            f"{prefix}.{key}",
            json.dumps(changed.get(prefix, {}).get(key, field.default)),
            field.description or "",
        )
        for key, field in settings.model_fields.items()
    ]
