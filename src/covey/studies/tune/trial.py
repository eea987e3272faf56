"""A trial that chooses its own settings with Optuna, and gives up if it falls behind.

Optuna's study is built anew from the trials' folders whenever it is asked. So there is no database
to share or to lock, and a search resumes and runs on a cluster as a sweep does.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from covey.config.file import Config, read_config
from covey.config.widening import NARROW
from covey.errors import CoveyError
from covey.settings.ranges import Range
from covey.settings.text import Table, flatten, merge, nest
from covey.store.folder import RunFolder
from covey.store.logs import excess, read_metrics
from covey.studies.trial import Trial
from covey.studies.tune.space import Space
from covey.training.recorder import read_summary

CHECKS = 10  # evaluations in a trial, unless the user sets them
BROKEN = -1e30  # below any return
RANDOM_TRIALS = 8  # before the sampler trusts its model
FIRST_PRUNED = 3  # the first check at which a trial may be pruned
AFTER_TRIALS = 4  # how many must have finished before any is pruned


class Result(NamedTuple):
    """What a trial's folder holds."""

    status: str  # as in summary.json, or "" if it hasn't begun
    values: Table  # of the searched settings
    scores: dict[int, float]  # by check
    excesses: dict[int, float]  # over `run.limits`, likewise

    @property
    def outcome(self) -> str:
        """Its status, as users are told it once its wave has ended."""
        return {"stopped": "pruned", "": "failed"}.get(self.status, self.status)

    @property
    def score(self) -> float:
        return self.scores[max(self.scores)]

    @property
    def excess(self) -> float:
        return self.excesses[max(self.excesses)]

    @property
    def ranks(self) -> dict[int, float]:
        """What Optuna orders trials by. Any that breaks a limit is below all that keep them."""
        return self.scores | {check: BROKEN * (1 + x) for check, x in self.excesses.items() if x}


@dataclass(frozen=True)
class Search:
    start: Config
    space: Space
    columns: tuple[str, ...]  # of metrics.csv; their mean is the score

    def config(self, values: Table) -> Config:
        # The ranges are for a CPU's sizes, and trials compare only at one width.
        return Config.parse(merge(NARROW, self.start.model_dump(), nest(values)))

    def result(self, path: Path) -> Result:
        folder = RunFolder(path)
        with suppress(CoveyError):
            config, status = read_config(folder.config), read_summary(folder)["status"]
            settings, scores, excesses = flatten(config.model_dump()), {}, {}
            for row in read_metrics(folder.metrics):
                check = min(int(row["steps"]) * CHECKS // self.start.steps, CHECKS)
                scores[check] = fmean(row[column] for column in self.columns)
                excesses[check] = excess(row, config.run.get("limits", {}))
            values = {k: settings[k] for k in self.space if k in settings}
            return Result(status, values, scores, excesses)
        return Result("", {}, {}, {})

    def for_optuna(self, result: Result) -> optuna.trial.FrozenTrial:
        """Optuna learns nothing from a failure, so one counts as pruned at the very start."""
        encoded = {key: _encoded(self.space[key], x) for key, x in result.values.items()}
        params = {key: x for key, x in encoded.items() if x is not None}
        is_finished, ranks = result.status == "finished", result.ranks
        return optuna.trial.create_trial(
            state=TrialState.COMPLETE if is_finished else TrialState.PRUNED,
            value=ranks[max(ranks)] if is_finished else None,
            params=params,
            distributions={key: _distribution(self.space[key]) for key in params},
            intermediate_values={} if result.status == "failed" else ranks,
        )


@dataclass(frozen=True)
class SearchTrial(Trial):
    """Its folder is named by its number. Trial 0 has the settings that the search starts from."""

    search: Search = field(kw_only=True)
    knows: int = 0  # it goes by the trials below this number, which have all ended

    @property
    def number(self) -> int:
        return int(self.path.name)

    @property
    def finished(self) -> bool:
        return self.search.result(self.path).status == "stopped" or super().finished

    def to_start(self) -> Config:
        if self.number == 0:
            return self.search.config({})
        space = self.search.space
        drawn = self._study().ask({key: _distribution(among) for key, among in space.items()})
        return self.search.config({key: _decoded(space[key], x) for key, x in drawn.params.items()})

    def stops(self, figures: dict[str, Any]) -> bool:
        if self.number == 0 or figures["steps"] >= self.search.start.steps:
            return False
        trial = self._study().ask()
        for check, score in self.search.result(self.path).ranks.items():
            trial.report(score, check)
        return trial.should_prune()

    def _study(self) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=self.number),
            pruner=optuna.pruners.MedianPruner(AFTER_TRIALS, FIRST_PRUNED),
        )
        for number in range(self.knows):
            result = self.search.result(self.path.with_name(f"{number:04}"))
            if result.status in ("finished", "stopped", "failed"):
                study.add_trial(self.search.for_optuna(result))
        return study


# Choices are in order, so Optuna is given their numbers, and knows which are near one another.


def _distribution(among: Range | tuple) -> BaseDistribution:
    if not isinstance(among, Range):
        return IntDistribution(0, len(among) - 1)
    if isinstance(among.low, int) and isinstance(among.high, int):
        return IntDistribution(among.low, among.high, log=among.log)
    return FloatDistribution(among.low, among.high, log=among.log)


def _encoded(among: Range | tuple, value: Any) -> Any:
    if isinstance(among, Range):
        return value if among.low <= value <= among.high else None
    return among.index(value) if value in among else None


def _decoded(among: Range | tuple, x: Any) -> Any:
    if not isinstance(among, Range):
        return among[x]
    return x if isinstance(x, int) else min(max(float(f"{x:.3g}"), among.low), among.high)
