"""Plays a PettingZoo environment at random, and notes what would break or hurt training."""

from collections.abc import Mapping
from copy import deepcopy
from time import perf_counter
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from covey.errors import InputError
from covey.hosts.attendance import Attendance
from covey.hosts.probe import read_sized_state
from covey.importing import blame
from covey.spaces.agents import AgentCodec, finite_observations
from covey.types import Action, EnvSpec, TimeStep

EPISODES = 5
MOST_STEPS, MOST_SECONDS = 10_000, 10.0  # for one episode
COMPARED_STEPS = 20
HUGE_REWARD = 1_000.0


class Inspection:
    """Findings are kept by kind, so that each is told once."""

    def __init__(self, env: ParallelEnv, spec: EnvSpec) -> None:
        self.env, self.codec = env, AgentCodec(spec)
        self.faults: dict[str, str] = {}
        self.risks: dict[str, str] = {}
        self.lengths: list[int] = []
        self.rewards: list[np.ndarray] = []
        self.seconds = 0.0
        self.masked = False

    def run(self) -> None:
        try:
            first = self._play(0, MOST_STEPS)
            for seed in range(1, EPISODES):
                if "endless" not in self.risks:
                    self._play(seed, MOST_STEPS)
            if not np.array_equal(first, self._play(0, COMPARED_STEPS), equal_nan=True):
                self.risks["seed"] = (
                    "reset(seed=...) is ignored: the same seed and actions gave two different "
                    "episodes, so runs won't repeat. Draw all randomness from that seed."
                )
        except InputError as error:
            self.faults["input"] = str(error)
        except Exception as error:
            self.faults["raised"] = f"The environment raised {blame(error)}."
        if not self.faults and not np.any(self.rewards):
            self.risks["sparse"] = "Random play earned no reward at all, so learning may not start."

    def _play(self, seed: int, limit: int) -> np.ndarray:
        """One episode. Returns what was seen in its first steps, to compare with a replay."""
        env, random, started = self.env, np.random.default_rng(seed), perf_counter()
        observations, infos = env.reset(seed=seed)
        attendance = Attendance(env, observations)
        step = self._read(attendance, observations, infos)
        seen, steps = _observed(step), 0
        while attendance.alive and steps < limit and perf_counter() - started < MOST_SECONDS:
            agents = attendance.acting
            actions = self.codec.read_actions(self._random_actions(step, random), 0, agents)
            before = perf_counter()
            result = env.step(deepcopy(actions))
            self.seconds += perf_counter() - before
            if len(result) != 5:
                raise InputError(f"step() must return five dicts, but it returned {len(result)}.")
            observations, rewards, terminated, truncated, infos = result
            ended = {a for a in agents if terminated.get(a) or truncated.get(a)}
            self._check_departures(agents, ended, result)
            attendance.update(observations, terminated, truncated)
            step = self._read(attendance, observations, infos)
            self._check_rewards(step, rewards)
            steps += 1
            if steps <= COMPARED_STEPS:
                seen += [*_observed(step), step.reward]
        if attendance.alive and limit == MOST_STEPS:
            self.risks["endless"] = (
                f"An episode hadn't ended after {steps:,} steps. If episodes never end, training "
                "logs no returns and evaluations are slow. Truncate them after some steps."
            )
        elif limit == MOST_STEPS:
            self.lengths.append(steps)
        return np.concatenate([part.ravel() for part in seen])

    def _read(
        self, attendance: Attendance, observations: Mapping, infos: Mapping | None
    ) -> TimeStep:
        spec, step, acting = self.codec.spec, self.codec.blank_step(1), attendance.acting
        for agent in attendance.alive:
            if agent not in self.env.possible_agents:
                raise InputError(f"{agent} is in env.agents, but missing from possible_agents.")
        if attendance.waiting and not spec.turn_based:
            self.risks.setdefault(
                "waits",
                f"{attendance.waiting[0]} is in env.agents, but its observation is missing. "
                "It is taken to wait, and is given no action for that step.",
            )
        attendance.write(self.codec, step, 0, observations, infos or {})
        agents, finite = acting + attendance.truncated, finite_observations(step, spec)
        for agent in agents:
            observation, space = observations[agent], self.env.observation_space(agent)
            group, row, column = self.codec.seat(agent)
            if not finite[0, column]:
                self.faults.setdefault("nan", f"An observation of {agent} holds NaN or infinity.")
            elif not space.contains(observation):
                self.risks.setdefault(
                    "outside", f"An observation of {agent} is outside its space, {_brief(space)}."
                )
            if group.name in step.masks and agent in acting:
                mask = step.masks[group.name][0, row]
                self.masked |= not mask.all()
                if not all(head.any() for head in group.action.by_head(mask)):
                    self.risks.setdefault("mask", f"The mask of {agent} once allowed no action.")
        size = step.state.size
        if agents and size and not np.isfinite(read_sized_state(self.env, size)).all():
            self.faults["state"] = "state() holds NaN or infinity."
        return step

    def _check_departures(self, agents: list[Any], ended: set[Any], result: tuple) -> None:
        observations, rewards, terminated, *_ = result
        for agent in agents:
            if agent not in rewards:
                self.risks.setdefault("unpaid", f"The reward of {agent} is missing; 0 is used.")
            if agent not in ended and agent not in self.env.agents:
                self.risks.setdefault(
                    "vanished",
                    f"{agent} went missing from env.agents without being terminated or truncated. "
                    "If it comes back, its memory starts anew. To have it wait and keep its "
                    "memory, leave it in env.agents and give it no observation.",
                )
            elif agent in ended and not terminated.get(agent) and agent not in observations:
                self.risks.setdefault(
                    "final",
                    f"{agent} was truncated with no observation, so it counts as terminated.",
                )

    def _check_rewards(self, step: TimeStep, rewards: Mapping) -> None:
        for agent, reward in rewards.items():
            if np.size(reward) != 1:
                raise InputError(f"The reward of {agent} isn't one number: {_brief(reward)}.")
            value = float(np.asarray(reward).item())
            if not np.isfinite(value):
                self.faults.setdefault("reward", f"A reward of {agent} is NaN or infinite.")
                continue
            if abs(value) > HUGE_REWARD:
                self.risks.setdefault(
                    "huge", f"A reward of {agent} is huge ({value:.3g}). Scale rewards to about 1."
                )
            step.reward[0, self.codec.seat(agent).column] = value
        self.rewards.append(np.asarray(step.reward[0]))

    def _random_actions(self, step: TimeStep, random: np.random.Generator) -> dict[str, Action]:
        actions = self.codec.blank_actions(1)
        for group in self.codec.spec.groups:
            discrete, continuous = actions[group.name]
            continuous[:] = random.uniform(-1, 1, continuous.shape)
            if group.action.heads:
                scores = step.masks[group.name] + random.random(step.masks[group.name].shape)
                discrete[:] = np.stack([x.argmax(-1) for x in group.action.by_head(scores)], -1)
        return actions


def _observed(step: TimeStep) -> list[Any]:
    images = [image for each in (step.images or {}).values() for image in each.values()]
    return [*step.features.values(), *images]


def _brief(value: object) -> str:
    text = " ".join(str(value).split())
    return text if len(text) < 100 else f"{text[:97]}..."
