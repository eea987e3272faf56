"""A run, as users hold it."""

from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from covey.config.file import Config, read_config
from covey.config.places import check_rules, read_run_policy
from covey.envs.source import Environment
from covey.errors import InputError
from covey.notebook import run_as_html
from covey.play.policy import Policy
from covey.playable import Playable
from covey.store.folder import Place, RunFolder, locate_policy
from covey.store.logs import as_columns, read_metrics
from covey.system.compiler import single_precision, use_compilation_cache
from covey.system.importing import anchor
from covey.training import launch
from covey.training.on_cluster import on_cluster
from covey.training.recorder import read_summary
from covey.training.session import Callback
from covey.training.signals import stop_requests


class Run(Playable):
    """A run folder. `covey.train` and `covey.open` make one."""

    def __init__(self, run: Place, env: Environment | None = None) -> None:
        self._folder = RunFolder.existing(locate_policy(run)[0].path)
        read_config(self._folder.config)
        super().__init__(Path(run), env)

    def _repr_html_(self) -> str:
        return run_as_html(self._folder)

    @property
    def path(self) -> Path:
        """The run's folder."""
        return self._folder.path

    @property
    def policy(self) -> Policy:
        """The policy, as `covey.load` gives it. It is the same object until the run goes on."""
        if "_policy" not in vars(self):
            self._policy = load(self._name)
        return self._policy

    @property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return read_summary(self._folder)

    @property
    def metrics(self) -> dict[str, np.ndarray]:
        """What metrics.csv holds, by column. An empty cell is NaN."""
        return as_columns(read_metrics(self._folder.metrics))

    @single_precision()
    def resume(
        self,
        steps: int | str | None = None,
        *,
        env: str | None = None,
        callback: Callback | None = None,
        quiet: bool = False,
        accept_changes: bool = False,
        ray: str | None = None,
    ) -> "Run":
        """Go on from the newest checkpoint.

        `steps` is the new total, and `env` the environment's name from now on, if it has moved.
        `accept_changes` goes on although a file of yours was edited. `ray` is as in `train`.
        """
        if Path(self._name).expanduser() != self.path:
            raise InputError(
                f"Only a whole run can be resumed, not {self._name}. "
                "To train on from that policy, start a new run with --init."
            )
        vars(self).pop("_policy", None)
        opening = launch.resuming(
            self._folder, steps, self._env, moved_to=env, accept_changes=accept_changes
        )

        def config() -> Config:
            return launch.amended(self._folder, steps, env, self._env, accept_changes)

        with on_cluster(ray, config, self._env), stop_requests() as stop, opening as session:
            launch.show_training(session, quiet, callback, stop)
        return self


@single_precision()
def load(run: Place, *, code: Place | Sequence[Place] = ()) -> Policy:
    """The policy of RUN, RUN@best or RUN@STEP. It needs no environment, and runs no stored code.

    A network or a rule of your own is imported only from a file or module that you have trained
    with on this machine or have trusted, or that you name as `code`. A rule is imported when one
    of its agents first has to act.
    """
    given = [code] if isinstance(code, str | PathLike) else code
    named = [anchor(str(place)) for place in given]
    use_compilation_cache()
    stored = read_run_policy(run, named)
    return Policy(
        stored, partial(check_rules, run, stored.teams, named) if stored.teams.rules else None
    )
