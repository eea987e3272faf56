"""Starts a new run, or takes up an old one."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from threading import Event
from typing import Any

import jax
import numpy as np

from covey.compiler import use_compilation_cache
from covey.config.file import Config, read_config
from covey.config.inherit import inherited_policies
from covey.config.plan import Plan, plan_resume
from covey.envs.source import Environment
from covey.errors import InputError
from covey.learners.base import TeamPolicy
from covey.store.files import write_bytes
from covey.store.folder import Place, RunFolder, locate_policy
from covey.store.policies import StoredPolicy, read_policy, write_policy
from covey.training.health import check_memory
from covey.training.loop import Callback, Loop
from covey.training.progress import make_display
from covey.training.trainer import Trainer


def validate(plan: Plan) -> tuple[Trainer, dict[int, TeamPolicy]]:
    """The checks that take tracing, but no compiling."""
    trainer = Trainer(plan)
    check_memory(trainer.shapes(), plan)
    _warn_if_all_warm_up(plan)
    return trainer, inherited_policies(plan.config, plan.teams, plan.source)


@contextmanager
def starting(plan: Plan, out: Place | None) -> Iterator[Loop]:
    """A new run's loop. Its folder is locked while the context lasts."""
    if out is not None:
        RunFolder(out).refuse_if_taken()
    trainer, inherited = validate(plan)
    folder = claim(plan, out)
    with folder.writing():
        create(folder, plan, inherited)
        yield Loop(folder, trainer)


def claim(plan: Plan, out: Place | None) -> RunFolder:
    if out is None:
        return RunFolder.unused(plan.config.algorithm, plan.source.label)
    return RunFolder(out)


def create(folder: RunFolder, plan: Plan, inherited: dict[int, TeamPolicy]) -> None:
    use_compilation_cache()
    untrained = jax.jit(plan.teams.new_policies)(np.uint32(plan.config.seed))
    policies = tuple(inherited.get(i, policy) for i, policy in enumerate(untrained))
    write_start(folder, plan, policies)


def write_start(folder: RunFolder, plan: Plan, policies: tuple[TeamPolicy, ...]) -> None:
    folder.refuse_if_taken()
    # The config goes last: once it is there, the folder is a run that can be resumed.
    write_policy(folder.snapshot(0), StoredPolicy(plan.teams, policies, 0))
    write_bytes(folder.config, plan.config.to_toml())


@contextmanager
def resuming(
    folder: RunFolder,
    steps: int | str | None,
    environment: Environment | None,
    make_loop: Callable[[RunFolder, Trainer], Any] = Loop,
) -> Iterator[Any]:
    """An existing run's loop. Its folder is locked while the context lasts."""
    use_compilation_cache()
    with folder.writing():
        config = with_total(folder, steps)
        first = folder.snapshot(0)
        stored = read_policy(first if first.exists() else locate_policy(folder.path)[1])
        _refuse_to_start_over(folder)
        trainer = Trainer(plan_resume(config, stored.teams, environment))
        check_memory(trainer.shapes(), trainer.plan)
        loop = make_loop(folder, trainer)
        if steps is not None:
            write_bytes(folder.config, config.to_toml())
        yield loop


def with_total(folder: RunFolder, steps: int | str | None) -> Config:
    """The run's config, with any new total of steps."""
    old = read_config(folder.config)
    if steps is None:
        return old
    new, made = Config.parse(old.model_dump() | {"steps": steps}), folder.checkpoint_steps()
    if made and new.steps < min(made[-1], old.steps):
        raise InputError(
            f"The run has made {made[-1]:,} steps already, and --steps is the new total. "
            "Give a larger number."
        )
    return new


def show_training(loop: Loop, quiet: bool, callback: Callback | None, stop: Event) -> None:
    with closing(make_display(f"{loop.plan.title}, in {loop.folder.path}", quiet)) as display:
        loop.run(display, callback, stop)


def _refuse_to_start_over(folder: RunFolder) -> None:
    """Starting again from the first snapshot would overwrite a policy that took work."""
    with suppress(OSError, ValueError, KeyError):
        if json.loads(folder.summary.read_bytes())["steps"] and not folder.checkpoint_steps():
            raise InputError(
                f"{folder.path} has no checkpoints, so it can't be resumed. "
                "Start a new run from its policy with --init."
            )


def _warn_if_all_warm_up(plan: Plan) -> None:
    warmup = max(player.settings.get("warmup", 0) for player in plan.teams.players)
    if warmup >= plan.config.steps:
        warnings.warn(
            f"The run's {plan.config.steps:,} steps are all within algo.warmup ({warmup:,}), "
            "so it will learn little or nothing.",
            stacklevel=1,
        )
