"""Results as plain text."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Any

from covey.errors import InputError, command, printable
from covey.system.streams import Forgiving

if TYPE_CHECKING:
    from covey import Run, Seeds
    from covey.analysis.comparison import Comparison
    from covey.analysis.crossplay import Crossplay
    from covey.analysis.ratings import Ratings
    from covey.studies.tune.run import Tuned
    from covey.training.check import Report


@contextmanager
def only_results() -> Iterator[None]:
    """Keep what a user's environment prints out of standard output, even from C."""
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if sys.__stdout__:  # JaxMARL goes back to it as it is imported
            Forgiving(sys.__stdout__).flush()
        os.dup2(results, 1)
        os.close(results)


def table(rows: Iterable[Sequence[str]]) -> str:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def evaluation(figures: dict[str, Any], sample: bool | None = False) -> str:
    """Returns what `covey eval` prints. `sample` is None for a rule or random play."""
    from covey.settings.text import figure

    seeds, intervals = figures.get("seeds", {}), figures.get("intervals", {})

    def part(key: str, names: Iterable[str], decimals: int) -> str:
        heading = ["", "mean", *([""] if key in intervals else []), *(f"seed {x}" for x in seeds)]
        rows = [heading] if seeds else []
        for name in names:
            row = [name, figure(figures[key][name], decimals)]
            if key in intervals:
                ends = [figure(x, decimals) for x in intervals[key][name].values() if x is not None]
                row.append(f"[{', '.join(ends) or 'no interval'}]")
            rows.append(row + [figure(x[key].get(name, nan), decimals) for x in seeds.values()])
        return table(rows)

    manner = {True: ", sampling actions", False: ", acting greedily", None: ""}[sample]
    doubt = f", with 95% intervals{' over seeds' if seeds else ''}" if intervals else ""
    text = f"Each agent's episode return, mean of {figures['episodes']} episodes{manner}{doubt}:\n"
    text += part("return", figures["return"], 2)
    # Agents that share one reward have it as their return, and a sum would count it many times.
    teams = figures.get("team_return", {})
    if summed := [name for name in teams if name not in figures.get("shared_reward", teams)]:
        text += "\nEach team's, summed over its agents:\n" + part("team_return", summed, 2)
    if figures["metrics"]:
        text += "\nMetrics, mean over the episodes:\n" + part("metrics", figures["metrics"], 3)
    text += _repeats(figures.get("distinct_episodes", figures["episodes"]), figures["episodes"])
    for setting, steps in figures.get("cut_by", {}).items():
        episodes = figures["episodes"] * max(len(seeds), 1)
        text += (
            f"\n{figures['episodes_cut']} of {episodes} episodes hadn't ended after {steps:,} "
            f"steps, and were cut short there. Raise {setting} to play them to the end."
        )
    return text


def _repeats(distinct: int, episodes: int) -> str:
    if distinct == episodes:
        return ""
    if distinct > 1:
        return f"\nOnly {distinct:,} of the {episodes:,} episodes were distinct."
    return (
        f"\nAll {episodes:,} episodes were the same: 1 distinct episode. If the environment is "
        "meant to vary, it must draw from reset(seed=...)."
    )


def compared(found: "Comparison", folder: Path) -> str:
    from covey.analysis.comparison import PICTURE, title_of

    parts = [" ".join([found.method, *found.cautions])]
    for score in found.scores:
        cells, title = found.cells(score), printable(title_of(score))
        rows = [("", "", "mean", "lead")]
        for settings, policy, mean, lead in cells:
            rows.append((settings, policy, mean.text(), lead.text() if lead else ""))
        shown = rows if cells[0].settings else [row[1:] for row in rows]
        parts.append(f"{title[:1].upper()}{title[1:]}:\n{table(shown)}")
    return "\n\n".join([*parts, f"The picture is {folder / PICTURE}"])


def trained(run: "Run | Seeds") -> None:
    from covey.cli.advice import advice

    if isinstance(run, Sequence):
        _trained_seeds(run)
        return
    summary = run.summary
    speed = summary["steps_per_second"]  # 0 if there was only the first iteration, which compiles
    print(
        f"Trained {summary['steps']:,} steps in all. "
        f"Compiling and starting took {summary['compile_seconds']:.1f} s, "
        f"and the rest {summary['train_seconds']:.1f} s"
        + (f", at {speed:,.0f} steps a second." if speed else ".")
    )
    print(_outcome(run))
    for line in advice(run):
        print(line)
    print(f"The learning curve is {run.path / 'curve.png'}. Next:")
    if not summary["environment"]:
        suggest(command("eval", run.path, "--env", "ENV"))
        return
    against = command("compare", run.path, "random")
    view = command("view", run.path, "--out", run.path / "replay.html")
    suggest(command("eval", run.path), against, view, *_rendering(run))


def _outcome(run: "Run") -> str:
    from covey.settings.text import figure
    from covey.store.logs import HELD_OUT

    if figures := run.summary["evaluation"]:
        return evaluation(figures, _sampled(run))
    losses = {k: x[-1] for k, x in run.metrics.items() if k.startswith(HELD_OUT)}
    rows = ((name.removeprefix(HELD_OUT), figure(x, 3)) for name, x in losses.items())
    return f"With no environment, there is no return. Losses on held-out episodes:\n{table(rows)}"


