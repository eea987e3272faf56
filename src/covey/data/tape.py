"""Reads a file's episodes as frames, one array at a time, and checks every number."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from covey.data.base import DataFile
from covey.errors import InputError
from covey.spaces.agents import AgentCodec
from covey.spaces.images import shrink, split_flat
from covey.types import NO_ACTION, Action, Actions, EnvSpec, Frame, Group, Image, TimeStep

IMAGES_AT_ONCE, LARGEST = 256, float(np.finfo(np.float32).max)


class Tape(NamedTuple):
    """Episodes end to end. As in a rollout, each final observation has a row of its own."""

    frames: Frame
    starts: np.ndarray  # the first row of each episode, and then the number of rows

    @property
    def episodes(self) -> int:
        return len(self.starts) - 1

    @property
    def returns(self) -> np.ndarray:
        """The returns, as [episodes, agents]."""
        return np.add.reduceat(self.frames.step.reward, self.starts[:-1], dtype=float)


def read_tape(file: DataFile, spec: EnvSpec) -> Tape:
    return _TapeReader(file, spec).tape()


class _TapeReader:
    def __init__(self, file: DataFile, spec: EnvSpec) -> None:
        self.file, self.spec, self.codec = file, spec, AgentCodec(spec)
        self.count = -1  # of the file's rows, once `step` has been read
        step = self._numbers("step", 1)[:, 0]
        self.count = len(step)
        episode, first = self._numbers("episode", 1)[:, 0], step == 0
        follows = np.r_[False, (step[1:] == step[:-1] + 1) & (episode[1:] == episode[:-1])]
        file.refuse(
            "step", ~(first | follows), "neither starts an episode nor follows the last row"
        )
        self.last = np.roll(first, -1)
        self.rows = np.arange(self.count) + first.cumsum() - 1  # each step's row of the tape
        self.starts = np.r_[self.rows[first], self.rows[-1] + 2]

    def tape(self) -> Tape:
        spec, rows = self.spec, self.rows
        step: Any = self.codec.blank_step(self.starts[-1])
        actions = self.codec.blank_actions(self.starts[-1])
        ended, truncated = np.zeros_like(step.acting), np.zeros_like(step.acting)
        masks = {g.name: step.masks[g.name] for g in spec.groups if self._has_masks(g)}
        step = step._replace(masks=masks)
        for agent in spec.agents:
            column = self.codec.place(agent).column
            step.acting[rows, column] = self._flags(f"acted/{agent}")[:, 0]
            truncated[rows + 1, column] = self._flags(f"truncated/{agent}")[:, 0]
            ended[rows + 1, column] = self._flags(f"terminated/{agent}")[:, 0]
            step.reward[rows + 1, column] = self._numbers(f"reward/{agent}", 1)[:, 0]
            for name, numbers in (step.infos or {}).items():
                numbers[rows + 1, column] = self._numbers(f"infos/{name}/{agent}", 1)[:, 0]
            self._observations(step, agent)
            self._actions(step, actions, agent)
        if spec.state_size:
            self._fill(step.state, "state", partial(self._numbers, size=spec.state_size))
        if not step.acting.any():
            raise InputError(f"In {self.file.path}, no agent ever acts.")
        return Tape(self._frames(step, actions, ended, truncated & ~ended), self.starts)

    def _frames(self, step: Any, actions: Actions, ended: Any, truncated: Any) -> Frame:
        """Works out who is present, waits or is away. `ended` and `truncated` mark the next row."""
        row = np.arange(self.starts[-1], dtype=np.int32)[:, None]
        start = np.repeat(self.starts[:-1], np.diff(self.starts))[:, None]
        is_final = np.roll(row == start, -1)
        # For each agent, the latest row so far in which it acted, and in which it ended.
        acted_in, ended_in = (
            np.maximum.accumulate(np.where(flags, row, -1))
            for flags in (step.acting, ended | truncated)
        )
        idle = ~step.acting & (ended_in <= np.maximum(acted_in, start))
        waiting = idle & ~is_final & ((acted_in >= start) | self.spec.turn_based)
        # An episode whose rows just stop was cut short.
        step.present[:] = step.acting | truncated | (is_final & idle & (acted_in == row - 1))
        step = step._replace(waiting=waiting, away=idle & ~is_final & ~waiting)
        if self.spec.all_act:
            for agent, acted in zip(self.spec.agents, step.acting[self.rows].T, strict=True):
                self.file.refuse(f"acted/{agent}", ~acted, "is false, but here all always act")
            step = step._replace(waiting=None, away=None)
        previous, has_acted = {}, np.roll(acted_in >= start, 1, 0)[..., None]
        for group, slot in self.spec.slots():
            latest = np.roll(acted_in[:, slot], 1, 0), np.arange(group.size)
            discrete, continuous = (
                np.where(has_acted[:, slot], np.asarray(x)[latest], none)
                for x, none in zip(actions[group.name], NO_ACTION, strict=True)
            )
            previous[group.name] = Action(discrete, continuous)  # type: ignore[arg-type]
        return Frame(step, ~np.roll(step.alive, 1, 0), previous)

    def _observations(self, step: Any, agent: str) -> None:
        spec, (group, row, column) = self.spec, self.codec.place(agent)
        images, origin = spec.images_in(group), spec.origin_of(group)
        if self.file.has(f"image_0/{agent}") and not images:
            raise self.file.fault(f"image_0/{agent}", None, "needs algo.encoder=conv")

        def vector(name: str) -> np.ndarray:
            found = self._numbers(name, spec.vector_size(group))
            return found if origin is None else found - split_flat(origin, images)[0]

        if spec.vector_size(group):
            self._fill(step.features[group.name][:, row], f"observation/{agent}", vector)
        for i, image in enumerate(images):
            held = step.images[group.name][image.start][:, row]
            self._fill(held, f"image_{i}/{agent}", partial(self._image, image=image))
        if spec.position_size:
            read = partial(self._numbers, size=spec.position_size)
            self._fill(step.position[:, column], f"position/{agent}", read)
        if group.name in step.masks:
            read = partial(self._flags, size=group.action.choices)
            self._fill(step.masks[group.name][:, row], f"action_mask/{agent}", read)

    def _actions(self, step: TimeStep, actions: Any, agent: str) -> None:
        (group, row, column), name = self.codec.place(agent), f"action/{agent}"
        codec, acted = self.codec.action_codec(agent), np.asarray(step.acting[self.rows, column])
        discrete, continuous, outside = codec.from_flat(self._numbers(name, codec.flat_size))
        self.file.refuse(name, outside & acted, f"is outside the action space {codec.space}")
        masks = step.masks.get(group.name)
        for head, legal in enumerate(() if masks is None else group.action.by_head(masks[:, row])):
            barred = ~np.asarray(legal[self.rows, discrete[:, head]])
            self.file.refuse(name, barred & acted, "is illegal: the row's action mask bars it")
        actions[group.name].discrete[self.rows, row] = discrete
        actions[group.name].continuous[self.rows, row] = group.action.from_bounds(continuous)

    def _has_masks(self, group: Group) -> bool:
        given = self.spec.masked or any(self.file.has(f"action_mask/{a}") for a in group.agents)
        return bool(group.action.heads) and given

    def _fill(self, held: np.ndarray, name: str, read: Callable[[str], np.ndarray]) -> None:
        """Fills `held` from the array `name`, and each episode's final row from `next_name`."""
        held[self.rows] = read(name)
        held[self.starts[1:] - 1] = read(f"next_{name}")[self.last]

    def _image(self, name: str, image: Image) -> np.ndarray:
        x = self._numbers(name)
        if x.ndim != 4 or x.shape[3] != image.held_shape[2] or x.shape[1] < image.height:
            raise self.file.fault(
                name, None, f"has shape {x.shape}, for images of {image.held_shape}"
            )
        parts = np.split(x, range(IMAGES_AT_ONCE, len(x), IMAGES_AT_ONCE))
        return np.concatenate(
            [shrink(part, replace(image, shape=x.shape[1:], row_axis=0)) for part in parts]
        )

    def _flags(self, name: str, size: int = 1) -> np.ndarray:
        x = self._numbers(name, size)
        self.file.refuse(name, (x != 0) & (x != 1), "is neither true nor false")
        return x.astype(bool, copy=False)

    def _numbers(self, name: str, size: int | None = None) -> np.ndarray:
        """Reads and checks an array. With a `size`, each row is flattened and must be so long."""
        file = self.file
        if not file.has(name):
            raise InputError(f"{file.path} lacks the array {file.place(name)}.")
        x = file.read(name)
        if x.dtype.kind not in "biuf" or not x.ndim or not len(x):
            raise file.fault(name, None, "must hold numbers, in a row for each step")
        if self.count not in (-1, len(x)):
            raise file.fault(name, None, f"has {len(x):,} rows, and step has {self.count:,}")
        if size is not None and prod(x.shape[1:]) != size:
            raise file.fault(
                name, None, f"has {prod(x.shape[1:])} numbers in a row, and needs {size}"
            )
        if x.dtype.kind == "f" and x.size and not -LARGEST <= x.min() <= x.max() <= LARGEST:
            file.refuse(name, ~(abs(x) <= LARGEST), "is NaN or infinite")
        return x if size is None else x.reshape(len(x), size)
