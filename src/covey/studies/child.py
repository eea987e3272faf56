"""What a trial's process serves. It reports to `supervise`, in trial.py."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

from covey.config.places import look_where_started
from covey.config.plan import plan_run
from covey.errors import InputError, Interrupted
from covey.learners.algorithms import ALGORITHMS
from covey.nn.mixers import MIXERS
from covey.nn.networks import NETWORKS
from covey.provenance import retract
from covey.store.folder import RunFolder
from covey.system.importing import PINNED
from covey.system.processes.serve import Parent
from covey.training import launch
from covey.training.progress import Display
from covey.training.recorder import History
from covey.training.signals import owning_the_process, stop_requests

if TYPE_CHECKING:
    from covey.studies.trial import Trial

REGISTRIES: tuple[dict[str, Any], ...] = (ALGORITHMS, MIXERS, NETWORKS)
REPORT_SECONDS = 0.5
PATIENCE = 300  # seconds for a process that lost its parent to save this trial, and let go


class Trainee(Display):
    def __init__(self, trial: "Trial", registries: tuple[dict, ...], parent: Parent) -> None:
        self._trial, self._parent, self._reported = trial, parent, 0.0
        PINNED.update(trial.sources)
        for ours, theirs in zip(REGISTRIES, registries, strict=True):
            if theirs.keys() != ours.keys() or (ours is ALGORITHMS and theirs != ours):
                retract()
            ours.update(theirs)

    def train(self, calls_back: bool) -> str | None:
        """Returns where the run stands, if it was interrupted."""
        trial, parent = self._trial, self._parent
        folder, admit = RunFolder(trial.path), partial(parent.ask, "admit")
        for _ in range(PATIENCE):
            with suppress(InputError), folder.locked(patience=1):
                break
        if not folder.config.exists() and (config := trial.to_start()):
            look_where_started(config)
            plan = plan_run(config.algorithm, config.environment, config.model_dump())
            session = launch.starting(plan, trial.path, admit)
        else:
            session = launch.resuming(folder, None, trial.environment, admit=admit)
        # Until the loop starts there is nothing to save, so the parent's end is the child's too.
        with (
            session as loop,
            owning_the_process(partial(parent.send, "result")),
            stop_requests() as stop,
        ):
            parent.when_gone = stop.set
            try:
                loop.run(
                    self, partial(parent.ask, "call_back") if calls_back else trial.stops, stop
                )
            except Interrupted as interruption:
                return str(interruption)
        return None

    def update(self, history: History, total: int) -> None:
        if monotonic() - self._reported > REPORT_SECONDS or history.logged_steps >= total:
            self._reported, latest = monotonic(), replace(history, rows=history.rows[-1:], sums={})
            self._parent.send("tell", "update", (latest, total))
