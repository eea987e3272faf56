"""`run.vary`: each episode's environment is made anew, with a draw of some of its settings."""

from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from inspect import signature
from operator import itemgetter
from typing import Any

import numpy as np

from covey.hosts.adapters.base import close
from covey.hosts.batch import Batch
from covey.hosts.copies import Copies, StepResult, next_seed
from covey.hosts.recipe import Recipe
from covey.hosts.rules import Rule
from covey.spaces.batches import each_array
from covey.types import Actions, EnvSpec, TimeStep

BATCHES = 8  # more would mix the draws better, and step more slowly


class Draws:
    """Draws values for the settings that `run.vary` names."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe, self._defaults = recipe, {}
        with suppress(TypeError, ValueError):  # it has no signature
            self._defaults = {k: x.default for k, x in signature(recipe.maker).parameters.items()}

    def next(self, random: np.random.Generator) -> tuple[Recipe, np.ndarray]:
        """Return a recipe with newly drawn settings, and the draw as `TimeStep.drawn` holds it."""
        arguments, quantiles = deepcopy(self._recipe.arguments), []
        for key, among in self._recipe.vary.items():
            *outer, name = key.split(".")
            table = arguments
            for each in outer:
                table = table.setdefault(each, {})
            usual = table.get(name, self._defaults.get(key))
            table[name], quantile = _value_at(random.random(), among, usual)
            quantiles.append(2 * quantile - 1)
        return replace(self._recipe, arguments=arguments), np.array(quantiles)


def _value_at(quantile: float, among: Any, usual: Any) -> tuple[Any, float]:
    """Return the value at a quantile of a list or a range, and the quantile that stands for it.

    A range with whole ends gives whole numbers, unless the setting's `usual` value is a float.
    """
    if isinstance(among, list):
        number = int(quantile * len(among))
        return deepcopy(among[number]), (number + 0.5) / len(among)
    low, high = among["low"], among["high"]
    is_whole = isinstance(low, int) and isinstance(high, int) and not isinstance(usual, float)
    top = high + 1 if is_whole else high
    x = low * (top / low) ** quantile if among["log"] else low + (top - low) * quantile
    return min(int(x // 1) if is_whole else x, high), quantile


class VariedCopies(Copies):
    def __init__(self, recipe: Recipe, spec: EnvSpec, count: int) -> None:
        super().__init__(recipe, spec, count)
        self._draws, self._drawn = Draws(recipe), np.zeros((count, spec.draws))

    def _make(self, recipe: Recipe) -> None:
        """Make nothing yet, since each episode makes its own environment."""

    def _start(self, result: StepResult, copy: int) -> None:
        close(self.envs[copy])
        recipe, self._drawn[copy] = self._draws.next(self.random[copy])
        self.envs[copy] = recipe.make()
        super()._start(result, copy)

    def _write(self, step: TimeStep, copy: int) -> None:
        super()._write(step, copy)
        np.asarray(step.drawn)[copy] = self._drawn[copy]


class VariedBatches:
    """A batch has one set of settings, so the copies are split into several batches.

    Each plays one episode in each of its copies, and is then made anew with another draw.
    """

    def __init__(self, recipe: Recipe, spec: EnvSpec, count: int) -> None:
        parts = np.array_split(range(count), 1 if recipe.fixed_copies else min(count, BATCHES))
        self._parts = [slice(part[0], part[-1] + 1) for part in parts]
        self._draws, self._spec = Draws(recipe), spec
        self._batches: dict[int, Batch] = {}
        self._drawn = np.zeros((count, spec.draws), np.float32)

    def reset(self, seeds: Sequence[int], rules: Sequence[Rule] = ()) -> StepResult:
        self._random, self._rules = [np.random.default_rng(seed) for seed in seeds], rules
        self._latest = [self._start(i) for i in range(len(self._parts))]
        return self._result()

    def step(self, actions: Actions, restart: bool) -> StepResult:
        for i, part in enumerate(self._parts):
            if restart and self._latest[i].step.last.all():
                self._latest[i] = self._start(i)
            else:
                own = each_array(itemgetter(part), actions)
                self._latest[i] = self._batches[i].step(own, restart=False)
        return self._result()

    def close(self) -> None:
        for batch in self._batches.values():
            batch.close()

    def _result(self) -> StepResult:
        result = StepResult.joined(self._latest)
        np.asarray(result.step.drawn)[:] = self._drawn
        return result

    def _start(self, i: int) -> StepResult:
        random = self._random[self._parts[i]]
        if i in self._batches:
            self._batches.pop(i).close()
        recipe, self._drawn[self._parts[i]] = self._draws.next(random[0])
        self._batches[i] = Batch(recipe, self._spec, len(random))
        return self._batches[i].reset([*map(next_seed, random)], self._rules)
