"""Starts a new run, or takes up an old one."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.config import code, places
from covey.config.file import Config, RunSettings
from covey.config.inherit import inherited_policies
from covey.config.plan import Plan, plan_resume
from covey.envs.catalogue import built_in
from covey.envs.source import Environment, anchored
from covey.errors import InputError
from covey.learners.base import TeamPolicy
from covey.learners.teams import Teams
from covey.nn.kernels import library as kernels
from covey.programs import Program, keeping
from covey.store.files import write_bytes
from covey.store.folder import Place, RunFolder
from covey.store.policies import StoredPolicy, steps_of, write_policy
from covey.store.tensors import FORMAT, Damaged
from covey.system.compiler import use_compilation_cache
from covey.system.importing import short_name
from covey.training.loop import Callback, Loop
from covey.training.memory import check_memory
from covey.training.progress import make_display
from covey.training.rehearsal import rehearse
from covey.training.self_play import trainer_for
from covey.training.signals import Stop
from covey.training.trainer import Trainer

Admit = Callable[[int], Any]  # is told the bytes that a run needs, before it takes any


class Validated(NamedTuple):
    trainer: Trainer
    inherited: dict[int, TeamPolicy]
    size: int  # in bytes


def validate(plan: Plan) -> Validated:
    """The checks that take tracing, but no compiling."""
    trainer = trainer_for(plan)
    with kernels.using(plan.instructions):
        rehearse(trainer)
        size = check_memory(trainer)
    _warn_if_all_warm_up(plan)
    return Validated(trainer, inherited_policies(plan.config, plan.teams, plan.source), size)


@contextmanager
def starting(plan: Plan, out: Place | None, admit: Admit | None = None) -> Iterator[Loop]:
    """A new run's loop. Its folder is locked while the context lasts."""
    if out is not None:
        RunFolder(out).refuse_if_taken()
    with _compiling(plan):
        trainer, inherited, size = validate(plan)
        if admit:
            admit(size)
        folder = claim(plan, out)
        with folder.writing():
            create(folder, plan, inherited)
            yield Loop(folder, trainer)


def claim(plan: Plan, out: Place | None) -> RunFolder:
    if out is None:
        return RunFolder.unused(short_name(plan.config.algorithm), plan.source.label)
    return RunFolder(out)


def create(folder: RunFolder, plan: Plan, inherited: dict[int, TeamPolicy]) -> None:
    use_compilation_cache()
    untrained = Program(plan.teams.new_policies)(np.uint32(plan.config.seed))
    write_start(folder, plan, plan.teams.seated(lambda i: inherited.get(i, untrained[i])))


def write_start(folder: RunFolder, plan: Plan, policies: tuple[TeamPolicy, ...]) -> None:
    folder.refuse_if_taken()
    # The config goes last: once it is there, the folder is a run that can be resumed.
    write_policy(folder.snapshot(0), StoredPolicy(plan.teams, policies, 0))
    store_config(folder, plan.config)
    code.keep_copies(folder, plan.teams)


def store_config(folder: RunFolder, config: Config) -> None:
    run = RunSettings.parse(config.run, "run.").model_dump()  # an older format may lack some
    config = places.noted(config.model_copy(update={"format": FORMAT, "run": run}), folder.path)
    write_bytes(folder.config, config.to_toml())


@contextmanager
def resuming(
    folder: RunFolder,
    steps: int | str | None,
    environment: Environment | None,
    make_loop: Callable[[RunFolder, Trainer], Any] = Loop,
    admit: Admit | None = None,
    moved_to: str | None = None,
) -> Iterator[Any]:
    """An existing run's loop. Its folder is locked while the context lasts.

    `environment` stands in for the run's own this once, and `moved_to` replaces it for good.
    """
    use_compilation_cache()
    with folder.writing():
        config = amended(folder, steps, moved_to)
        _refuse_to_start_over(folder, config)
        trainer = trainer_for(replan(folder, config, None if moved_to else environment))
        with _compiling(trainer.plan):
            rehearse(trainer)
            size = check_memory(trainer)
            if admit:
                admit(size)
            loop = make_loop(folder, trainer)
            code.keep_copies(folder, trainer.plan.teams)
            if steps is not None or moved_to:
                store_config(folder, config)
            yield loop


def replan(folder: RunFolder, config: Config, environment: Environment | None) -> Plan:
    return plan_resume(config, _stored_teams(folder), environment)


def amended(folder: RunFolder, steps: int | str | None, environment: str | None) -> Config:
    """The run's config, with any new total of steps, and any new place of its environment."""
    old, made = places.read_run_config(folder), folder.checkpoint_steps()
    new = with_changes(old, steps, environment)
    if made and new.steps < min(made[-1], old.steps):
        raise InputError(
            f"The run has made {made[-1]:,} steps already, and --steps is the new total. "
            "Give a larger number."
        )
    return new


def with_changes(config: Config, steps: int | str | None, environment: str | None = None) -> Config:
    changes: dict[str, Any] = {} if steps is None else {"steps": steps}
    if environment:
        started_in = config.started_in and str(Path.cwd())
        changes |= {"environment": anchored(environment), "started_in": started_in}
    return Config.parse(config.model_dump() | changes)


def show_training(loop: Loop, quiet: bool, callback: Callback | None, stop: Stop) -> None:
    with closing(make_display(f"{loop.plan.title}, in {loop.folder.path}", quiet)) as display:
        loop.run(display, callback, stop)


@contextmanager
def _compiling(plan: Plan) -> Iterator[None]:
    """With the run's kernels. Its programs are kept, if no code or file of a user's is in them."""
    instructions, source = plan.instructions, plan.source
    run = plan.run.model_copy(update={"horizon": 0})  # programs are given that
    subject = repr((source.name, source.arguments, plan.teams, run, instructions))
    is_ours = built_in(source.name) and plan.teams.are_built_in
    with kernels.using(instructions), keeping(subject if is_ours else None):
        yield


def _stored_teams(folder: RunFolder) -> Teams:
    """Every policy of a run tells them, so one that is damaged can be passed over."""
    *first, last = folder.policy_files() or [folder.policy]
    for path in first:
        with suppress(Damaged):
            return places.read_run_policy(path).teams
    return places.read_run_policy(last).teams


def _refuse_to_start_over(folder: RunFolder, config: Config) -> None:
    """A checkpoint is written before the first trained policy, so these were deleted."""
    if folder.checkpoint_steps():
        return
    trained = max((steps_of(path) or 0 for path in folder.policy_files()), default=0)
    # Before format 3 it wasn't, so a run that never ended may have been killed before its first.
    ended = folder.summary.exists() or folder.curve.exists() or trained >= config.steps
    if trained and (ended or config.format >= 3):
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
