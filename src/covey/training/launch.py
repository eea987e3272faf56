"""Starts a new run, or takes up an old one."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from covey.config import code, places, trust, versions
from covey.config.file import Config
from covey.config.inherit import inherited_policies
from covey.config.memory import check_memory
from covey.config.plan import Plan, plan_resume
from covey.data.files import digest_of
from covey.envs.catalogue import built_in
from covey.envs.source import Environment, anchored, place_of
from covey.errors import InputError, command
from covey.learners.policy import TeamPolicy
from covey.learners.teams import StoredPolicy, Teams
from covey.nn.kernels import library as kernels
from covey.store.files import write_bytes
from covey.store.folder import Place, RunFolder
from covey.store.migrations import may_lack_checkpoints
from covey.store.policies import steps_of, write_policy
from covey.store.tensors import FORMAT, Damaged
from covey.system.compiler import program, use_compilation_cache
from covey.system.importing import import_place, short_name
from covey.system.sources import pinning
from covey.system.trees import by_name
from covey.training.dry_run import dry_run
from covey.training.loop import train_alone
from covey.training.progress import make_display
from covey.training.session import Callback, Session
from covey.training.signals import Stop
from covey.training.trainer import Trainer
from covey.workers import cluster

Admit = Callable[[int], Any]  # is told the bytes that a run needs, before it takes any


class Validated(NamedTuple):
    trainer: Trainer
    inherited: dict[int, TeamPolicy]
    size: int  # in bytes


def validate(plan: Plan) -> Validated:
    """Makes the checks that take tracing, but no compiling."""
    trainer, size = _checked_trainer(plan)
    _warn_if_all_warm_up(plan)
    return Validated(trainer, inherited_policies(plan.config, plan.teams, plan.source), size)


@contextmanager
def starting(plan: Plan, out: Place | None, admit: Admit | None = None) -> Iterator[Session]:
    """Creates a run and gives its session. Its folder is locked while the context lasts."""
    if out is not None:
        RunFolder(out).refuse_if_taken()
    with kernels.using(plan.instructions), pinning(plan.files.values()):
        trainer, inherited, size = validate(plan)
        if admit:
            admit(size)
        folder = claim(plan, out)
        with folder.writing():
            create(folder, plan, inherited)
            yield Session(folder, trainer)


def claim(plan: Plan, out: Place | None) -> RunFolder:
    if out is None:
        return RunFolder.unused(short_name(plan.config.algorithm), plan.label)
    return RunFolder(out)


def create(folder: RunFolder, plan: Plan, inherited: dict[int, TeamPolicy]) -> None:
    use_compilation_cache()
    untrained = program(plan.teams.new_policies)(np.uint32(plan.config.seed))
    write_start(folder, plan, plan.teams.with_mirrors(lambda i: inherited.get(i, untrained[i])))


def write_start(folder: RunFolder, plan: Plan, policies: tuple[TeamPolicy, ...]) -> None:
    folder.refuse_if_taken()
    # The config goes last: once it is there, the folder is a run that can be resumed.
    write_policy(folder.snapshot(0), StoredPolicy(plan.teams, policies, 0))
    store_config(folder, plan.config)
    versions.keep_copies(folder, plan.config, plan.files)


def store_config(folder: RunFolder, config: Config) -> None:
    trust.note_training(config)
    config = places.with_relative_paths(config.model_copy(update={"format": FORMAT}), folder.path)
    write_bytes(folder.config, config.to_toml())


@contextmanager
def resuming(
    folder: RunFolder,
    steps: int | str | None,
    environment: Environment | None,
    admit: Admit | None = None,
    moved_to: str | None = None,
    like: Trainer | None = None,
    accept_changes: bool = False,
) -> Iterator[Session]:
    """Gives an existing run's session. Its folder is locked while the context lasts.

    `environment` stands in for the run's own this once, and `moved_to` replaces it for good.
    `like` is the trainer of a run of the same shape, whose checks and programs then serve.
    """
    use_compilation_cache()
    with folder.writing():
        environment = None if moved_to else environment
        config = amended(folder, steps, moved_to, environment, accept_changes)
        _refuse_to_start_over(folder, config)
        plan = replan(folder, config, environment)
        trainer, size = (like.also_for(plan), 0) if like else _checked_trainer(plan)
        with kernels.using(trainer.plan.instructions), pinning(plan.files.values()):
            if admit:
                admit(size)
            session = Session(folder, trainer)
            trust.note_training(config)
            versions.keep_copies(folder, config, plan.files)
            if steps is not None or moved_to or accept_changes:
                store_config(folder, config)
            yield session


def replan(folder: RunFolder, config: Config, environment: Environment | None) -> Plan:
    places.check_rules(folder.path, teams := _stored_teams(folder))
    return plan_resume(config, teams, environment)


def amended(
    folder: RunFolder,
    steps: int | str | None,
    moved_to: str | None,
    environment: Environment | None,
    accept_changes: bool,
) -> Config:
    """Returns the run's config with any new total of steps, moved environment or edited files."""
    old, made = places.read_run_config(folder), folder.checkpoint_steps()
    new = with_changes(old, steps, moved_to)
    needed = code.places_in(old.model_dump()) if moved_to else trust.code_of(old)
    named = place_of(new.environment) if moved_to else ""
    trust.require(folder, old, [x for x in needed if x != named])
    trust.require_interpreter(folder, old)
    places.look_where_started(new)
    importable = code.places_in(new.model_dump()) if new.run.get("python") else trust.code_of(new)
    for place in importable:  # a file may add to sys.path, and so decide what it imports
        with suppress(InputError):
            import_place(place)
    files = versions.files_of(new, environment)
    if not accept_changes:
        versions.refuse_edits(folder, new, files)
    if new.data and (now := digest_of(new.data)) != new.data_digest:
        if not accept_changes:
            raise InputError(
                f"{new.data} has changed since {folder.path} was begun. To go on with it as it is "
                f"now, run: {command('resume', folder.path, '--accept-changes')}"
            )
        new = new.model_copy(update={"data_digest": now})
    has_steps_to_go = not made or made[-1] < new.steps  # or no edit can have touched it
    if has_steps_to_go and (moved_to or versions.edited(new, files)):
        new = versions.with_files(new, files)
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


