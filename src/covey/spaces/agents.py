"""Translates between PettingZoo's dictionaries of agents and stacked arrays, matching by name."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from covey.errors import InputError, unknown
from covey.spaces.actions import ActionCodec
from covey.spaces.images import shrink, split_flat
from covey.spaces.kinds import Space
from covey.spaces.masks import find_mask, flatten_mask, flatten_masks
from covey.spaces.observations import flatten, split, without_mask
from covey.spaces.text import from_text
from covey.types import Action, Actions, EnvSpec, Group, TimeStep

EVERY_COPY = slice(None)
_zeros: Any = np.zeros  # the fields that it fills are typed as JAX arrays, and JAX takes either


class Place(NamedTuple):
    """Where an agent's entries are in the stacked arrays."""

    group: Group
    row: int  # within the group
    column: int  # among all agents


class AgentCodec:
    """Reads and writes one copy's entries in arrays that have a leading axis of copies."""

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec
        self._places = {
            agent: Place(group, row, slot.start + row)
            for group, slot in spec.slots()
            for row, agent in enumerate(group.agents)
        }
        self._spaces = {g.name: without_mask(from_text(g.observation_space)) for g in spec.groups}
        self._images = {g.name: {i.start: i for i in spec.images_in(g)} for g in spec.groups}
        self._origins = {
            g.name: split_flat(origin, spec.images_in(g))[0]
            for g in spec.groups
            if (origin := spec.origin_of(g)) is not None
        }
        self._mask_orders = dict(spec.mask_orders)
        self._actions = {
            g.name: ActionCodec(from_text(g.action_space), g.action) for g in spec.groups
        }

    def place(self, agent: Hashable) -> Place:
        if place := self._places.get(str(agent)):
            return place
        raise unknown("agent", str(agent), self._places)

    def blank_step(self, copies: int) -> TimeStep:
        """A time step in which nobody is present."""
        spec, everyone = self.spec, (copies, len(self._places))
        return TimeStep(
            features={
                g.name: _zeros((copies, g.size, spec.vector_size(g)), np.float32)
                for g in spec.groups
            },
            masks={
                g.name: ~_zeros((copies, g.size, g.action.choices), bool)
                for g in spec.groups
                if g.action.heads
            },
            state=_zeros((copies, spec.state_size), np.float32),
            position=_zeros((*everyone, spec.position_size), np.float32),
            present=_zeros(everyone, bool),
            acting=_zeros(everyone, bool),
            reward=_zeros(everyone, np.float32),
            metrics={},
            waiting=_zeros(everyone, bool),
            away=_zeros(everyone, bool),
            images={
                g.name: {i.start: _zeros((copies, g.size, *i.held_shape), i.dtype) for i in images}
                for g in spec.groups
                if (images := spec.images_in(g))
            },
            infos={name: _zeros(everyone, np.float32) for name in spec.infos} or None,
            drawn=_zeros((copies, spec.draws), np.float32) if spec.draws else None,
        )

    def blank_actions(self, copies: int) -> Actions:
        return {
            g.name: Action(
                _zeros((copies, g.size, len(g.action.heads)), np.int32),
                _zeros((copies, g.size, g.action.continuous), np.float32),
            )
            for g in self.spec.groups
        }

    def random_actions(self, step: TimeStep, choices: np.random.Generator) -> Actions:
        actions = self.blank_actions(len(step.acting))
        for group in self.spec.groups:
            discrete, continuous = map(np.asarray, actions[group.name])
            continuous[:] = choices.uniform(-1, 1, continuous.shape)
            if group.action.heads:
                scores = step.masks[group.name] + choices.random(step.masks[group.name].shape)
                discrete[:] = np.stack([x.argmax(-1) for x in group.action.by_head(scores)], -1)
        return actions

    def keep_present(self, step: Any, present: np.ndarray) -> None:
        """Blank the observations of all but the agents that are `present` [copies, N]."""
        step.present[:], step.position[~present], step.state[~present.any(-1)] = present, 0, 0
        if present.all():
            return
        for group, slot in self.spec.slots():
            absent = ~present[:, slot]
            for held in step.features[group.name], *step.images.get(group.name, {}).values():
                held[absent] = 0
            if group.name in step.masks:
                step.masks[group.name][absent] = True

    def write_observation(
        self,
        step: TimeStep,
        copy: int | slice,
        agent: Hashable,
        observation: Any,
        info: Mapping[str, Any],
    ) -> None:
        """Mark an agent present, with its observation, its mask and any position that it has.

        If `copy` is `EVERY_COPY`, those are a batched simulator's, with its copies first.
        """
        group, row, column = self.place(agent)
        outer = step.present.shape[:1] if copy is EVERY_COPY else ()
        mask, what = find_mask(observation, info), "observation"
        try:
            space, images = self._spaces[group.name], self._images[group.name]
            origin = self._origins.get(group.name)
            dtype = np.float32 if origin is None else np.float64
            if images and step.images:
                vector, apart = split(space, observation, images, dtype, outer)
                for start, held in step.images[group.name].items():
                    held[copy, row] = shrink(_checked(apart[start], held.dtype), images[start])
            else:
                vector = flatten(space, observation, dtype, outer)
            step.features[group.name][copy, row] = vector if origin is None else vector - origin
            what = "action mask"
            if mask is not None and group.action.heads:
                step.masks[group.name][copy, row] = self.read_mask(agent, mask, *outer)
            what = "position"
            if self.spec.position_size and "position" in info:
                shape = *outer, self.spec.position_size
                step.position[copy, column] = np.reshape(info["position"], shape)
        except (ValueError, TypeError, LookupError) as error:
            reason = f"it has no part {error}" if isinstance(error, KeyError) else error
            raise InputError(f"The {what} of {agent} doesn't fit: {reason}.") from None
        step.present[copy, column] = True

    def observation_space(self, agent: Hashable) -> Space:
        """An agent's observation space, without any part that is its action mask."""
        return self._spaces[self.place(agent).group.name]

    def action_codec(self, agent: Hashable) -> ActionCodec:
        return self._actions[self.place(agent).group.name]

    def read_mask(self, agent: Hashable, mask: Any, copies: int = 0) -> np.ndarray:
        codec, order = self.action_codec(agent), self._mask_orders.get(str(agent), ())
        if copies:
            return flatten_masks(codec.space, mask, codec.spec.choices, order, copies)
        return flatten_mask(codec.space, mask, codec.spec.choices, order)

    def write_attendance(
        self,
        step: TimeStep,
        copy: int,
        acting: Iterable[Hashable],
        waiting: Iterable[Hashable],
        away: Iterable[Hashable] = (),
    ) -> None:
        for flags, agents in [(step.acting, acting), (step.waiting, waiting), (step.away, away)]:
            assert flags is not None
            for agent in agents:
                flags[copy, self.place(agent).column] = True

    def read_actions(
        self, actions: Actions, copy: int | slice, agents: Iterable[Any]
    ) -> dict[Any, Any]:
        """The learners' actions as an environment takes them, in arrays that it may keep."""
        chosen = {}
        for agent in agents:
            group, row, _ = self.place(agent)
            discrete, unit = (np.asarray(part[copy, row]) for part in actions[group.name])
            continuous = group.action.to_bounds(unit) if unit.size else unit
            chosen[agent] = self._actions[group.name].to_space(discrete, continuous)
        return chosen

    def write_action(self, actions: Actions, copy: int, agent: Hashable, value: Any) -> None:
        """Store an action as a compiled environment takes it, in that environment's own units."""
        group, row, _ = self.place(agent)
        try:
            parts = self._actions[group.name].from_space(value)
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(f"The action of {agent} doesn't fit: {error}.") from None
        for array, part in zip(actions[group.name], parts, strict=True):
            array[copy, row] = part


def finite_observations(step: TimeStep, spec: EnvSpec) -> np.ndarray:
    """For each agent [..., N], whether its observation is free of NaN and infinity."""
    found = []
    for group in spec.groups:
        vector, images = step.features[group.name], (step.images or {}).get(group.name, {})
        finite = np.isfinite(vector).all(-1)
        for image in (image for image in images.values() if image.dtype.kind == "f"):
            finite &= np.isfinite(image).reshape(*finite.shape, -1).all(-1)
        found.append(finite)
    return np.concatenate(found, -1)


def _checked(image: np.ndarray, dtype: np.dtype) -> np.ndarray:
    needs_cast = dtype == np.uint8 and image.dtype != np.uint8
    if needs_cast and not np.array_equal(image.astype(dtype), image):
        raise ValueError("its space says uint8, but it has other than whole numbers from 0 to 255")
    return image
