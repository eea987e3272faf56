"""Starts a new run, or takes up an old one."""

import json
import warnings
from contextlib import closing, suppress

import jax
import numpy as np

from covey.errors import InputError
from covey.learners.base import TeamPolicy
from covey.run.compiler import use_compilation_cache
from covey.run.config import Config, read_config
from covey.run.health import check_memory
from covey.run.inherit import inherited_policies
from covey.run.loop import Callback, Loop
from covey.run.plan import Plan, plan_resume
from covey.run.progress import Display, make_display
from covey.run.signals import stop_requests
from covey.run.source import Environment
from covey.run.trainer import Trainer
from covey.store.files import write_bytes
from covey.store.folder import Place, RunFolder, locate_policy
from covey.store.policies import StoredPolicy, read_policy, write_policy


def validate(plan: Plan) -> tuple[Trainer, dict[int, TeamPolicy]]:
    """The checks that take tracing, but no compiling."""
    trainer = Trainer(plan)
    check_memory(trainer.shapes(), plan.run.rollout_length)
    return trainer, inherited_policies(plan.config, plan.lineup, plan.source)


def start(
    plan: Plan, out: Place | None, quiet: bool | Display, callback: Callback | None
) -> RunFolder:
    if out is not None:
        RunFolder(out).refuse_if_taken()
    trainer, inherited = validate(plan)
    _warn_if_all_warm_up(plan)
    use_compilation_cache()
    config = plan.config
    folder = (
        RunFolder.unused(config.algorithm, plan.source.label) if out is None else RunFolder(out)
    )
    with stop_requests() as stop, folder.writing():
        folder.refuse_if_taken()
        with closing(_display(f"{plan.title}, in {folder.path}", quiet)) as display:
            untrained = jax.jit(plan.lineup.new_policies)(np.uint32(config.seed))
            policies = tuple(inherited.get(i, policy) for i, policy in enumerate(untrained))
            # The config goes last: once it is there, the folder is a run that can be resumed.
            write_policy(folder.snapshot(0), StoredPolicy(plan.lineup, policies, 0))
            write_bytes(folder.config, config.to_toml())
            Loop(folder, trainer).run(display, callback, stop)
    return folder


def resume(
    folder: RunFolder,
    steps: int | str | None,
    environment: Environment | None,
    quiet: bool | Display,
    callback: Callback | None,
) -> None:
    use_compilation_cache()
    with stop_requests() as stop, folder.writing():
        config = read_config(folder.config)
        if steps is not None:
            config = Config.parse(config.model_dump() | {"steps": steps})
        first = folder.snapshot(0)
        stored = read_policy(first if first.exists() else locate_policy(folder.path)[1])
        _refuse_to_start_over(folder)
        trainer = Trainer(plan_resume(config, stored.lineup, environment))
        check_memory(trainer.shapes(), trainer.plan.run.rollout_length)
        loop = Loop(folder, trainer)
        if steps is not None:
            if config.steps < min(loop.history.steps, read_config(folder.config).steps):
                raise InputError(
                    f"The run has made {loop.history.steps:,} steps already, and --steps is the "
                    "new total. Give a larger number."
                )
            write_bytes(folder.config, config.to_toml())
        with closing(_display(f"{trainer.plan.title}, in {folder.path}", quiet)) as display:
            loop.run(display, callback, stop)


def _display(title: str, quiet: bool | Display) -> Display:
    return quiet if isinstance(quiet, Display) else make_display(title, quiet)


def _refuse_to_start_over(folder: RunFolder) -> None:
    """Starting again from the first snapshot would overwrite a policy that took work."""
    with suppress(OSError, ValueError, KeyError):
        if json.loads(folder.summary.read_bytes())["steps"] and not folder.checkpoint_steps():
            raise InputError(
                f"{folder.path} has no checkpoints, so it can't be resumed. "
                "Start a new run from its policy with --init."
            )


def _warn_if_all_warm_up(plan: Plan) -> None:
    warmup = max(member.settings.get("warmup", 0) for member in plan.lineup.members)
    if warmup >= plan.config.steps:
        warnings.warn(
            f"The run's {plan.config.steps:,} steps are all within algo.warmup ({warmup:,}), "
            "so it will learn little or nothing.",
            stacklevel=1,
        )
