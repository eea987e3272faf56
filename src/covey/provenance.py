"""Whether this process runs nothing but covey's own code, as it stands on disk."""

from hashlib import sha256
from pathlib import Path

_at_start: list[str] = []


def vouch() -> None:
    """Called first by a process of covey's own. A user's script might have patched covey."""
    _at_start[:] = [_digest()]


def retract() -> None:
    """For when a user's code has been imported after all."""
    _at_start.clear()


def known_source() -> str | None:
    """A digest of the code that is running, if it was vouched for and hasn't been edited since."""
    return next((digest for digest in _at_start if digest == _digest()), None)


def _digest() -> str:
    root, digest = Path(__file__).parent, sha256()
    for path in sorted(root.rglob("*")):
        if path.suffix in (".py", ".toml") and path.is_file():
            digest.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()
