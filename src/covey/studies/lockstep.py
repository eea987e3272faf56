"""Seeds as one vmapped program on each device: the way to fill an accelerator."""

from collections.abc import Sequence
from contextlib import ExitStack

import jax

from covey.config.file import Config
from covey.config.memory import memory_limit
from covey.envs.source import open_source
from covey.errors import Interrupted, RunError
from covey.store.folder import RunFolder
from covey.studies.board import Board
from covey.studies.study import Failures
from covey.studies.trial import Trial
from covey.training import launch, loop
from covey.training.session import Callback
from covey.training.signals import Stop


def suits(configs: Sequence[Config]) -> bool:
    """Whether there are devices to fill, and runs in a compiled world that differ only in seed."""
    first = configs[0]
    return (
        (jax.default_backend() != "cpu" or jax.device_count() > 1)
        and all(each.model_copy(update={"seed": first.seed}) == first for each in configs)
        and not first.environment.startswith("callable:")
        and open_source(first.environment, first.env).compiled is not None
    )


def in_lockstep(
    trials: Sequence[Trial], board: Board, stop: Stop, callback: Callback | None = None
) -> Failures:
    """Trains as many at a time as the memory holds."""
    failures, waiting, room = Failures(), list(trials), memory_limit()
    while waiting and not stop.is_set():
        with ExitStack() as stack:
            sessions, sizes = {}, list[int]()
            while waiting and sum(sizes) + max(sizes, default=0) <= room:
                folder = RunFolder((trial := waiting.pop(0)).path)
                session = stack.enter_context(launch.resuming(folder, None, None, sizes.append))
                stack.enter_context(session.opened(board.lane(trial.name), callback, stop))
                sessions[trial.name] = session
            loop.train(loop.stacked(list(sessions.values())), stop)
        for name, session in sessions.items():
            if isinstance(session.error, RunError):
                failures[name] = str(session.error)
            elif session.error and not isinstance(session.error, Interrupted):
                raise session.error
            if not stop.is_set():
                board.end(name, "FAILED" if name in failures else "done")
    return failures