def _rendering(run: "Run") -> list[str]:
    return [command("render", run.path)] if run.summary.get("draws") else []


def _sampled(run: "Run") -> bool:
    from covey.config.file import read_config

    return bool(read_config(run.path / "config.toml").run.get("eval_sample"))


def _trained_seeds(seeds: "Seeds") -> None:
    from covey.cli.advice import advice
    from covey.studies.seeds import pool, seeds_to_pool

    print(f"Trained {len(seeds)} seeds.")
    try:
        seeds_to_pool(seeds.path)
    except InputError as error:
        print(printable(str(error)))
    else:
        last = {run.summary["seed"]: run.summary["evaluation"] for run in seeds}
        if all(last.values()):
            print(evaluation(pool(last), _sampled(seeds[0])))
    for run in seeds:
        for line in advice(run) if run.summary["evaluation"] else [_outcome(run)]:
            print(f"Seed {run.summary['seed']}: {line}")
    print("Next:")
    if seeds[0].summary["environment"]:
        suggest(command("eval", seeds.path), command("report", seeds.path), *_rendering(seeds[0]))
    else:
        suggest(command("eval", seeds.path, "--env", "ENV"))


def crossplay(result: "Crossplay", heat_map: Path) -> str:
    numbers = [str(i + 1) for i in range(len(result.runs))]
    parts = [
        table(zip(numbers, result.runs, strict=True)),
        f"Rows give {result.rows}, and columns {result.columns}. "
        f"Means of the same {result.episodes} episodes, with 95% intervals."
        + _repeats(result.distinct_episodes, result.episodes),
    ]
    for name, grid in result.grids.items():
        kind, _, subject = name.partition("/")
        title = f"Episode return of one {subject}" if kind == "return" else subject
        rows = [(n, *(cell.text() for cell in row)) for n, row in zip(numbers, grid, strict=True)]
        heading, below = ("", *numbers), ""
        if strangers := result.strangers.get(name):
            heading = *heading, "with strangers"
            pairs = zip(rows, result.strangers_by_row, strict=True)
            rows = [(*row, means[name].text()) for row, means in pairs]
            own, others = result.own[name].text(), strangers.text()
            below = f"\n  In all, {own} with a run's own team, and {others} with strangers"
        parts.append(f"{title}:\n{table([heading, *rows])}{below}")
    return "\n\n".join([*parts, f"The heat map is {heat_map}"])


def ratings(result: "Ratings", plot: Path) -> str:
    numbers = [str(i + 1) for i in range(len(result.players))]
    rated = zip(numbers, result.players, (x.text(".0f") for x in result.elo), strict=True)
    shares = [(n, *(f"{x:.0%}" for x in row)) for n, row in zip(numbers, result.wins, strict=True)]
    circles = [
        f"{', '.join(numbers[i] for i in circle)} go round in a circle: each clearly beats another "
        "of them. Their ratings don't say who would win."
        for circle in result.circles
    ]
    repeats = result.distinct_matches < result.episodes
    counted = f", of which one pair had only {result.distinct_matches} distinct" if repeats else ""
    parts = [
        f"Elo ratings with 95% intervals, from {result.episodes} matches a pair{counted}:\n"
        + table(rated),
        f"How often the row beat the column (a tie is half):\n{table([('', *numbers), *shares])}",
    ]
    return "\n\n".join([*parts, *circles, f"The plot is {plot}"])


def tuned(result: "Tuned") -> str:
    from covey.settings.text import figure

    rows = [
        (each.name, figure(each.first), figure(each.mean), " ".join(map(figure, each.scores)))
        for each in result.finalists
    ]
    best = result.finalists[0]
    over = ", ".join(each.name for each in result.finalists if each.excess)
    limits = f"These broke a limit in some seed, so they come last: {over}." if over else ""
    if best.excess:
        limits = "None kept the limits in every seed. The first came nearest."
    verdict = "None beat the settings that it started from." if best.is_start else "The best has:"
    changes = [(key, json.dumps(value)) for key, value in best.values.items()]
    pruned, failed = result.outcomes.count("pruned"), result.outcomes.count("failed")
    parts = [
        f"{len(result.outcomes)} trials: {pruned} were stopped early, and {failed} failed.",
        "The best were trained again on fresh seeds. Their returns:",
        table([("", "in the search", "fresh mean", "each seed"), *rows]),
        limits,
        verdict,
        table(changes),
        f"Wrote {result.file}. Next:",
    ]
    return "\n".join(filter(None, parts))


def suggest(*commands: str) -> None:
    for line in commands:
        print(f"  {line}")


def checked(report: "Report") -> str:
    sections = [report.title, table(report.groups), "\n".join(report.facts)]
    for heading, findings in [("This breaks", report.faults), ("This may hurt", report.risks)]:
        if findings:
            sections.append("\n".join([f"{heading} training:", *(f"  - {x}" for x in findings)]))
    if not (report.faults or report.risks):
        sections.append("No problems found.")
    return "\n\n".join(sections)
