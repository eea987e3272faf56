"""Translates between PettingZoo's dictionaries of agents and stacked arrays, matching by name."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from covey.errors import InputError, unknown
from covey.spaces.actions import ActionCodec
from covey.spaces.observations import MASK_KEY, flatten, without_mask
from covey.spaces.text import from_text
from covey.types import Action, Actions, EnvSpec, Group, TimeStep


class Seat(NamedTuple):
    group: Group
    row: int  # within the group
    column: int  # among all agents


class AgentCodec:
    """Reads and writes one copy's entries in arrays that have a leading axis of copies."""

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec
        self._seats = {
            agent: Seat(group, row, slot.start + row)
            for group, slot in spec.slots()
            for row, agent in enumerate(group.agents)
        }
        self._seen = {g.name: without_mask(from_text(g.observation_space)) for g in spec.groups}
        self._actions = {
            g.name: ActionCodec(from_text(g.action_space), g.action) for g in spec.groups
        }

    def seat(self, agent: Hashable) -> Seat:
        if str(agent) not in self._seats:
            raise unknown("agent", str(agent), self._seats)
        return self._seats[str(agent)]

    def blank_step(self, copies: int) -> TimeStep:
        """A time step in which nobody is present."""
        spec, everyone = self.spec, (copies, len(self._seats))
        return TimeStep(
            features={
                g.name: np.zeros((copies, g.size, g.observation_size), np.float32)
                for g in spec.groups
            },
            masks={
                g.name: np.ones((copies, g.size, g.action.choices), bool)
                for g in spec.groups
                if g.action.heads
            },
            state=np.zeros((copies, spec.state_size), np.float32),
            position=np.zeros((*everyone, spec.position_size), np.float32),
            present=np.zeros(everyone, bool),
            acting=np.zeros(everyone, bool),
            reward=np.zeros(everyone, np.float32),
            metrics={},
        )

    def blank_actions(self, copies: int) -> Actions:
        return {
            g.name: Action(
                np.zeros((copies, g.size, len(g.action.heads)), np.int32),
                np.zeros((copies, g.size, g.action.continuous), np.float32),
            )
            for g in self.spec.groups
        }

    def write_observation(
        self, step: TimeStep, copy: int, agent: Hashable, observation: Any, info: Mapping[str, Any]
    ) -> None:
        """Mark an agent present, with its observation, its mask and any position that it has."""
        group, row, column = self.seat(agent)
        mask = observation.get(MASK_KEY) if isinstance(observation, Mapping) else None
        mask = info.get(MASK_KEY) if mask is None else mask
        what = "observation"
        try:
            step.features[group.name][copy, row] = flatten(self._seen[group.name], observation)
            what = "action mask"
            if mask is not None and group.action.heads:
                step.masks[group.name][copy, row] = self._actions[group.name].flatten_mask(mask)
            what = "position"
            if self.spec.position_size and "position" in info:
                step.position[copy, column] = np.reshape(info["position"], self.spec.position_size)
        except (ValueError, TypeError, LookupError) as error:
            reason = f"it has no part {error}" if isinstance(error, KeyError) else error
            raise InputError(f"The {what} of {agent} doesn't fit: {reason}.") from None
        step.present[copy, column] = True

    def read_actions(self, actions: Actions, copy: int, agents: Iterable[Any]) -> dict[Any, Any]:
        """The learners' actions as an environment takes them, in arrays that it may keep."""
        chosen = {}
        for agent in agents:
            group, row, _ = self.seat(agent)
            discrete, unit = (part[copy, row] for part in actions[group.name])
            continuous = group.action.to_bounds(unit) if unit.size else unit
            chosen[agent] = self._actions[group.name].to_space(discrete, continuous)
        return chosen

    def write_action(self, actions: Actions, copy: int, agent: Hashable, value: Any) -> None:
        """Store an action as a compiled environment takes it, in that environment's own units."""
        group, row, _ = self.seat(agent)
        try:
            parts = self._actions[group.name].from_space(value)
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(f"The action of {agent} doesn't fit: {error}.") from None
        for array, part in zip(actions[group.name], parts, strict=True):
            array[copy, row] = part
