"""The user's own files: which ones an import would run, and what they hold. Nothing is run here."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from hashlib import sha256
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

PINNED: dict[str, bytes] = {}  # by path: what is imported, whatever the file holds by now
MIRROR: list[str] = []  # on another machine, the folder that stands for the root of the user's
_PINNING: list[bool] = []  # an entry for each `pinning` that is open
_SEEN: dict[str, tuple[ModuleSpec | None, bytes]] = {}
_NOT_THE_USERS = Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1]


def source_of(path: Path) -> bytes:
    if _PINNING and str(path) not in PINNED:
        pin({str(path): path.read_bytes()})
    return PINNED[str(path)] if str(path) in PINNED else path.read_bytes()


def mirrored(path: str | Path, mirror: str = "") -> Path:
    """Returns where a file of the user's machine is on this one."""
    mirror, path = mirror or "".join(MIRROR), Path(path)
    is_there = not (mirror and path.is_absolute()) or path.is_relative_to(mirror)
    return path if is_there else Path(mirror, *path.parts[1:])


def exists(path: Path) -> bool:
    return str(path) in PINNED or path.is_file()


def digest(content: bytes) -> str:
    """Returns a short hash. Line endings don't count, since Git may change them."""
    return sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:12]


def is_installed(path: Path) -> bool:
    in_packages = {"site-packages", "dist-packages"}.intersection(path.parts)
    return bool(in_packages) or any(map(path.resolve().is_relative_to, _NOT_THE_USERS))


def files_run_by(place: str, folders: Sequence[Path] = ()) -> list[Path]:
    """Returns the user's files that importing `place` would run, its own first.

    `folders` are searched too. The statements are read, so one inside a function counts as well.
    """
    folders = [Path.cwd(), *folders]
    is_file = place.endswith((".py", ".toml"))
    found = [*filter(exists, [Path(place)])] if is_file else _module_files(place, [], folders)
    beside = [folder for file in found[:1] for folder in (file.parent, package_root(file))]
    for file in found:  # it grows meanwhile
        for level, name in _imports(source_of(file)) if file.suffix == ".py" else ():
            if level:
                files = _files_under(file.parents[min(level, len(file.parents)) - 1], name)
            else:
                files = _module_files(name, beside, folders)
            found += [each for each in files if each not in found]
    return found


def pin(sources: Mapping[str, bytes]) -> None:
    PINNED.update(sources)
    if PINNED and _PinnedLoader not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _PinnedLoader)


@contextmanager
def pinning(files: Iterable[Path] = (), known: Mapping[str, bytes] | None = None) -> Iterator[None]:
    """Within this context or decorator, a file stays as first read. `files` are read now."""
    before = set(PINNED)
    _PINNING.append(True)
    try:
        pin({**(known or {}), **PINNED})
        for file in files:
            source_of(file)
        yield
    finally:
        _PINNING.pop()
        for path in PINNED.keys() - before if not _PINNING else ():
            del PINNED[path]


def as_imported(files: Iterable[Path]) -> dict[str, bytes]:
    """Returns what each file held when its module was first seen, or last reloaded."""
    modules = {
        vars(x).get("__file__"): x for x in list(sys.modules.values()) if type(x) is ModuleType
    }
    found = {}
    for path in (str(file) for file in files if str(file) in modules):
        spec, seen = modules[path].__spec__, _SEEN.get(path)  # reloading makes a new spec
        if not seen or seen[0] is not spec:
            seen = _SEEN[path] = spec, source_of(Path(path))
        found[path] = seen[1]
    return found


class _PinnedLoader(SourceFileLoader):
    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if PINNED else None
        if not (spec and spec.origin and (file := str(Path(spec.origin).resolve())) in PINNED):
            return None
        spec.loader = cls(name, file)
        return spec

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(source_of(Path(self.path)), self.path)


@lru_cache(1024)
def _imports(source: bytes) -> list[tuple[int, str]]:
    """Returns each dotted name that the source may import, after its number of leading dots."""
    found = []
    with suppress(SyntaxError, ValueError):  # importing it will say so
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                found += [(0, each.name) for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                package = f"{node.module}." if node.module else ""
                found += [(node.level, package + each.name) for each in node.names]
    return found


def _module_files(name: str, beside: Sequence[Path], folders: Sequence[Path]) -> list[Path]:
    """Returns the user's files along a dotted name. An installed package hides them."""
    top, spec = name.partition(".")[0], None
    if top in sys.stdlib_module_names or not top.isidentifier():
        return []
    with suppress(ValueError, ImportError):
        spec = find_spec(top)
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    paths = [Path(place) for place in places if place]
    if any(map(is_installed, paths)):
        return []
    on_path = [path.parent for path in paths]
    return next(filter(None, (_files_under(x, name) for x in (*beside, *on_path, *folders))), [])


def _files_under(folder: Path, name: str) -> list[Path]:
    found = []
    for part in name.split("."):
        found += [*filter(exists, (folder / part / "__init__.py", folder / f"{part}.py"))][:1]
        folder /= part
    return [file.resolve() for file in found]


def package_root(file: Path) -> Path:
    return next(folder for folder in file.parents if not (folder / "__init__.py").exists())