def show_training(session: Session, quiet: bool, callback: Callback | None, stop: Stop) -> None:
    with closing(make_display(f"{session.plan.title}, in {session.folder.path}", quiet)) as display:
        train_alone(session, display, callback, stop)


def _checked_trainer(plan: Plan) -> tuple[Trainer, int]:
    """Returns the run's trainer, and the bytes that it needs."""
    with kernels.using(plan.instructions):
        dry_run(trainer := Trainer(plan))
        shapes = trainer.shapes
    leaves = by_name((shapes.learners, shapes.league))
    weights = sum(x.size * x.dtype.itemsize for name, x in leaves.items() if "/replay/" not in name)
    run = plan.run
    if plan.source.compiled or cluster.in_use():  # no worker takes this machine's memory
        run = run.model_copy(update={"workers": 0})
    return trainer, check_memory(plan.teams, run, weights, _growth(plan))


def _growth(plan: Plan) -> dict[str, float]:
    """Returns, by dotted key, how many times its field's default each count is."""

    def amount(value: Any) -> int:
        if isinstance(value, list | tuple):
            return sum(map(amount, value))
        return value if isinstance(value, int) else 0

    tables = [("run", plan.run), *(("algo", each.settings) for each in plan.teams.learning)]
    if task := built_in(plan.source.name):
        tables.append(("env", task.settings.parse(plan.config.env)))
    return {
        f"{name}.{key}": amount(getattr(table, key)) / max(amount(field.default), 1)
        for name, table in tables
        for key, field in type(table).model_fields.items()
        if key != "max_cycles"
    }


def _stored_teams(folder: RunFolder) -> Teams:
    """Reads the run's teams from any of its policies, passing over those that are damaged."""
    *first, last = folder.policy_files() or [folder.policy]
    for path in first:
        with suppress(Damaged):
            return places.read_run_policy(path).teams
    return places.read_run_policy(last).teams


def _refuse_to_start_over(folder: RunFolder, config: Config) -> None:
    """Refuses a trained run that has lost its checkpoints, since it would be overwritten."""
    if folder.checkpoint_steps():  # one is written before the first trained policy
        return
    trained = max((steps_of(path) or 0 for path in folder.policy_files()), default=0)
    ended = folder.summary.exists() or folder.curve.exists() or trained >= config.steps
    if trained and (ended or not may_lack_checkpoints(config.format)):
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
