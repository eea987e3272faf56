"""What an inspection looks for at each step, and what it has found."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from covey.errors import InputError, brief
from covey.hosts.adapters.base import unwrapped
from covey.hosts.episode import Episode
from covey.hosts.state import read_sized_state
from covey.spaces.agents import finite_observations
from covey.spaces.masks import find_mask, switch_heads
from covey.spaces.observations import within
from covey.types import TimeStep

HUGE_REWARD = 1_000.0
COARSE = 2.0**24  # from here on, float32 skips whole numbers
LEAST_CHANGE = 1e-5  # as a share of a number. Float32 keeps only two digits of a smaller change.
LIKE_A_MASK = re.compile(r"mask|(action|move)s?_?masks?|(legal|valid|avail\w*)_?(action|move)s?")


@dataclass
class Findings:
    """Faults break training, and risks may hurt it. Their keys are kinds, so each is told once."""

    faults: dict[str, str] = field(default_factory=dict)
    risks: dict[str, str] = field(default_factory=dict)
    rewards: list[np.ndarray] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)  # of whole episodes
    distinct: int = 0  # how many different episodes several seeds gave, with the same actions
    unfinished: int = 0  # the steps of an episode that was left under way
    seconds: float = 0.0  # spent in step()
    masked: bool = False
    respawns: bool = False
    must_render: bool = False  # its images change only when it has a render mode
    infos: set[str] = field(default_factory=set)  # those of `run.infos` that were seen
    had_a_choice: dict[Any, bool] = field(default_factory=dict)  # by agent with a MultiBinary
    large: dict[str, list[np.ndarray]] = field(default_factory=dict)  # NaN where not above COARSE

    def read(self, episode: Episode, acted: list[Any]) -> TimeStep:
        """Check an episode's latest time step, and return it. `acted` is empty after a reset."""
        env, step = episode.env, episode.codec.blank_step(1)
        for agent in episode.alive:
            if agent not in env.possible_agents:
                raise InputError(f"{agent} is in env.agents, but missing from possible_agents.")
        episode.write(step, 0)
        self.respawns |= episode.respawns
        self._check_observations(episode, step)
        self._check_masks(episode, step)
        self._check_attendance(episode, acted)
        if acted:
            self._check_rewards(episode)
            self.infos.update(filter(episode.numbers, episode.codec.spec.infos))
            self.rewards.append(np.asarray(step.reward[0]))
        elif episode.acting:
            self._look_for_unread_masks(episode)
        for group, features in step.features.items():
            self._note_large(f"An observation of {group}", features)
        if step.state.size and step.present.any():
            state = read_sized_state(env, step.state.size)
            self._note_large("state()", state)
            if not np.isfinite(state).all():
                self.faults["state"] = "state() holds NaN or infinity."
        return step

    def stopped_early(self, steps: int, at_limit: bool) -> None:
        self.unfinished = steps
        if at_limit:
            self.risks["endless"] = (
                f"An episode hadn't ended after {steps:,} steps, where this check stops. Training "
                "logs a return only when one ends, and evaluations cut them at run.eval_step_limit."
            )

    def conclude(self, played_long: bool) -> None:
        for agent in (agent for agent, chose in self.had_a_choice.items() if not chose):
            self.faults["switches"] = (
                f"The action mask of {agent} never left it a choice. For a MultiBinary, whole "
                "numbers mean off (0), on (1) or free (2). To say which may be on, give booleans."
            )
        for name, seen in self.large.items():
            low, high = np.fmin.reduce(seen), np.fmax.reduce(seen)
            steady = (np.isfinite(seen).sum(0) > 2) & (high - low < LEAST_CHANGE * abs(high))
            if steady.any():
                self.risks["rounded"] = (
                    f"{name} has a number near {high[steady][0]:.3g}, whose changes float32 "
                    "rounds away. Subtract its offset in the environment."
                )
        if played_long and not self.faults and not np.any(self.rewards):
            self.risks["sparse"] = "Random play earned no reward at all, so learning may not start."

    def _note_large(self, name: str, values: Any) -> None:
        is_large = abs(values) > COARSE
        if is_large.any() and len(self.large.setdefault(name, [])) < 100:
            self.large[name].append(np.where(is_large, values, np.nan))

    def _check_observations(self, episode: Episode, step: TimeStep) -> None:
        finite = finite_observations(step, episode.codec.spec)[0]
        for agent in episode.acting + episode.final:
            space = episode.codec.observation_space(agent)
            if not finite[episode.codec.place(agent).column]:
                self.faults.setdefault("nan", f"An observation of {agent} holds NaN or infinity.")
            elif "outside" not in self.risks and not within(space, episode.observations[agent]):
                self.risks["outside"] = (
                    f"An observation of {agent} is outside its space, {brief(space)}."
                )

    def _check_masks(self, episode: Episode, step: TimeStep) -> None:
        codec = episode.codec
        for agent in episode.acting:
            group, row, _ = codec.place(agent)
            if group.name not in step.masks:
                continue
            mask = step.masks[group.name][0, row]
            legal = [int(head.sum()) for head in group.action.by_head(mask)]
            self.masked |= not mask.all()
            if not min(legal):
                self.risks.setdefault("mask", f"The mask of {agent} once allowed no action.")
            if switches := list(compress(legal, switch_heads(codec.action_codec(agent).space))):
                self.had_a_choice[agent] = self.had_a_choice.get(agent) or max(switches) > 1

    def _look_for_unread_masks(self, episode: Episode) -> None:
        agent = episode.acting[0]
        seen, info = episode.observations[agent], episode.infos.get(agent) or {}
        if not episode.codec.place(agent).group.action.heads or find_mask(seen, info) is not None:
            return
        holders = {"observation": seen, "infos[agent]": info, "infos": episode.infos}
        places = [
            f"{name}[{key!r}]"
            for name, holder in holders.items()
            for key in (holder if isinstance(holder, Mapping) else ())
            if LIKE_A_MASK.fullmatch(str(key)) and holder[key] is not None
        ]
        if hasattr(unwrapped(episode.env), "action_masks"):
            places.append("action_masks()")
        if places:
            self.risks["unread"] = (
                f"{places[0]} isn't read as an action mask, so every action counts as legal. "
                "If it is one, put a flag for each action in infos[agent]['action_mask']."
            )

    def _check_attendance(self, episode: Episode, acted: list[Any]) -> None:
        may_omit = getattr(episode.env, "leaves_agents_out", False)
        if episode.waiting and not (episode.codec.spec.turn_based or may_omit):
            self.risks.setdefault(
                "waits",
                f"{episode.waiting[0]} is in env.agents, but its observation is missing. "
                "It is taken to wait, and is given no action for that step.",
            )
        for agent in acted:
            if agent not in episode.rewards and not may_omit:
                self.risks.setdefault("unpaid", f"The reward of {agent} is missing; 0 is used.")
            if agent in episode.truncated and agent not in episode.observations:
                self.risks.setdefault(
                    "final",
                    f"{agent} was truncated with no observation, so it counts as terminated.",
                )
            elif agent not in (*episode.terminated, *episode.truncated, *episode.env.agents):
                self.risks.setdefault(
                    "vanished",
                    f"{agent} went missing from env.agents without being terminated or truncated. "
                    "If it comes back, its memory starts anew. To have it wait and keep its "
                    "memory, leave it in env.agents and give it no observation.",
                )

    def _check_rewards(self, episode: Episode) -> None:
        for agent, reward in episode.rewards.items():
            if not np.isfinite(reward):
                self.faults.setdefault("reward", f"A reward of {agent} is NaN or infinite.")
            elif abs(reward) > HUGE_REWARD:
                self.risks.setdefault(
                    "huge",
                    f"A reward of {agent} is huge ({reward:.3g}). Any that are far smaller will "
                    "hardly be learnt from.",
                )
