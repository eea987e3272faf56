"""Opens a file of episodes of either format, and fits an environment's spec to it."""

import hashlib
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from covey.data.base import DataFile
from covey.data.pymarl import PyMARLFile
from covey.data.record import Record
from covey.errors import InputError
from covey.spaces.layout import describe_mismatch
from covey.types import EnvSpec


def open_data(path: str, env: EnvSpec | None, order: Sequence[str] = ()) -> closing[DataFile]:
    file, suffix = Path(path), Path(path).suffix.lower()
    if not file.is_file():
        raise InputError(f"There is no file {path}.")
    if suffix not in (".npz", ".h5", ".hdf5"):
        raise InputError(
            f"{path} is neither a record (.npz) nor PyMARL's data (.h5). To learn from logs of "
            "your own, turn them into a record with covey.write_episodes."
        )
    try:
        return closing(Record(file) if suffix == ".npz" else PyMARLFile(file, env, order))
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None


def spec_with_data(path: str, env: EnvSpec | None) -> EnvSpec:
    """Returns the environment's spec without what the data lacks, or else the data's own."""
    with open_data(path, env) as file:
        if not (spec := env or file.spec):
            raise InputError(f"{path} lacks the array spaces. Name its environment too.")
        if file.spec and (mismatch := describe_mismatch(file.spec, spec, "recorded")):
            raise InputError(f"{path} doesn't fit the environment: {mismatch}.")
        held = file.spec or spec
        groups = {agent: group for group in held.groups for agent in group.agents}
        images = [
            replace(image, group=g.name)
            for g in spec.groups
            for image in held.images_in(groups[g.agents[0]])
            if file.has(f"image_0/{g.agents[0]}")
        ]
        return replace(
            spec,
            images=tuple(images),
            state_size=spec.state_size if file.has("state") else 0,
            position_size=spec.position_size if file.has(f"position/{spec.agents[0]}") else 0,
        )


def digest_of(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from None
