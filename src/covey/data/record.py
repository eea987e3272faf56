"""covey's own record: a .npz file of named arrays, with a row for each step."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import jax
import numpy as np
from numpy.lib import format as npy
from pydantic import TypeAdapter

from covey.data.base import DataFile, Header
from covey.errors import InputError, brief
from covey.spaces.actions import ActionCodec
from covey.spaces.agents import AgentCodec
from covey.spaces.images import split_flat
from covey.spaces.text import from_text
from covey.store.files import replacing
from covey.store.tensors import FORMAT, check_format
from covey.types import Action, Actions, EnvSpec, Group, TimeStep

Arrays = dict[str, np.ndarray]
_SPEC = TypeAdapter(EnvSpec)
_UNREADABLE = BadZipFile, zlib.error, EOFError, ValueError, TypeError, LookupError, RuntimeError


class Record(DataFile):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading("its list of arrays"):
            self._zip = ZipFile(path)
        try:
            names = [x.removesuffix(".npy") for x in self._zip.namelist() if x.endswith(".npy")]
            self._headers = {name: self._header(name) for name in names}
            self.check_size(self._headers)
            self.spec = self._spec() if self.has("spaces") else None
        except BaseException:
            self.close()
            raise

    def has(self, name: str) -> bool:
        return name in self._headers

    def read(self, name: str) -> np.ndarray:
        if self._headers[name].dtype.hasobject:
            raise self.fault(name, None, "holds Python objects, and covey unpickles nothing")
        with self._reading(name), self._zip.open(f"{name}.npy") as file:
            return npy.read_array(file, allow_pickle=False)

    def close(self) -> None:
        self._zip.close()

    def _header(self, name: str) -> Header:
        with self._reading(name), self._zip.open(f"{name}.npy") as file:
            is_first = npy.read_magic(file) == (1, 0)
            shape, _, dtype = (
                npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            )(file)
            return Header(shape, dtype)

    def _spec(self) -> EnvSpec:
        with self._reading("spaces"):
            stored = json.loads(self.read("spaces").item())
            check_format(stored["format"], self.path)
            return AgentCodec(_SPEC.validate_python(stored["spec"])).spec

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (*_UNREADABLE, MemoryError) as error:
            raise InputError(
                f"{self.path} is cut short or damaged: {name} can't be read ({brief(error)})."
            ) from None


def write_record(path: Path, arrays: Arrays) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]


def described(spec: EnvSpec) -> Arrays:
    """The arrays that have no row for each step."""
    kept = _SPEC.dump_python(
        replace(spec, pauses=False, shaped=False, infos=(), draws=0), mode="json"
    )
    spaces = json.dumps({"format": FORMAT, "spec": kept})
    return {"agents": np.array(spec.agents), "spaces": np.array(spaces)}


def named(spec: EnvSpec, before: TimeStep, actions: Actions, after: TimeStep, cut: bool) -> Arrays:
    """The rows of some steps. If `cut`, their episodes were cut short after them."""
    found: dict[str, Any] = (
        {"state": before.state, "next_state": after.state} if spec.state_size else {}
    )
    ended = before.has_future & ~after.has_future
    truncated = (after.present & ~after.alive) | (cut & after.has_future)
    for group, slot in spec.slots():
        for row, agent in enumerate(group.agents):
            column = slot.start + row
            acted = np.asarray(before.acting[:, column])
            own = {
                "acted": acted,
                "reward": after.reward[:, column],
                # One that was truncated at the step before has ended, but not by this one.
                "terminated": (ended & ~(before.present & ~before.alive))[:, column],
                "truncated": truncated[:, column],
                "action": _action(
                    group, jax.tree.map(lambda x, i=row: x[:, i], actions[group.name]), acted
                ),
            }
            own |= {f"infos/{name}": x[:, column] for name, x in (after.infos or {}).items()}
            for prefix, step in [("", before), ("next_", after)]:
                own |= {prefix + name: x for name, x in _seen(spec, group, step, row, column)}
            found |= {f"{name}/{agent}": x for name, x in own.items()}
    return found


def _seen(
    spec: EnvSpec, group: Group, step: TimeStep, row: int, column: int
) -> Iterator[tuple[str, np.ndarray]]:
    def where_present(x: Any) -> np.ndarray:
        return np.where(np.expand_dims(step.present[:, column], tuple(range(1, x.ndim))), x, 0)

    vector, images = step.features[group.name][:, row], spec.images_in(group)
    if (origin := spec.origin_of(group)) is not None:
        vector = vector + split_flat(origin, images)[0]
    if vector.shape[-1]:
        yield "observation", where_present(vector)
    for number, image in enumerate(images):
        assert step.images
        yield f"image_{number}", where_present(step.images[group.name][image.start][:, row])
    if spec.position_size:
        yield "position", where_present(step.position[:, column, : spec.position_size])
    if group.name in step.masks:
        yield "action_mask", where_present(step.masks[group.name][:, row]).astype(bool)


def _action(group: Group, action: Action, acted: np.ndarray) -> np.ndarray:
    """As the environment took it. One with several parts has them flat, end to end."""
    codec = ActionCodec(from_text(group.action_space), group.action)
    bounded = group.action.to_bounds(np.asarray(action.continuous))
    taken = list(map(codec.to_space, np.asarray(action.discrete), bounded))
    example = codec.to_space(np.zeros(len(group.action.heads), int), np.array(group.action.low))
    if isinstance(example, dict | tuple):
        example, *taken = (
            np.hstack([*map(np.ravel, jax.tree.leaves(x))]) for x in (example, *taken)
        )
    found = np.array(taken, np.asarray(example).dtype).reshape(len(acted), *np.shape(example))
    found[~acted] = 0
    return found
