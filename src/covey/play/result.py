"""What a policy scored, or each seed of a folder, and how sure that is."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from covey.play.evaluate import Figures, Played
from covey.statistics import Estimate, over_seeds
from covey.store.logs import metric_name
from covey.types import Team


class Result(NamedTuple):
    each: list[Played]
    are_seeds: bool  # then they are its samples, and not the episodes

    @property
    def independent(self) -> int:
        return min(each.independent for each in self.each)

    def scores(self, teams: Sequence[Team]) -> dict[str, np.ndarray]:
        """[seeds, episodes], by "return/TEAM" and "metrics/NAME"."""
        returns = self._stacked(Played.by_agent)
        found = {
            f"return/{team.name}": np.stack([returns[a] for a in team.agents], 1).mean(1)
            for team in teams
        }
        return found | {f"metrics/{k}": x for k, x in self._stacked(Played.reported).items()}

    def estimate(self, key: str, scores: np.ndarray) -> Estimate:
        """The mean of one of its `scores`."""
        if self.are_seeds:
            return over_seeds(scores, self.independent, metric_name(key))
        return self.each[0].estimate(key, scores[0])

    def intervals(self) -> Figures:
        """The ends of the interval of each agent's return and of each metric."""
        found: Figures = {"return": {}, "metrics": {}}
        for kind, read in ("return", Played.by_agent), ("metrics", Played.reported):
            for name, scores in self._stacked(read).items():
                _, low, high = self.estimate(f"{kind}/{name}", scores)
                found[kind][name] = {"low": low, "high": high}
        return found

    def _stacked(self, read: Callable[[Played], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """By name, [seeds, episodes], with NaN for a seed that has no such figure."""
        tables, blank = [*map(read, self.each)], np.full(len(self.each[0].returns), np.nan)
        names = dict.fromkeys(name for table in tables for name in table)
        return {name: np.array([x.get(name, blank) for x in tables], float) for name in names}
