"""Results as plain text."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import TYPE_CHECKING, Any

from covey.errors import command

if TYPE_CHECKING:
    from covey import Run
    from covey.run.check import Report


def only_results() -> AbstractContextManager[Any]:
    """Keep what a user's environment prints out of standard output."""
    return redirect_stdout(sys.stderr)


def table(rows: Iterable[Sequence[str]]) -> str:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def evaluation(figures: dict[str, Any], sample: bool = False) -> str:
    manner = "sampling actions" if sample else "acting greedily"
    text = f"Each agent's episode return, mean of {figures['episodes']} episodes, {manner}:\n"
    text += table((agent, f"{value:.2f}") for agent, value in figures["return"].items())
    if figures["metrics"]:
        text += "\nMetrics, mean over the episodes:\n"
        text += table((name, f"{value:.3f}") for name, value in figures["metrics"].items())
    return text


def trained(run: "Run") -> None:
    summary = run.summary
    print(
        f"Trained {summary['steps']:,} steps in {summary['train_seconds']:.1f} s "
        f"({summary['steps_per_second']:,.0f} a second), "
        f"after {summary['compile_seconds']:.1f} s of compiling."
    )
    print(evaluation(summary["evaluation"]))
    print(f"The learning curve is {run.path / 'curve.png'}. Next:")
    more = command("resume", run.path, "--steps", 2 * summary["steps"])
    suggest(command("eval", run.path), command("render", run.path), more)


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
