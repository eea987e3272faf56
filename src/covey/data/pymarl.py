"""PyMARL's HDF5, whose arrays are [episodes, time limit + 1, ...] and padded."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from covey.data.base import DataFile, Header
from covey.errors import InputError, brief
from covey.spaces.layout import make_spec
from covey.spaces.smac import smac_spaces
from covey.types import EnvSpec

AXES = {"obs": 4, "avail_actions": 4, "actions": 4, "reward": 3, "terminated": 3, "filled": 3}
PYMARL_NAMES = {  # by a record's names
    "observation": "obs",
    "action_mask": "avail_actions",
    "action": "actions",
    "reward": "reward",
    "state": "state",
}
WORKED_OUT = "episode", "step", "acted", "terminated", "truncated"


class PyMARLFile(DataFile):
    """The file names no agents, so they are those of `env` in `order`, or else named as SMAC's."""

    def __init__(self, path: Path, env: EnvSpec | None, order: Sequence[str]) -> None:
        if not find_spec("h5py"):
            raise InputError(f"{path} is HDF5, which needs h5py. Run: pip install 'covey[data]'")
        import h5py

        self.path = path
        try:
            self._file = h5py.File(path, "r")
        except OSError as error:
            raise InputError(f"{path} is cut short or damaged: {brief(error)}") from None
        try:
            self._find_episodes(env, order)
        except BaseException:
            self.close()
            raise

    def has(self, name: str) -> bool:
        kind = _kind(name)
        return kind in WORKED_OUT or PYMARL_NAMES.get(kind) in self._arrays

    def read(self, name: str) -> np.ndarray:
        kind, episode, step = _kind(name), self._episode, self._step
        if kind in WORKED_OUT:
            last = step == self._lengths[episode] - 1
            return {
                "episode": episode,
                "step": step,
                "acted": np.ones_like(last),
                "terminated": last & self._terminated[episode],
                "truncated": last & ~self._terminated[episode],
            }[kind]
        column: Any = slice(None)
        if agent := name.partition("/")[2]:
            is_shared = self._arrays[PYMARL_NAMES[kind]].shape[2] == 1
            column = 0 if is_shared else self._agents.index(agent)
        return self._column(PYMARL_NAMES[kind], column)[episode, step + name.startswith("next_")]

    def close(self) -> None:
        self._file.close()

    def place(self, name: str, row: int | None = None) -> str:
        kind, agent = _kind(name), name.partition("/")[2]
        theirs = PYMARL_NAMES.get(kind, kind) + (f" of {agent}" if agent else "")
        if row is None:
            return theirs
        step = self._step[row] + name.startswith("next_")
        return f"{theirs}, episode {self._episode[row]}, row {step},"

    def _find_episodes(self, env: EnvSpec | None, order: Sequence[str]) -> None:
        wanted = AXES | ({"state": 3} if "state" in self._file else {})
        self._arrays = {name: self._dataset(name, axes) for name, axes in wanted.items()}
        self.check_size({name: Header(x.shape, x.dtype) for name, x in self._arrays.items()})
        episodes, rows, agents, size = shape = self._arrays["obs"].shape
        for name, x in self._arrays.items():
            has_agents = x.ndim == 4 or (name == "reward" and x.shape[2] > 1)
            leading = (episodes, rows, agents) if has_agents else (episodes, rows)
            if x.shape[: len(leading)] != leading:
                raise InputError(f"In {self.path}, {name} is {x.shape}, but obs is {shape}.")
        if env and len(env.agents) != agents:
            raise InputError(
                f"In {self.path}, obs has {agents} agents, and the environment {len(env.agents)}."
            )
        if not env:
            spaces = smac_spaces(agents, size, self._arrays["avail_actions"].shape[-1])
            state = self._arrays["state"].shape[-1] if "state" in wanted else 0
            spec = make_spec(*spaces, state_size=state, max_steps=rows - 1)
            env = self.spec = replace(spec, all_act=True, masked=True)
        self._agents = order or env.agents
        filled = self._column("filled", 0) != 0
        for episode, row in np.argwhere(filled[:, 1:] > filled[:, :-1])[:1]:
            raise InputError(f"In {self.path}, filled has a gap at episode {episode}, row {row}.")
        # The final observation has a row too, and `terminated` is set at a time-out as well.
        self._lengths = (filled.sum(1) - 1).clip(0)
        flagged = self._column("terminated", 0)[np.arange(episodes), self._lengths - 1] != 0
        self._terminated = flagged & (self._lengths < (env.max_steps or rows - 1))
        self._episode, self._step = np.nonzero(filled[:, 1:])

    def _dataset(self, name: str, axes: int) -> Any:
        import h5py

        if not isinstance(self._file.get(name, getlink=True), h5py.HardLink):
            raise InputError(f"{self.path} lacks the array {name}, which PyMARL's data has.")
        x = self._file[name]
        if not isinstance(x, h5py.Dataset) or x.ndim != axes or x.dtype.kind not in "biuf":
            raise InputError(
                f"In {self.path}, {name} must be an array of numbers with {axes} axes."
            )
        if x.external or x.is_virtual or not x.size:
            raise InputError(f"In {self.path}, {name} is empty, or is kept in another file.")
        return x

    def _column(self, name: str, column: Any) -> np.ndarray:
        try:
            return self._arrays[name][:, :, column]
        except OSError as error:
            raise InputError(
                f"{self.path} is cut short or damaged: {name} can't be read ({brief(error)})."
            ) from None


def _kind(name: str) -> str:
    return name.partition("/")[0].removeprefix("next_")
