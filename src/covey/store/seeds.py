"""A folder of seeds: its runs, and the population that their snapshots make."""

from pathlib import Path

import numpy as np

from covey.errors import InputError, command
from covey.store.folder import Place, RunFolder


def split_at(path: Place) -> tuple[Path, str]:
    """Splits a path into the folder and any @best or @STEP after it."""
    whole = Path(path).expanduser()
    place, at, which = str(whole).rpartition("@")
    return (Path(place), at + which) if at and not whole.exists() else (whole, "")


def seed_folders(path: Place) -> dict[int, Path]:
    """Returns the runs in a folder of seeds, by seed. A single run's folder has none."""
    parent = split_at(path)[0]
    if RunFolder(parent).config.exists():
        return {}
    found = {file.parent.name[5:]: file.parent for file in parent.glob("seed-*/config.toml")}
    return dict(sorted((int(seed), folder) for seed, folder in found.items() if seed.isdecimal()))


def population(path: Place, size: int = 1) -> list[str]:
    """Names about `size` policies from a folder of seeds, or none if it isn't one.

    Every seed gives its last snapshot, and then others at even steps back to its untrained one.
    With @best or @STEP after the folder, each gives only that.
    """
    folders, which = seed_folders(path).values(), split_at(path)[1]
    members = []
    for folder in folders:
        if not any(steps := RunFolder(folder).snapshot_steps()):
            again = command("resume", folder.parent)
            raise InputError(f"{folder} hasn't been trained yet. Go on with: {again}")
        count = min(max(size // len(folders), 1), len(steps))
        chosen = np.linspace(len(steps) - 1, 0, count).round().astype(int)
        members += [f"{folder}{which}"] if which else [f"{folder}@{steps[i]}" for i in chosen]
    return members


def one_of(path: str) -> str:
    """Names a run's own policy, or one from a folder of seeds, whose policies share one form."""
    return next(iter(population(path)), path)
