"""Gathers the user's files that travel to a cluster's nodes."""

import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from covey.errors import InputError
from covey.system.sources import is_installed, mirrored, source_of

MOST_BYTES = 500 * 2**20  # Ray sends no more
# A folder with one of these is a virtual environment, or a run.
NOT_A_PROJECT = {"pyvenv.cfg", "conda-meta", "summary.json", "seeds.toml"}


def pack_files(code: Collection[Path], mirror: str) -> None:
    """Copy the folders of the user's code, and the working folder, each at its path in `mirror`.

    So a simulator finds its data files, beside its code or from the working folder.
    """
    folders = {Path.cwd(), *(file.parent for file in code)} if code else set()
    tops = sorted(x for x in folders if not folders.intersection(x.parents))
    files, size = set(code), 0
    for file in (file for top in tops for file in _files_in(top)):
        files.add(file)
        if (size := size + file.stat().st_size) > MOST_BYTES:
            raise InputError(
                f"Over {MOST_BYTES >> 20} MB in {' and '.join(map(str, tops))} would go to every "
                "node. Give the command in a folder that holds only your project."
            )
    for file in files:
        (copy := mirrored(file, mirror)).parent.mkdir(parents=True, exist_ok=True)
        if file in code:
            copy.write_bytes(source_of(file))
        else:
            shutil.copy(file, copy)
    Path(mirror, "covey-mirror").touch()  # Ray refuses an empty folder


def _files_in(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        if Path(folder) != top and (
            NOT_A_PROJECT & {*folders, *files} or is_installed(Path(folder))
        ):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        paths = (Path(folder, name) for name in files if not name.startswith("."))
        yield from filter(Path.is_file, paths)
