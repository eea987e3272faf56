"""A sweep file: a grid or a random search over algorithms, environments, settings and seeds."""

import json
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from decimal import Decimal
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from covey.config.file import Config, read_config_table
from covey.config.plan import draft_run, plan_run
from covey.config.request import gather
from covey.config.widening import NARROW
from covey.errors import InputError, prefaced
from covey.learners.algorithms import find_algorithm
from covey.learners.parts import PARTS
from covey.settings.base import Count, NonNegative, Positive, Settings, Whole
from covey.settings.ranges import Range, is_range
from covey.settings.text import Table, flatten, merge
from covey.store.folder import folder_name
from covey.store.tensors import FORMAT
from covey.studies.reuse import earlier_folders, folder_for, has_other_code
from covey.studies.seeds_file import SeedCount, SeedList
from covey.studies.trial import Trial, seed_trial
from covey.system.importing import short_name
from covey.training import launch

MOST_VARIANTS, MOST_TRIALS = 10_000, 100_000
MANY_VARIANTS = 8


class RaySettings(Settings):
    cpus: Annotated[Positive, Field(ge=0.001, le=10_000)] = 1
    gpus: Annotated[NonNegative, Field(le=1000)] = 0
    retries: Annotated[Whole, Field(le=1_000_000)] = 3

    @field_validator("gpus")
    @classmethod
    def _part_of_one_or_whole(cls, gpus: float) -> float:
        if (gpus > 1 and gpus % 1) or 0 < gpus < 0.001:
            raise ValueError("should be a part of one GPU, or a whole number")
        return gpus


class Sweep(Settings):
    format: int = FORMAT
    algorithms: Annotated[tuple[str, ...], Field(min_length=1)]
    environments: Annotated[tuple[str, ...], Field(min_length=1)]
    seeds: SeedCount | SeedList = 1
    steps: Count | None = None
    teams: dict[str, str] = Field(default_factory=dict)
    settings: Table = Field(default_factory=dict)
    grid: Table = Field(default_factory=dict)
    random: Table = Field(default_factory=dict)
    samples: Annotated[Whole, Field(le=MOST_VARIANTS)] = 0
    ray: RaySettings = RaySettings()

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if bool(self.random) != bool(self.samples):
            raise ValueError("A random search needs both samples = N and a [random] table.")
        keys = [*flatten(self.settings), *flatten(self.grid), *flatten(self.random, is_range)]
        for key, count in Counter(keys).items():
            if count > 1:
                raise ValueError(f"{key} is in more than one of [settings], [grid] and [random].")
        points = prod(len(_choices(f"grid.{key}", x)) for key, x in flatten(self.grid).items())
        variants = points * max(self.samples, 1) * len(self.algorithms) * len(self.environments)
        seeds = self.seeds if isinstance(self.seeds, int) else len(self.seeds)
        if variants > MOST_VARIANTS or variants * seeds > MOST_TRIALS:
            raise ValueError(
                f"A sweep may have {MOST_VARIANTS:,} variants and {MOST_TRIALS:,} trials. Its "
                f"[grid], samples, algorithms and environments make {Decimal(variants):,.10g}, "
                f"with seeds = {seeds}. Try fewer values, or a random search in place of the grid."
            )
        return self

    def points(self) -> Iterator[Table]:
        """Yields the settings that vary, by dotted key: each draw at each point of the grid."""
        grid = flatten(self.grid)
        ranges = flatten(self.random, is_range)
        draws = [{key: _draw(key, x, i) for key, x in ranges.items()} for i in range(self.samples)]
        for values, drawn in product(product(*grid.values()), draws or [{}]):
            yield dict(zip(grid, values, strict=True)) | drawn


def read_sweep(path: Path) -> Sweep:
    table = read_config_table(path)
    with prefaced(f"In {path}:"):
        return Sweep.parse(table)


class Variant(NamedTuple):
    """What the trials that differ only in seed have in common."""

    algorithm: str
    environment: str
    given: Table
    varied: Table  # its point of the grid and of the random search

    def named_in_errors(self) -> AbstractContextManager:
        at = "".join(f", {key}={value}" for key, value in self.varied.items())
        return prefaced(f"Trial {self.algorithm} on {self.environment}{at}:")


