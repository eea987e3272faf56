"""Runs of one shape as one vmapped program on each device: the way to fill an accelerator."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import jax

from covey.config.file import Config, read_config
from covey.config.inherit import inherited_policies
from covey.config.memory import memory_limit
from covey.config.plan import plan_run
from covey.config.teams import may_need_rule
from covey.envs.source import is_compiled
from covey.errors import CoveyError, InputError, Interrupted, RunError
from covey.learners.algorithms import find_algorithm
from covey.store.folder import RunFolder
from covey.studies.board import Board
from covey.studies.study import in_processes
from covey.studies.trial import Trial
from covey.system import machine
from covey.system.compiler import on_cpu, single_precision
from covey.training import launch, loop
from covey.training.session import Callback, Session
from covey.training.signals import Stop
from covey.training.trainer import MAY_VARY

MOST_AT_ONCE = 128  # each keeps a few files open


def shape_of(config: Config) -> str:
    """Returns a text that runs have in common if one program can train them."""
    algorithm = find_algorithm(config.algorithm)
    # A subclass, or what wraps a learner, may need its settings as plain numbers.
    is_plain = algorithm.lineage[:1] == [config.algorithm] and config.algo["ensemble"] == 1
    is_plain = is_plain and not (config.teams or config.team or config.run["self_play"])
    algo = {key: x for key, x in config.algo.items() if not (is_plain and key in MAY_VARY)}
    same = config.model_copy(update={"seed": 0, "algo": algo, "format": 0, "from_run": {}})
    return repr(same)


def suits(configs: Sequence[Config]) -> bool:
    """Whether there are devices to fill, and runs of one shape in a compiled world."""
    first = configs[0]
    return (
        _has_devices()
        and len(set(map(shape_of, configs))) == 1
        and not any(map(may_need_rule, first.teams.values()))
        and is_compiled(first.environment)
        and not first.data
    )


@single_precision()
def by_shape(trials: Sequence[Trial], board: Board, stop: Stop) -> None:
    """Trials of one shape train in lockstep, where that suits them, and the rest in processes."""
    shapes = defaultdict(list)
    for trial in trials if _has_devices() else ():
        with suppress(CoveyError, KeyError):  # a damaged trial's own process tells of it
            shapes[shape_of(_config(trial))].append(trial)
    fewest = max(jax.device_count(), 2)  # or some devices would stand idle
    together = [x for x in shapes.values() if len(x) >= fewest and suits([_config(x[0])])]
    names = {trial.name for group in together for trial in group}
    # These go first, since this process would not give the card's memory back.
    in_processes([trial for trial in trials if trial.name not in names], board, stop)
    for group in together:
        in_lockstep(group, board, stop)


def in_lockstep(
    trials: Sequence[Trial], board: Board, stop: Stop, callback: Callback | None = None
) -> None:
    """Train trials of one shape in this process, as many at a time as the memory holds."""
    room = min(memory_limit() * jax.device_count(), machine.memory()) // 2  # estimates err low
    # Only the first trial is traced and measured. The others share its trainer.
    waiting, sizes, first = list(trials), list[int](), None
    while waiting and not stop.is_set():
        with ExitStack() as stack:
            sessions = dict[str, Session]()
            while waiting and (not sessions or len(sessions) < min(room // sizes[0], MOST_AT_ONCE)):
                trial = waiting.pop(0)
                if not stack.enter_context(trial.claimed()):
                    board.skipped.add(trial.name)
                    continue
                try:
                    opening = launch.resuming(_created(trial), None, None, sizes.append, like=first)
                    session = sessions[trial.name] = stack.enter_context(opening)
                except (InputError, RunError) as error:
                    board.failures[trial.name] = str(error)
                    board.end(trial.name)
                    continue
                stack.enter_context(session.opened(board.lane(trial.name), callback, stop))
                first = first or session.trainer
            loop.train(loop.stacked(list(sessions.values())), stop)
        for name, session in sessions.items():
            if isinstance(session.error, RunError | jax.errors.JaxRuntimeError):
                board.failures[name] = str(session.error)
            elif session.error and not isinstance(session.error, Interrupted):
                raise session.error
            if not stop.is_set():
                board.end(name)


def _config(trial: Trial) -> Config:
    file = RunFolder(trial.path).config
    return trial.config if trial.config and not file.exists() else read_config(file)


def _created(trial: Trial) -> RunFolder:
    """Returns the trial's folder, with a run in it."""
    folder = RunFolder(trial.path)
    if not folder.config.exists() and (config := trial.to_start()):
        plan = plan_run(config.algorithm, config.environment, config.model_dump())
        with folder.writing():
            launch.create(folder, plan, inherited_policies(plan.config, plan.teams, plan.source))
    return folder


def _has_devices() -> bool:
    return not on_cpu() or jax.device_count() > 1
