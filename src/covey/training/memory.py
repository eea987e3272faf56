"""The one estimate of a run's memory. It is rough, and errs on the low side."""

from math import prod
from typing import Any, NamedTuple

import jax

from covey.config.file import RunSettings
from covey.config.plan import Plan
from covey.config.sizing import MIB, memory_limit, step_bytes
from covey.envs.catalogue import built_in
from covey.errors import InputError
from covey.learners.base import Learner
from covey.learners.q.learner import DEFAULT_WINDOW
from covey.learners.replay import Ring
from covey.learners.settings import LearnerSettings
from covey.play.evaluate import evaluation_copies
from covey.settings.base import Settings
from covey.training.trainer import State, Trainer
from covey.types import EnvSpec, Tree

GIB = 2**30
ROLLOUT_COPIES = 8  # while it is gathered and learnt from
WORKER_BYTES, LARGE_STEP = 50 * MIB, MIB // 10
FAR_ABOVE_DEFAULT = 4  # times
_NETWORK = (
    "algo.hidden",
    "algo.history",
    "algo.graph_layers",
    "algo.mixer_width",
    "algo.image_size",
)


class Part(NamedTuple):
    size: int  # in bytes
    name: str
    settings: tuple[str, ...]  # those that it grows with, the usual one to lower first


def check_memory(trainer: Trainer) -> int:
    """Returns the bytes that the run needs, if the machine has them."""
    plan, room = trainer.plan, memory_limit()
    parts = estimate(trainer.shapes(), plan)
    total, largest = sum(part.size for part in parts), max(parts)
    if total > room:
        raise InputError(
            f"The run needs about {total / GIB:,.1f} GiB of memory, and this machine has "
            f"{room / GIB:,.1f} GiB. The largest part is {largest.name}, at "
            f"{largest.size / GIB:,.1f} GiB. {_cure(largest, plan)}"
        )
    return total


def estimate(shapes: State, plan: Plan) -> list[Part]:
    run, spec, moment = plan.run, plan.teams.spec, _bytes(shapes.rollout_state)
    leaves = jax.tree.leaves(shapes.learners, is_leaf=lambda x: isinstance(x, Ring))
    replay = _bytes([leaf for leaf in leaves if isinstance(leaf, Ring)])
    copies = evaluation_copies(plan.source, spec, run, run.eval_episodes)
    workers = 0 if plan.source.compiled else min(run.workers, run.num_envs)
    rollouts = "run.num_envs", "run.rollout_length"
    batch = "algo.batch_size", "algo.window", "algo.burn_in"
    return [
        Part(ROLLOUT_COPIES * run.rollout_length * moment, "rollouts", (*rollouts, *_NETWORK[:2])),
        # Reading a checkpoint holds these two twice.
        Part(2 * replay, "the replay", ("algo.replay_size", "algo.ensemble", *rollouts)),
        Part(2 * (_bytes(shapes.learners) - replay), "the networks", (*_NETWORK, "algo.ensemble")),
        Part(
            max(_update_bytes(learner, run) for learner in plan.teams.learners),
            "an update's batch",
            (*(batch if replay else rollouts), *_NETWORK),
        ),
        Part(2 * copies * moment // run.num_envs, "evaluating", ("run.eval_episodes", *_NETWORK)),
        Part(workers * WORKER_BYTES, "the workers", ("run.workers",)),
    ]


def _update_bytes(learner: Learner, run: RunSettings) -> int:
    """Its inputs, and its activations with their gradients."""
    if not isinstance(getattr(learner, "settings", None), LearnerSettings):
        return 0  # it doesn't learn, or it is a user's own
    s, spec = dict(learner.settings), learner.team.spec
    if "window" in s:
        rows = s["batch_size"] * (s["window"] + s["burn_in"] if s["window"] else DEFAULT_WINDOW)
    elif "batch_size" in s:
        rows = s["batch_size"] * 2
    else:
        rows = run.num_envs * run.rollout_length // s.get("minibatches", 1)
    width = sum(s["hidden"]) + s["hidden"][0] * (s["graph_layers"] - 1) + s.get("mixer_width", 0)
    inputs = sum(step_bytes(spec, as_floats=True).values()) * s["history"]
    return rows * (inputs + 2 * 4 * width * learner.team.size)


def _cure(part: Part, plan: Plan) -> str:
    """Names the setting that is furthest above its default, if any is far above it."""
    task = built_in(plan.source.name)
    tables: list[tuple[str, type[Settings], dict[str, Any]]] = [
        ("run", RunSettings, dict(plan.run)),
        ("env", task.settings if task else Settings, plan.config.env),
    ]
    for player, learner in zip(plan.teams.players, plan.teams.learners, strict=True):
        if player.learns:
            tables.append(("algo", type(learner.settings), player.settings))
    growth = {
        name: _amount(values[key]) / max(_amount(field.default), 1)
        for table, kind, values in tables
        for key, field in kind.model_fields.items()
        if (name := f"{table}.{key}") in part.settings or (table == "env" and key != "max_cycles")
    }
    name = max(growth, key=growth.__getitem__, default="")
    if name and growth[name] >= FAR_ABOVE_DEFAULT:
        hint = "" if name.startswith("env.") else _largest_input(plan.teams.spec)
        return f"{hint}Lower {name}."
    return f"{_largest_input(plan.teams.spec)}Lower {' or '.join(part.settings[:2])}."


def _amount(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_amount, value))
    return value if isinstance(value, int) else 0


def _largest_input(spec: EnvSpec) -> str:
    part, size = max(step_bytes(spec).items(), key=lambda item: item[1])
    if size < LARGE_STEP:
        return ""
    name, cure = {
        "state": ("state()", "Set algo.use_state=false."),
        "images": ("the images", "Lower algo.image_size."),
        "observations": ("the observations", "If they are images, set algo.encoder=conv."),
    }[part]
    return f"Most of each step is {name}, at {size / MIB:.2g} MiB. {cure} Or else: "


def _bytes(shapes: Tree) -> int:
    return sum(prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(shapes))
