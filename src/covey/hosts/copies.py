"""Steps several copies of a PettingZoo environment one by one, and stacks their time steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from covey.hosts.adapters.base import ParallelEnv, close
from covey.hosts.episode import Episode
from covey.hosts.infos import mean_metrics
from covey.hosts.recipe import Recipe
from covey.hosts.rules import Rule, RulePlay
from covey.hosts.showing import as_picture, rendered, shown_metadata
from covey.hosts.state import read_sized_state
from covey.spaces.agents import AgentCodec
from covey.spaces.batches import each_array
from covey.types import Actions, EnvSpec, TimeStep


class StepResult(NamedTuple):
    step: TimeStep
    first: np.ndarray  # for each copy, whether no step led here
    metrics: list[dict[str, float]]  # for each copy; empty unless its episode has just ended

    @classmethod
    def joined(cls, parts: Sequence["StepResult"]) -> "StepResult":
        if len(parts) == 1:
            return parts[0]
        steps, firsts, metrics = zip(*parts, strict=True)
        step = each_array(lambda *own: np.concatenate(own), *steps)
        return cls(step, np.concatenate(firsts), [x for each in metrics for x in each])


class Copies:
    def __init__(self, recipe: Recipe, spec: EnvSpec, count: int) -> None:
        self.codec = AgentCodec(spec)
        self.envs = [self._make(recipe) for _ in range(count)]
        self.episodes: dict[int, Episode] = {}  # by copy, those under way
        self._respawns = spec.respawns

    def reset(self, seeds: Sequence[int], rules: Sequence[Rule] = ()) -> StepResult:
        """Start an episode in each copy that has a seed. The seed decides its later ones too."""
        self.random = [np.random.default_rng(seed) for seed in seeds]
        self._plays = [RulePlay(rules, self.codec) for _ in self.envs if rules]
        self.episodes.clear()
        result = self._blank()
        for copy in range(len(seeds)):
            self._start(result, copy)
        return result

    def step(self, actions: Actions, restart: bool) -> StepResult:
        """Step every copy. One whose episode is over starts another if `restart`, or else rests."""
        result = self._blank()
        for copy in range(len(self.envs)):
            if copy in self.episodes:
                self._advance(result, copy, actions)
            elif restart:
                self._start(result, copy)
        return result

    def pictures(self, copies: Sequence[int]) -> list[np.ndarray]:
        return [as_picture(rendered(self.envs[copy])) for copy in copies]

    def metadata(self) -> dict[str, Any]:
        return shown_metadata(self.envs[0])

    def close(self) -> None:
        for env in self.envs:
            close(env)

    def _make(self, recipe: Recipe) -> ParallelEnv:
        return recipe.make()

    def _blank(self) -> StepResult:
        count = len(self.envs)
        metrics: list[dict[str, float]] = [{} for _ in self.envs]
        ruled = self.codec.blank_actions(count) if self._plays else None
        step = self.codec.blank_step(count)._replace(ruled=ruled)
        return StepResult(step, np.ones(count, bool), metrics)

    def _start(self, result: StepResult, copy: int) -> None:
        seed = next_seed(self.random[copy])
        if self._plays:
            self._plays[copy].reset()
        self.episodes[copy] = Episode(self.envs[copy], self.codec, seed, self._respawns)
        self._write(result.step, copy)

    def _advance(self, result: StepResult, copy: int, actions: Actions) -> None:
        episode = self.episodes[copy]
        episode.step(actions, copy)
        self._respawns |= episode.respawns
        if getattr(episode.env, "step_was_lost", False):  # so it ends truncated at the row before
            del self.episodes[copy]
            return
        result.first[copy] = False
        self._write(result.step, copy)
        if not episode.alive:
            result.metrics[copy] = mean_metrics(episode.infos)
            del self.episodes[copy]

    def _write(self, step: TimeStep, copy: int) -> None:
        episode = self.episodes[copy]
        episode.write(step, copy)
        if step.state.size and step.present[copy].any():
            step.state[copy] = read_sized_state(self.envs[copy], step.state.shape[1])
        if step.ruled:
            play = self._plays[copy]
            episode.ruled = play.choose(episode.observations, episode.infos, episode.acting)
            play.write(step.ruled, copy)


def next_seed(random: np.random.Generator) -> int:
    """What a copy's next `reset` is given."""
    return int(random.integers(2**31))
