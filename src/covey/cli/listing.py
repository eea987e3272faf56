"""What `covey list` prints."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from inspect import getsource
from itertools import pairwise
from textwrap import dedent
from typing import Any

from pydantic.fields import FieldInfo

from covey.cli.printing import table
from covey.cli.topics import OWN, TOPICS, topic_of
from covey.config.defaults import default_layers
from covey.config.file import RunSettings
from covey.config.plan import plan_run
from covey.config.request import gather
from covey.config.resolve import GIVEN
from covey.envs.catalogue import LISTED, built_in
from covey.envs.source import open_source
from covey.errors import command, unknown
from covey.learners.algorithms import ALGORITHMS, find_algorithm
from covey.learners.parts import settings_of
from covey.nn.mixers import Mixer
from covey.nn.networks import Network
from covey.settings.base import Settings
from covey.settings.text import Table, flatten, merge
from covey.spaces.layout import group_rows
from covey.system.importing import anchor, import_place, is_users, names_code, split_target

OWN_ENVIRONMENTS = [
    ("pettingzoo:MODULE", "The module's parallel_env, or else its env."),
    (
        "pettingzoo:MODULE:FACTORY",
        "A function or class that makes one of PettingZoo's or RLlib's shape.",
    ),
    ("pettingzoo:FILE.py:FACTORY", "The same, in a file."),
    ("gymnasium:ID", "A Gymnasium environment: one agent, or several in Tuple spaces."),
    ("gymnasium:MODULE:ID", "The same, once MODULE has registered it."),
    ("gymnasium:FILE.py:FACTORY", "A function or class that makes one, or a VectorEnv."),
    ("vmas:SCENARIO", "One of VMAS's, stepped as a batch. It needs the vmas extra."),
    ("jaxmarl:NAME", "One of JaxMARL's, compiled. It needs the jaxmarl extra."),
    ("jax:MODULE:FACTORY", "A compiled environment or particle scenario."),
    ("jax:FILE.py:FACTORY", "The same, in a file."),
    ("battle:FILE.toml", "A battle of your own, in the simulator."),
    ("smac:MAP", "The real StarCraft II, through the smac package."),
    ("smacv2:SCENARIO", "The same, through the smacv2 package."),
]


def everything() -> str:
    algorithms = [(name, _summary(each.learner)) for name, each in ALGORITHMS.items()]
    tasks = [(name, task.summary) for name in LISTED if (task := built_in(name))]
    return "\n\n".join(
        [
            "Algorithms\n" + table([*algorithms, ("FILE.py:CLASS", "A subclass of your own.")]),
            "Environments\n" + table(tasks),
            "Your own environments\n" + table(OWN_ENVIRONMENTS),
            "`covey list NAME` gives an algorithm's or an environment's settings, and "
            "`covey list ALGO ENV` those of a run.",
        ]
    )


def one(name: str) -> str:
    if names_code(name) and (part := _part(name)):
        own = settings_of(part)
        settings = table(_rows(own, "algo", {})) if own else "It has no settings of its own."
        return f"{name}: {_summary(part)}\n\n{settings}"
    if name in ALGORITHMS or names_code(name):
        return _algorithm(name)
    if not (task := built_in(name)):
        raise unknown("algorithm or environment", name, [*ALGORITHMS, *LISTED])
    groups = table(group_rows(open_source(name, {}).spec))
    settings = table(_rows(task.settings, "env", {}))
    return f"{name}: {task.summary}\n\n{groups}\n\n{settings}"


def _part(name: str) -> type | None:
    """Returns the user's class of that name, if it is a network or a mixer."""
    place, inside = split_target(anchor(name))
    found = getattr(import_place(place), inside, None)
    return found if isinstance(found, type) and issubclass(found, Network | Mixer) else None


def _algorithm(name: str) -> str:
    """List its defaults in a compiled environment of which nothing else is known."""
    layers = default_layers(name, None, RunSettings())
    values = flatten(merge(*(layer.table for layer in layers)))
    algorithm = find_algorithm(name)
    title = f"{name}: {_summary(algorithm.learner)}".strip()
    if algorithm.lineage and is_users(algorithm.learner):
        title += f"\nIt descends from {algorithm.lineage[0]}, and has its defaults."
    note = f"Some follow the environment. `{command('list', name, 'ENV')}` shows what a run gets."
    rows = _rows(algorithm.settings_for({}), "algo", values) + _rows(RunSettings, "run", values)
    return "\n\n".join([title, *_by_topic(rows, algorithm.own_keys), note])


def planned(name: str, environment: str, settings: Table) -> str:
    """List the settings that a run would get, and where each value comes from."""
    plan = plan_run(name, environment, gather(None, settings))
    config, algorithm = plan.config, find_algorithm(plan.config.algorithm)
    values = flatten(config.model_dump())
    origins = {f"algo.{key}": "its class" for key in algorithm.own_keys} | plan.origins
    origins |= dict.fromkeys(flatten(settings), GIVEN)
    rows: list[tuple[str, ...]] = [("steps", str(config.steps), "Steps to train for.")]
    rows += _rows(algorithm.settings_for(config.algo), "algo", values)
    rows += _rows(RunSettings, "run", values)
    nested = [key for key in values if key.startswith(("team.", "run.roles.", "env."))]
    rows += [(key, json.dumps(values[key], default=str), "") for key in nested]
    sourced = [(key, x, origins.get(key, "default"), meaning) for key, x, meaning in rows]
    title = f"{plan.title}: each setting, its value, and where that comes from"
    return "\n\n".join([title, *_by_topic(sourced, algorithm.own_keys)])


def _by_topic(rows: Sequence[tuple[str, ...]], own_keys: set[str]) -> list[str]:
    sections: dict[str, list[str]] = {topic: [] for topic in (OWN, *TOPICS)}
    for (key, *_), line in zip(rows, table(rows).split("\n"), strict=True):
        sections[OWN if key.removeprefix("algo.") in own_keys else topic_of(key)].append(line)
    return ["\n".join([topic, *lines]) for topic, lines in sections.items() if lines]


def _rows(settings: type[Settings], prefix: str, values: Table) -> list[tuple[str, ...]]:
    """Returns each setting's key, value and meaning. An `env` one with no meaning is hidden."""
    meanings, rows = _meanings(settings), list[tuple[str, ...]]()
    for key, field in settings.model_fields.items():
        if key in meanings or prefix != "env":
            value = json.dumps(values.get(f"{prefix}.{key}", _default(field)), default=str)
            rows.append((f"{prefix}.{key}", value, meanings.get(key, field.description or "")))
    return rows


def _meanings(settings: type[Settings]) -> dict[str, str]:
    """Returns the docstrings under its fields. A subclass's field inherits its parent's."""
    found = {}
    for each in reversed(settings.__mro__[: settings.__mro__.index(Settings)]):
        with suppress(OSError, TypeError):  # a notebook's class has no source
            for line, after in pairwise(ast.parse(dedent(getsource(each))).body[0].body):  # type: ignore[attr-defined]
                if isinstance(line, ast.AnnAssign) and isinstance(after, ast.Expr):
                    words = ast.literal_eval(after.value).split()
                    found[ast.unparse(line.target)] = " ".join(words)
    return found


def _summary(described: type) -> str:
    return (described.__doc__ or "").strip().split("\n")[0]


def _default(field: FieldInfo) -> Any:
    return "must be given" if field.is_required() else field.get_default(call_default_factory=True)
