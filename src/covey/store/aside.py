"""Keeps what a run made after the checkpoint that it goes back to, until it is made again."""

import filecmp
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from covey.store.files import make_folder, write_bytes, writing
from covey.store.folder import RunFolder
from covey.store.logs import Row, event_files, read_metrics
from covey.store.policies import steps_of
from covey.store.tensors import Damaged


def set_aside(folder: RunFolder, steps: int) -> Path | None:
    """Puts all work from after `steps` in a new folder, and returns that if there was any."""
    moved = [folder.snapshot(each) for each in folder.snapshot_steps() if each > steps]
    made = {path: steps_of(path) or 0 for path in (folder.best, folder.policy)}
    copied = {folder.snapshot(each).name: path for path, each in made.items() if each > steps}
    if not (moved or copied or any(row["steps"] > steps for row in _rows(folder.metrics))):
        return None
    place = next(path for n in count(1) if not (path := folder.aside / str(n)).exists())
    make_folder(place)
    logs = [folder.metrics, *event_files(folder.path)]
    copied |= {path.name: path for path in logs if path.is_file()}
    with writing(place):
        for path in moved:
            path.replace(place / path.name)
        for name, path in copied.items():
            write_bytes(place / name, path.read_bytes())
    return place


def drop_remade(folder: RunFolder) -> None:
    """Removes each set-aside folder whose policies and rows the run has made again exactly."""
    rows = _rows(folder.metrics)
    for place in folder.aside.glob("[0-9]*"):
        policies = [path for path in place.glob("[0-9]*.safetensors") if steps_of(path)]
        has_rows = all(row in rows for row in _rows(place / folder.metrics.name))
        if has_rows and all(_has_again(folder, path) for path in policies):
            shutil.rmtree(place, ignore_errors=True)
    with suppress(OSError):  # it isn't there, or isn't empty
        folder.aside.rmdir()


def _has_again(folder: RunFolder, policy: Path) -> bool:
    again = folder.policies / policy.name
    return again.exists() and filecmp.cmp(policy, again, shallow=False)


def _rows(metrics: Path) -> list[Row]:
    """Reads the logged rows without their seconds, which never repeat."""
    try:
        return [row | {"seconds": 0} for row in read_metrics(metrics)]
    except Damaged:
        return []
