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
from covey.studies.board import Failures
from covey.studies.reuse import FILES, has_other_code
from covey.studies.study import run_study
from covey.studies.sweep.cluster import open_runner
from covey.studies.sweep.file import RaySettings
from covey.studies.trial import Trial, seed_trial
from covey.studies.tune.space import own_ranges, search_space, split_ranges
from covey.studies.tune.trial import CHECKS, Result, Search, SearchTrial
from covey.system.importing import short_name
from covey.training import launch

FINALISTS, FRESH_SEEDS = 3, 3
WAVES, SMALLEST_WAVE = 5, 4
START = "0000"  # the trial that has the starting settings
SEEDS_APART = 1000  # so that the seeds which a user tries next are fresh too
Train = Callable[[Sequence[Trial]], Failures]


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
        return self.number == START

    @property
    def name(self) -> str:
        return "the start" if self.is_start else f"trial {self.number}"

    @property
    def mean(self) -> float:
        return fmean(self.scores)


class Tuned(NamedTuple):
    file: Path
    outcomes: list[str]  # of every trial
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
    with open_runner(address, RaySettings(), out) as runner, versions.pinning([plan.config]):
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
    return Tuned(out / "best.toml", [each.outcome for each in results.values()], finalists)


def _search(out: Path, search: Search, count: int, train: Train) -> dict[str, Result]:
    """Train the trials, and return each one's result by its number.

    They go in waves, and each learns only from the waves before its own. So the search repeats,
    whichever trial ends first.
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
        _require_the_start(failures, f"trial {START}")
    return results


def _require_the_start(failures: Failures, prefix: str) -> None:
    if reasons := [reason for name, reason in failures.items() if name.startswith(prefix)]:
        raise RunError(
            "The starting settings got no score, so nothing can be said to beat them. "
            f"{reasons[0]}\nRun the same command again to go on."
        )


def _plan_search(algorithm: str, environment: str, given: Table) -> tuple[Plan, Search, Table]:
    """Returns the run that the search starts from, the search, and what the user fixed."""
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
    own = own_ranges(given, plan)
    for key, among in own.items():
        for value in (among.low, among.high):
            with prefaced(f"In the range of {key}:"):
                draft_run(algorithm, environment, merge(fixed, nest({key: value})))
    resolved = plan.config.model_dump(include={"algorithm", "environment", "steps", "started_in"})
    start = merge({"run": {"evaluations": CHECKS, "workers": plan.run.workers}}, fixed, resolved)
    config = Config.parse(code.anchored(start) | {"seed": (plan.config.seed + SEEDS_APART) % 2**31})
    columns = tuple(f"eval/return/{team.name}" for team in teams)
    return plan, Search(config, search_space(plan, fixed, own), columns), fixed


def _claim(out: Path, search: Search, plan: Plan, given: Table) -> Search:
    """Store the search in `out`, or return the one that is there. Any other is refused."""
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
    search = replace(search, space=search.space | kept | own_ranges(given, plan))
    if "steps" not in given and (steps := stored.get("start", {}).get("steps")):
        search = replace(search, start=Config.parse(search.start.model_dump() | {"steps": steps}))
    before, now = flatten(stored), flatten(_as_table(search))
    changed = sorted(key for key in {*before, *now} if before.get(key) != now.get(key))
    first = RunFolder(out / "trials" / START)
    if changed or (first.config.exists() and has_other_code(read_run_config(first), plan.config)):
        what = changed[0].partition(".")[2] if changed else FILES
        raise InputError(f"{out} holds a search with another {what}. Choose another --out.")
    return search


def _changed_defaults(out: Path, plan: Plan, fixed: Table) -> Table:
    """Returns the `algo` defaults that the first trial had, where an upgrade has changed them."""
    with suppress(CoveyError):
        then, now = read_config(RunFolder(out / "trials" / START).config).algo, plan.config.algo
        keys = (then.keys() & now.keys()) - fixed.get("algo", {}).keys()
        if changed := {key: then[key] for key in sorted(keys) if then[key] != now[key]}:
            return {"algo": changed}
    return {}


def _as_table(search: Search) -> Table:
    space = {k: [*x] if isinstance(x, tuple) else x.model_dump() for k, x in search.space.items()}
    unused = {"format", "started_in", "files", "data_digest"}
    if not search.start.data:
        unused.add("data")
    return {"start": search.start.model_dump(exclude=unused), "space": space}


def _confirm(out: Path, search: Search, results: dict[str, Result], train: Train) -> list[Finalist]:
    """Train the start and the best trials on fresh seeds, since the best were partly lucky."""
    finished = {n: each for n, each in results.items() if each.status == "finished"}
    ranked = sorted(finished, key=lambda n: (finished[n].excess, -finished[n].score))
    best = [number for number in ranked if number != START][:FINALISTS]
    runs: dict[str, list[Trial]] = {}
    for number in sorted(finished.keys() & {START, *best}):
        config = search.config(finished[number].values)
        config = plan_run(config.algorithm, config.environment, config.model_dump()).config
        seeds = [search.start.seed + 1 + i for i in range(FRESH_SEEDS)]
        runs[number] = [seed_trial(out / "confirmed", number, config, seed) for seed in seeds]
    failures = train([trials[i] for i in range(FRESH_SEEDS) for trials in runs.values()])
    _require_the_start(failures, f"{START}/")
    for name, reason in failures.items():
        warnings.warn(f"A finalist is left out, since {name} failed. {reason}", stacklevel=1)
    finalists = []
    for number, trials in runs.items():
        if all(trial.finished for trial in trials):
            first, fresh = finished[number], [search.result(trial.path) for trial in trials]
            values = {} if number == START else first.values
            scores, excess = [x.score for x in fresh], sum(x.excess for x in fresh)
            finalists.append(Finalist(number, values, first.score, scores, excess))
    return sorted(finalists, key=lambda each: (each.excess, -each.mean))


def _write_table(
    path: Path, search: Search, results: dict[str, Result], failures: Failures
) -> None:
    rows: list[list] = [["trial", "status", "score", *search.space, "error"]]
    for number, each in results.items():
        status = f"{each.outcome}, over a limit" if each.scores and each.excess else each.outcome
        score, values = each.score if each.scores else None, map(each.values.get, search.space)
        rows.append([number, status, score, *values, failures.get(f"trial {number}")])
    write_csv(path, rows)
