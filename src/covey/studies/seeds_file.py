"""seeds.toml: the seeds that were asked for, stored before the first of them is made."""

from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from covey.config import places
from covey.config.file import Config, read_config_table
from covey.errors import prefaced
from covey.settings.base import Count, Seed, Settings
from covey.settings.text import to_toml
from covey.store.files import make_folder, write_bytes
from covey.store.folder import RunFolder

MOST_SEEDS = 1000
SeedCount = Annotated[Count, Field(le=MOST_SEEDS)]
SeedList = Annotated[tuple[Seed, ...], Field(min_length=1, max_length=MOST_SEEDS)]


class SeedsFile(NamedTuple):
    config: Config
    seeds: tuple[int, ...]


class _Listed(Settings):
    seeds: SeedList


def write_seeds_file(folder: Path, listed: SeedsFile) -> None:
    make_folder(folder)
    seeds = to_toml({"seeds": listed.seeds}).encode()
    config = places.with_relative_paths(listed.config, folder).to_toml()
    write_bytes(RunFolder(folder).seeds_file, seeds + config)


def read_seeds_file(folder: Path) -> SeedsFile | None:
    """Returns None if the folder has no such file. Those from before format 3 have none."""
    if not (path := RunFolder(folder).seeds_file).exists():
        return None
    table = read_config_table(path)
    with prefaced(f"{path} is damaged."):
        seeds = _Listed.parse({"seeds": table.pop("seeds", None)}).seeds
        config = Config.parse(table)
    return SeedsFile(places.with_paths_found(places.check_whole(config, path), folder), seeds)
