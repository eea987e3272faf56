"""A user's algorithms, networks, critics and mixers: their names in a config, and their files."""

import inspect
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from platformdirs import user_state_path

from covey.config.file import Config
from covey.learners.parts import PARTS
from covey.learners.teams import Teams
from covey.settings.text import Table
from covey.store.files import make_folder, write_bytes
from covey.store.folder import RunFolder
from covey.system.importing import PINNED, anchor, moved, names_code, origin, source_of


def located(config: Table, locate: Callable[[str], str]) -> Table:
    """The config, with each file or module that it names replaced by what `locate` returns."""

    def within(table: Any, keys: Any = None) -> Any:
        if not isinstance(table, Mapping):
            return table  # it is refused later
        named = {k: x for k, x in table.items() if (keys is None or k in keys) and names_code(x)}
        return {**table} | {key: moved(name, locate) for key, name in named.items()}

    config = within(config, ["algorithm"])
    config |= {
        k: within(config[k], keys) for k, keys in [("teams", None), ("algo", PARTS)] if k in config
    }
    if isinstance(by_team := config.get("team"), Mapping):
        config["team"] = {role: within(own, PARTS) for role, own in by_team.items()}
    return config


def anchored(config: Table) -> Table:
    return located(config, anchor)


def places_in(config: Table) -> list[str]:
    found: dict[str, str] = {}
    located(config, lambda place: found.setdefault(place, place))
    return list(found)


@contextmanager
def pinning(configs: Iterable[Config]) -> Iterator[None]:
    """A study's runs all get the files as they are now, however they are edited meanwhile."""
    places = {place for config in configs for place in places_in(config.model_dump())}
    files = [place for place in places.difference(PINNED) if Path(place).is_file()]
    PINNED.update({file: Path(file).read_bytes() for file in files})
    try:
        yield
    finally:
        for file in files:
            del PINNED[file]


def among(places: list[str]) -> Callable[[str], str]:
    """A function from a path to the one of `places` with the same file name, if there is one."""
    by_name = {Path(each).name: each for each in places}
    return lambda place: place if place in places else by_name.get(Path(place).name, place)


def keep_copies(folder: RunFolder, teams: Teams) -> None:
    """Copy the users' files into the run, for the record. An edited file joins its old copy."""
    for place in teams.code:
        with suppress(OSError):  # `covey.load` then asks for it
            _mark(place).parent.mkdir(parents=True, exist_ok=True)
            _mark(place).touch()
    kept: set[str] = set()
    for file in dict.fromkeys(_files(teams)):
        name = f"{file.parent.name}-{file.name}" if file.name in kept else file.name
        kept.add(name)
        copy, content = folder.code / name, source_of(file)
        if content in _copies(folder):
            continue
        if copy.exists():
            steps = max(folder.checkpoint_steps(), default=0)
            copy = copy.with_stem(f"{copy.stem}-from-step-{steps}")
            warnings.warn(
                f"{file} has changed since {folder.path} was begun. The run goes on with it as "
                f"it is now, and {folder.code} keeps both versions.",
                stacklevel=1,
            )
        make_folder(folder.code)
        write_bytes(copy, content)


def is_stale(folder: RunFolder, teams: Teams) -> bool:
    """Whether the run was trained with other versions of the files."""
    kept = _copies(folder)
    return bool(kept) and any(source_of(file) not in kept for file in _files(teams))


def digest(folder: RunFolder) -> str:
    """A checksum of the run's copies, which tells runs of different versions of a file apart."""
    contents = sorted(_copies(folder))
    return f"{zlib.crc32(b''.join(contents)):08x}" if contents else ""


def was_trained_with(place: str) -> bool:
    """Whether this user has trained with it on this machine. No run folder can make it so."""
    return _mark(place).exists()


def _copies(folder: RunFolder) -> list[bytes]:
    return [each.read_bytes() for each in folder.code.glob("*.py")]


def _mark(place: str) -> Path:
    name = sha256(origin(place).encode(errors="replace")).hexdigest()
    return user_state_path("covey") / "trained-with" / name


def _files(teams: Teams) -> Iterator[Path]:
    """The files that define the users' classes."""
    for defined in teams.users_classes:
        with suppress(TypeError, OSError):  # a notebook's class has no file
            if str(file := Path(inspect.getfile(defined))) in PINNED or file.is_file():
                yield file
