"""Which folder a study's variant goes in. Runs are reused only if they are what was asked for."""

import warnings
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from covey.config import trust, versions
from covey.config.file import Config
from covey.config.places import read_run_config
from covey.errors import CoveyError
from covey.settings.text import Table, flatten
from covey.store.folder import RunFolder
from covey.store.migrations import had_other_rules
from covey.studies.seeds_file import SeedsFile, read_seeds_file

FILES = "version of your files"
# These follow the machine, or change only what is logged.
INCIDENTAL = "format", "seed", "started_in", "from_run.", "files."
INCIDENTAL_RUN = "run.worker", "run.checkpoint_seconds", "run.wandb_project", "run.kernels"


def earlier_folders(out: Path, name: str) -> dict[str, SeedsFile | None]:
    """Returns the folders NAME, NAME-2 and so on, each with the config and seeds it holds."""
    names = takewhile(lambda each: (out / each).exists(), (_numbered(name, i) for i in count(1)))
    return {each: _held(out / each) for each in names}


def folder_for(out: Path, name: str, config: Config) -> str:
    """Returns the name of the earlier folder with this very config, or else a new name."""
    earlier, changed = earlier_folders(out, name), []
    for each, held in earlier.items():
        changed = differences(held.config, config) if held else []
        if held and had_other_rules(held.config.format, held.config.env):
            changed.append("version of the battle's rules")
        if not changed:
            return each
    new = _numbered(name, len(earlier) + 1)
    if earlier:
        warnings.warn(
            f"The runs in {out / [*earlier][-1]} have another {', '.join(changed[:3])}. "
            f"They are kept, and today's go in {out / new}.",
            stacklevel=1,
        )
    return new


def differences(stored: Config, asked: Config) -> list[str]:
    """Returns the keys that differ. An old run that noted fewer files is another version."""
    then, now = _settings(stored), _settings(asked)
    keys = [key for key in then | now if then.get(key) != now.get(key)]
    return keys if versions.version(stored) == versions.version(asked) else [FILES, *keys]


def has_other_code(stored: Config, asked: Config) -> bool:
    """Whether `asked` names other code or data, or a file that `stored` noted was edited."""
    is_elsewhere = trust.code_of(stored) != trust.code_of(asked)
    return (
        is_elsewhere
        or stored.data_digest != asked.data_digest
        or bool(versions.edited(stored, versions.files_of(asked)))
    )


def _settings(config: Config) -> Table:
    dotted = flatten(config.model_dump(mode="json"))
    return {k: x for k, x in dotted.items() if not k.startswith(INCIDENTAL + INCIDENTAL_RUN)}


def _held(folder: Path) -> SeedsFile | None:
    """Returns the folder's seeds and config. A started seed's own config beats seeds.toml's."""
    with suppress(CoveyError):  # its own trial tells of a damaged one
        listed = read_seeds_file(folder)
        started = [RunFolder(file.parent) for file in sorted(folder.glob("seed-*/config.toml"))]
        if not started:
            return listed
        seeds = listed.seeds if listed else tuple(read_run_config(run).seed for run in started)
        return SeedsFile(read_run_config(started[0]), seeds)
    return None


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}-{number}"
