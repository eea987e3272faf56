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
FIRST_PRUNED, AFTER_TRIALS = 3, 4  # the check, and how many must have finished


class Result(NamedTuple):
    status: str  # as in summary.json, or "" if it hasn't begun
    values: Table  # of the searched settings
    scores: dict[int, float]  # by check
    excesses: dict[int, float]  # over `run.limits`, likewise

    @property
    def excess(self) -> float:
        return self.excesses[max(self.excesses)]

    @property
    def ranks(self) -> dict[int, float]:
        """What Optuna orders trials by. Any that breaks a limit is below all that keep them."""
        return {
            k: BROKEN * (1 + x) if (x := self.excesses[k]) else s for k, s in self.scores.items()
        }

    @property
    def score(self) -> float:
        return self.scores[max(self.scores)]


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
            settings = flatten((config := read_config(folder.config)).model_dump())
            status, scores, excesses = read_summary(folder)["status"], {}, {}
            for row in read_metrics(folder.metrics):
                check = min(int(row["steps"]) * CHECKS // self.start.steps, CHECKS)
                scores[check] = fmean(row[column] for column in self.columns)
                excesses[check] = excess(row, config.run.get("limits", {}))
            values = {k: settings[k] for k in self.space if k in settings}
            return Result(status, values, scores, excesses)
        return Result("", {}, {}, {})

    def study(self, results: list[Result], seed: int) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed),
            pruner=optuna.pruners.MedianPruner(AFTER_TRIALS, FIRST_PRUNED),
        )
        for status, values, scores in ((x.status, x.values, x.ranks) for x in results):
            # Optuna learns nothing from a failure, so one counts as pruned at the very start.
            if status in ("finished", "stopped", "failed"):
                known = {
                    k: x for k, v in values.items() if (x := _encoded(self.space[k], v)) is not None
                }
                study.add_trial(
                    optuna.trial.create_trial(
                        state=TrialState.COMPLETE if status == "finished" else TrialState.PRUNED,
                        value=scores[max(scores)] if status == "finished" else None,
                        params=known,
                        distributions={key: _distribution(self.space[key]) for key in known},
                        intermediate_values={} if status == "failed" else scores,
                    )
                )
        return study


@dataclass(frozen=True)
class SearchTrial(Trial):
    """Its folder is named by its number. Trial 0 has the settings that the search starts from."""

    search: Search = field(kw_only=True)
    knows: int = 0  # it goes by the trials below this number, which have all ended

    @property
    def finished(self) -> bool:
        return self.search.result(self.path).status == "stopped" or super().finished

    def to_start(self) -> Config:
        number, space = int(self.path.name), self.search.space
        if not number:
            return self.search.config({})
        drawn = self._study().ask({key: _distribution(among) for key, among in space.items()})
        return self.search.config({key: _decoded(space[key], x) for key, x in drawn.params.items()})

    def stops(self, figures: dict[str, Any]) -> bool:
        if not int(self.path.name) or figures["steps"] >= self.search.start.steps:
            return False
        trial = self._study().ask()
        for check, score in self.search.result(self.path).ranks.items():
            trial.report(score, check)
        return trial.should_prune()

    def _study(self) -> optuna.Study:
        others = [self.path.with_name(f"{number:04}") for number in range(self.knows)]
        return self.search.study([*map(self.search.result, others)], int(self.path.name))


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