def plan_trials(
    sweep: Sweep, out: Path, quiet: bool = True, on_ray: bool = False
) -> list[tuple[Trial, Table]]:
    """Returns every trial, validated, with what it varies. Only its own settings name it."""
    seeds = range(sweep.seeds) if isinstance(sweep.seeds, int) else dict.fromkeys(sweep.seeds)
    variants, configs, varying, sizes = _variants(sweep), {}, [], []
    if len(variants) > MANY_VARIANTS:
        _try_each_value(variants.values())
        if not quiet:
            print(f"Checking {len(variants):,} variants, at about one a second", file=sys.stderr)
    for identity, variant in variants.items():
        algorithm, environment, given, varied = variant
        if on_ray:  # this machine's accelerator says nothing of the cluster's
            given = merge(NARROW, given)
        with variant.named_in_errors():
            plan = plan_run(algorithm, environment, given, cores=max(int(sweep.ray.cpus), 1))
            sizes.append(launch.validate(plan).size)
        label = folder_name(plan.source.label)
        name = f"{short_name(algorithm)}-{label}-{zlib.crc32(identity.encode()):08x}"
        configs[name] = plan.config
        varying.append({"algorithm": algorithm, "environment": environment} | varied)
    folders = _as_begun(out, configs, seeds) or {
        folder_for(out, name, config): config for name, config in configs.items()
    }
    # Each variant's first seed goes first, and its others then find the program compiled.
    return [
        (replace(seed_trial(out, name, config, seed), size=size), varied | {"seed": seed})
        for seed in seeds
        for (name, config), varied, size in zip(folders.items(), varying, sizes, strict=True)
    ]


def _as_begun(out: Path, configs: dict[str, Config], seeds: Iterable[int]) -> dict[str, Config]:
    """Returns each variant's newest folder and its stored config, or nothing if any is new.

    So a sweep that asks for nothing new goes on with the defaults that it began with.
    """
    begun = {}
    for name, config in configs.items():
        folder, held = [(name, None), *earlier_folders(out, name).items()][-1]
        if not (held and {*seeds} <= {*held.seeds}) or has_other_code(held.config, config):
            return {}
        begun[folder] = held.config
    return begun


def _variants(sweep: Sweep) -> dict[str, Variant]:
    """Returns the distinct variants, each under a text of all that it was given."""
    algorithms = {name: find_algorithm(name) for name in sweep.algorithms}
    points = [(point, flatten(sweep.settings) | point) for point in sweep.points()]

    def keys_of(algorithm: str, settings: Table) -> set[str]:
        named = {kind: settings[f"algo.{kind}"] for kind in PARTS if f"algo.{kind}" in settings}
        return {f"algo.{key}" for key in algorithms[algorithm].settings_for(named).model_fields}

    known = {key for name in algorithms for _, each in points for key in keys_of(name, each)}
    variants: dict[str, Variant] = {}
    for algorithm, environment, (point, whole) in product(algorithms, sweep.environments, points):
        # A setting that only some of the algorithms or their parts have is left out for the others.
        foreign = known - keys_of(algorithm, whole)
        settings = {key: value for key, value in whole.items() if key not in foreign}
        identity = json.dumps(
            [algorithm, environment, settings, sweep.steps, sweep.teams],
            sort_keys=True,
            default=str,
        )
        given = gather(None, settings, steps=sweep.steps, teams=sweep.teams)
        varied = {key: value for key, value in point.items() if key in settings}
        variants.setdefault(identity, Variant(algorithm, environment, given, varied))
    return variants


def _try_each_value(variants: Iterable[Variant]) -> None:
    """Check each value once, without tracing, so that a wrong one in a large grid shows soon."""
    tried: set[str] = set()
    for each in variants:
        values = {f"{each.algorithm} {each.environment} {item}" for item in each.varied.items()}
        if not values <= tried:
            tried |= values
            with each.named_in_errors():
                draft_run(each.algorithm, each.environment, each.given)


def _choices(key: str, values: Any) -> list[Any]:
    if not (isinstance(values, list) and values):
        raise InputError(f"{key} must be a list of the values to try.")
    return values


def _draw(key: str, among: Any, sample: int) -> Any:
    # Seeded by the key and the sample's number, so that more samples leave the first as they were.
    random = np.random.default_rng([zlib.crc32(key.encode()), sample])
    if isinstance(among, Mapping):
        return Range.parse(among, f"random.{key}.").draw(random)
    return among[random.integers(len(_choices(f"random.{key}", among)))]
