"""Runs a search, trains its best again on fresh seeds, and writes the winner."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Annotated, NamedTuple

from pydantic import Field

from covey.config import code, trust, versions
from covey.config.file import Config, read_config
from covey.config.places import read_run_config
from covey.config.plan import Plan, draft_run, plan_run
from covey.config.widening import NARROW
from covey.errors import CoveyError, InputError, RunError, prefaced
from covey.settings.base import Count, Settings
from covey.settings.ranges import Range
from covey.settings.text import Table, flatten, merge, nest, read_toml, to_toml
from covey.store.files import make_folder, write_bytes
from covey.store.folder import RunFolder, folder_name
from covey.store.tables import write_csv
from covey.store.tensors import FORMAT, check_format
from covey.studies.reuse import has_other_code
from covey.studies.study import Failures, run_study
from covey.studies.sweep.cluster import running
from covey.studies.sweep.file import RaySettings
from covey.studies.trial import Trial, seed_trial
from covey.studies.tune.space import Space, as_typed, ends, search_space, split_ranges
from covey.studies.tune.trial import CHECKS, Result, Search, SearchTrial
from covey.system.importing import short_name
from covey.training import launch

FINALISTS, FRESH_SEEDS = 3, 3
WAVES, SMALLEST_WAVE, START = 5, 4, "0000"
SEEDS_APART = 1000  # so that the seeds which a user tries next are fresh too
Train = Callable[[Sequence[Trial]], Failures]
STATUS = {"stopped": "pruned", "": "failed"}


class _Asked(Settings):
    trials: Annotated[Count, Field(le=10_000)]


class Finalist(NamedTuple):
    number: str
    values: Table  # the settings that were searched
    first: float  # its score in the search
    scores: list[float]  # on the fresh seeds
    excess: float  # over `run.limits`, summed over those seeds

    @property
    def is_start(self) -> bool:
        return not int(self.number)

    @property
    def name(self) -> str:
        return "the start" if self.is_start else f"trial {self.number}"

    @property
    def mean(self) -> float:
        return fmean(self.scores)


class Tuned(NamedTuple):
    file: Path
    trials: int
    pruned: int
    failed: int
    finalists: list[Finalist]  # the best first


def run_tuning(
    algorithm: str,
    environment: str,
    given: Table,
    count: int,
    out: Path | None,
    address: str | None,
    quiet: bool,
) -> Tuned:
    _Asked.parse({"trials": count})
    plan, search, fixed = _plan_search(algorithm, environment, given)
    out = out or Path("runs", folder_name("tune", short_name(plan.config.algorithm), plan.label))
    with running(address, RaySettings(), out) as runner, versions.pinning([plan.config]):
        trust.note_training(plan.config)
        search, kept = _claim(out, search, plan, given), _changed_defaults(out, plan, fixed)
        search = replace(search, start=Config.parse(merge(search.start.model_dump(), kept)))

        def train(trials: Sequence[Trial]) -> Failures:
            trials = [replace(trial, afresh=not plan.is_traced) for trial in trials]
            return run_study(out, trials, runner, "the same command", quiet)

        results = _search(out, search, count, train)
        finalists = _confirm(out, search, results, train)
    names = plan.config.model_dump(include={"algorithm", "environment"})
    names["steps"] = search.start.steps
    table = merge(NARROW, fixed, kept, names, nest(finalists[0].values), {"format": FORMAT})
    write_bytes(out / "best.toml", to_toml(code.anchored(table)).encode())
    statuses = [STATUS.get(each.status, each.status) for each in results.values()]
    counts = len(results), statuses.count("pruned"), statuses.count("failed")
    return Tuned(out / "best.toml", *counts, finalists)


def _search(out: Path, search: Search, count: int, train: Train) -> dict[str, Result]:
    """By its number, how each trial ended.

    They go in waves, and each goes by the waves before its own. So the search repeats, whichever
    trial ends first.
    """
    begun = [int(path.name) + 1 for path in out.glob("trials/*") if path.name.isdecimal()]
    numbers = [f"{i:04}" for i in range(max([count, *begun]))]
    size, folder = max(len(numbers) // WAVES, SMALLEST_WAVE), out.absolute() / "trials"
    failures, results = Failures(), dict[str, Result]()
    for first in range(0, len(numbers), size):
        wave = numbers[first : first + size]
        failures |= train(
            [SearchTrial(f"trial {n}", folder / n, search=search, knows=first) for n in wave]
        )
        results |= {number: search.result(folder / number) for number in wave}
        _write_table(out / "trials.csv", search, results, failures)
        _need_the_start(failures, f"trial {START}")
    return results


def _need_the_start(failures: Failures, prefix: str) -> None:
    for reason in (reason for name, reason in failures.items() if name.startswith(prefix)):
        raise RunError(
            f"The starting settings got no score, so nothing can be said to beat them. {reason}\n"
            "Run the same command again to go on."
        )


def _plan_search(algorithm: str, environment: str, given: Table) -> tuple[Plan, Search, Table]:
    """The run that it starts from, the search, and what the user fixed."""
    fixed, _ = split_ranges(given)
    plan = plan_run(algorithm, environment, merge(NARROW, fixed), cores=1)
    launch.validate(plan)
    teams = [learner.team for learner in plan.teams.learning]
    roles = {role for team in teams for role in team.roles}
    if plan.rivals or not any(roles <= set(side) for side in plan.teams.spec.sides):
        raise InputError(
            "Opposing teams would both learn, and one's gain is the other's loss. "
            f"Tune one of them, with --team {teams[0].name}=random or a frozen run."
        )
    own = _own_ranges(given, plan)
    for key, among in own.items():
        for value in ends(among):
            with prefaced(f"In the range of {key}:"):
                draft_run(algorithm, environment, merge(fixed, nest({key: value})))
    resolved = plan.config.model_dump(include={"algorithm", "environment", "steps", "started_in"})
    start = merge({"run": {"evaluations": CHECKS, "workers": plan.run.workers}}, fixed, resolved)
    config = Config.parse(code.anchored(start) | {"seed": (plan.config.seed + SEEDS_APART) % 2**31})
    columns = tuple(f"eval/return/{team.name}" for team in teams)
    return plan, Search(config, search_space(plan, fixed, own), columns), fixed


def _claim(out: Path, search: Search, plan: Plan, given: Table) -> Search:
    """The search that the folder holds. Scores compare only among the trials of one search."""
    if not (file := out / "tune.toml").exists():
        RunFolder(out).refuse_if_taken()
        make_folder(out)
        write_bytes(file, to_toml({"format": FORMAT} | _as_table(search)).encode())
    stored = read_toml(file)
    check_format(stored.pop("format", FORMAT), file)
    # It keeps the built-in ranges that it began with, which a later release may have changed.
    kept = {
        key: tuple(x) if isinstance(x, list) else Range.parse(x, f"{key}.")
        for key, x in stored.get("space", {}).items()
        if key in search.space
    }
    search = replace(search, space=search.space | kept | _own_ranges(given, plan))
    if "steps" not in given and (steps := stored.get("start", {}).get("steps")):
        search = replace(search, start=Config.parse(search.start.model_dump() | {"steps": steps}))
    before, now = (
        {key: list(x) if isinstance(x, tuple) else x for key, x in flatten(each).items()}
        for each in (stored, _as_table(search))
    )
    changed = sorted(key for key in {*before, *now} if before.get(key) != now.get(key))
    first = RunFolder(out / "trials" / START)
    if changed or (first.config.exists() and has_other_code(read_run_config(first), plan.config)):
        what = changed[0].partition(".")[2] if changed else "version of your files"
        raise InputError(f"{out} holds a search with another {what}. Choose another --out.")
    return search


def _changed_defaults(out: Path, plan: Plan, fixed: Table) -> Table:
    """The `algo` settings that the first trial had by default, and that a new run would not."""
    with suppress(CoveyError):
        then, now = read_config(RunFolder(out / "trials" / START).config).algo, plan.config.algo
        keys = (then.keys() & now.keys()) - fixed.get("algo", {}).keys()
        if changed := {key: then[key] for key in sorted(keys) if then[key] != now[key]}:
            return {"algo": changed}
    return {}


def _as_table(search: Search) -> Table:
    space = {key: x if isinstance(x, tuple) else x.model_dump() for key, x in search.space.items()}
    unused = {
        "format",
        "started_in",
        "files",
        "data_digest",
        *(() if search.start.data else ["data"]),
    }
    return {"start": search.start.model_dump(exclude=unused), "space": space}


def _own_ranges(given: Table, plan: Plan) -> Space:
    usual = flatten(plan.config.model_dump())
    return {key: as_typed(among, usual.get(key)) for key, among in split_ranges(given)[1].items()}


def _confirm(out: Path, search: Search, results: dict[str, Result], train: Train) -> list[Finalist]:
    """The best of many trials was partly lucky, with its seed and with its episodes."""
    finished = {n: each for n, each in results.items() if each.status == "finished"}
    best = sorted(
        (n for n in finished if int(n)), key=lambda n: (finished[n].excess, -finished[n].score)
    )[:FINALISTS]
    chosen = {n: each for n, each in finished.items() if n in best or not int(n)}
    seeds = [search.start.seed + 1 + i for i in range(FRESH_SEEDS)]
    runs: dict[str, list[Trial]] = {}
    for number, result in chosen.items():
        config = search.config(result.values)
        plan = plan_run(config.algorithm, config.environment, config.model_dump())
        runs[number] = [seed_trial(out / "confirmed", number, plan.config, seed) for seed in seeds]
    everyone = [trial for same_seed in zip(*runs.values(), strict=True) for trial in same_seed]
    failures = train(everyone)
    _need_the_start(failures, f"{START}/")
    for name, reason in failures.items():
        warnings.warn(f"A finalist is left out, since {name} failed. {reason}", stacklevel=1)
    finalists = [
        Finalist(
            n,
            each.values if int(n) else {},
            each.score,
            [search.result(t.path).score for t in runs[n]],
            sum(search.result(t.path).excess for t in runs[n]),
        )
        for n, each in chosen.items()
        if all(trial.finished for trial in runs[n])
    ]
    return sorted(finalists, key=lambda each: (each.excess, -each.mean))


def _write_table(
    path: Path, search: Search, results: dict[str, Result], failures: Failures
) -> None:
    rows = [
        [
            number,
            STATUS.get(each.status, each.status)
            + (", over a limit" if each.scores and each.excess else ""),
            each.score if each.scores else None,
            *(each.values.get(key) for key in search.space),
            failures.get(f"trial {number}"),
        ]
        for number, each in results.items()
    ]
    write_csv(path, [["trial", "status", "score", *search.space, "error"], *rows])
