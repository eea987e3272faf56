"""Checkpoints: the whole state of a run. The newest two are kept."""

import warnings
from typing import Any

from covey.envs.base import Env
from covey.errors import InputError
from covey.learners.teams import Teams
from covey.store.folder import RunFolder
from covey.store.migrations import upgrade_checkpoint
from covey.store.tensors import Damaged, read_tensors, write_tensors
from covey.system.trees import from_tensors, to_tensors
from covey.types import Tree

KEPT = 2


def write_checkpoint(folder: RunFolder, state: Tree, header: dict[str, Any]) -> None:
    steps = header["steps"]
    write_tensors(folder.checkpoint(steps), to_tensors(state), header)
    # Any that are further on were passed over as damaged.
    kept = [each for each in folder.checkpoint_steps() if each <= steps][-KEPT:]
    for each in set(folder.checkpoint_steps()).difference(kept):
        folder.checkpoint(each).unlink()


def read_checkpoint(
    folder: RunFolder, skeleton: Tree, teams: Teams, env: Env | None
) -> tuple[Tree, dict[str, Any]] | None:
    """Returns the newest sound checkpoint's state and header, or None if the run wrote none."""
    remaining = folder.checkpoint_steps()
    while remaining:
        path = folder.checkpoint(remaining.pop())
        try:
            contents = read_tensors(path)
        except Damaged as error:
            if not remaining:
                raise InputError(
                    f"{error} There is no older checkpoint to go back to. "
                    "Start a new run from its policy with --init."
                ) from None
            warnings.warn(f"{error} Going back to the checkpoint before it.", stacklevel=1)
            continue
        try:
            tensors, header, _ = upgrade_checkpoint(contents, skeleton, teams, env)
            return from_tensors(skeleton, tensors), header
        except ValueError as error:
            raise InputError(
                f"{path} doesn't fit the run's config.toml and environment: {error}. "
                "Undo any change to them."
            ) from None
    return None
