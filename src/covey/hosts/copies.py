"""Steps several copies of a PettingZoo environment in turn, and stacks what they show."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from covey.errors import InputError
from covey.hosts import endings
from covey.hosts.probe import read_sized_state
from covey.hosts.recipe import Recipe, close
from covey.spaces.agents import AgentCodec
from covey.types import Actions, EnvSpec, TimeStep


class Batch(NamedTuple):
    step: TimeStep
    fresh: np.ndarray  # as in a Frame
    metrics: list[dict[str, float]]  # for each copy; empty unless its episode has just ended


class Copies:
    def __init__(self, recipe: Recipe, spec: EnvSpec, count: int) -> None:
        self.codec = AgentCodec(spec)
        self.envs = [recipe.make() for _ in range(count)]
        self.acting: list[list[Any]] = [[] for _ in self.envs]

    def reset(self, seeds: Sequence[int]) -> Batch:
        """Start an episode in each copy that has a seed. The seed decides its later ones too."""
        self.random = [np.random.default_rng(seed) for seed in seeds]
        self.acting = [[] for _ in self.envs]
        batch = self._blank()
        for copy in range(len(seeds)):
            self._start(batch, copy)
        return batch

    def step(self, actions: Actions, restart: bool) -> Batch:
        """Step every copy. One whose episode is over starts another if `restart`, or else rests."""
        batch = self._blank()
        for copy, agents in enumerate(self.acting):
            if agents:
                self._advance(batch, copy, self.codec.read_actions(actions, copy, agents))
            elif restart:
                self._start(batch, copy)
        return batch

    def close(self) -> None:
        for env in self.envs:
            close(env)

    def _blank(self) -> Batch:
        step = self.codec.blank_step(len(self.envs))
        return Batch(step, np.ones_like(step.present), [{} for _ in self.envs])

    def _start(self, batch: Batch, copy: int) -> None:
        env = self.envs[copy]
        observations, infos = env.reset(seed=int(self.random[copy].integers(2**31)))
        if not env.agents:
            raise InputError("The environment has no agents after reset().")
        self._show(batch, copy, list(env.agents), [], observations, infos or {})

    def _advance(self, batch: Batch, copy: int, actions: dict[Any, Any]) -> None:
        env, acted = self.envs[copy], self.acting[copy]
        result = env.step(actions)
        if len(result) != 5:
            raise InputError(
                "step() must return (observations, rewards, terminations, truncations, infos)."
            )
        observations, rewards, terminated, truncated, infos = result
        if getattr(env, "step_was_lost", False):  # so its episode ends truncated at the row before
            self.acting[copy] = []
            return
        for agent in acted:
            batch.fresh[copy, self.codec.seat(agent).column] = False
        for agent, reward in rewards.items():
            batch.step.reward[copy, self.codec.seat(agent).column] = np.asarray(reward).item()
        going_on = endings.going_on(env, terminated, truncated)
        cut_short = endings.cut_short(acted, observations, terminated, truncated)
        self._show(batch, copy, going_on, cut_short, observations, infos or {})
        if not going_on:
            batch.metrics[copy] = _mean_metrics(infos or {})

    def _show(
        self,
        batch: Batch,
        copy: int,
        acting: list[Any],
        cut_short: list[Any],
        observations: Mapping[Any, Any],
        infos: Mapping[Any, Any],
    ) -> None:
        step, self.acting[copy] = batch.step, acting
        for agent in acting + cut_short:
            if agent not in observations:
                raise InputError(f"{agent} is in env.agents, but was given no observation.")
            info = infos.get(agent) or {}
            self.codec.write_observation(step, copy, agent, observations[agent], info)
        for agent in acting:
            step.acting[copy, self.codec.seat(agent).column] = True
        if step.state.size and (acting or cut_short):
            step.state[copy] = read_sized_state(self.envs[copy], step.state.shape[1])


def _mean_metrics(infos: Mapping[Any, Any]) -> dict[str, float]:
    reported = defaultdict(list)
    for info in infos.values():
        metrics = info.get("metrics") if isinstance(info, Mapping) else None
        for name, value in metrics.items() if isinstance(metrics, Mapping) else ():
            value = value.item() if hasattr(value, "item") and np.size(value) == 1 else value
            if isinstance(value, Real) and np.isfinite(float(value)):
                reported[str(name)].append(float(value))
    return {name: float(np.mean(values)) for name, values in reported.items()}
