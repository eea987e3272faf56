"""The final scores as a LaTeX table."""

from collections.abc import Mapping

from covey.errors import printable
from covey.statistics import Estimate

ESCAPES = {ord(x): f"\\{x}" for x in "&%$#_{}"} | {ord(x): f"{{{x}}}" for x in "[]*"}
ESCAPES |= {ord("\\"): r"\textbackslash{}", ord("~"): r"\textasciitilde{}", ord("\n"): " "}
ESCAPES |= {ord("^"): r"\textasciicircum{}", ord("<"): r"\textless{}", ord(">"): r"\textgreater{}"}
ESCAPES |= {ord("|"): r"\textbar{}"}


def table(columns: Mapping[str, Mapping[str, Estimate]]) -> str:
    """Returns a booktabs table of `columns`, which are by heading and then by variant."""
    labels = dict.fromkeys(label for column in columns.values() for label in column)
    rows = ([_text(x), *(_cell(column.get(x)) for column in columns.values())] for x in labels)
    lines = [
        r"% Interquartile means over seeds, with 95% intervals. It needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{l{'r' * len(columns)}}}",
        r"\toprule",
        _row(["", *map(_text, columns)]),
        r"\midrule",
        *map(_row, rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _text(text: str) -> str:
    return printable(text).translate(ESCAPES)


def _cell(found: Estimate | None) -> str:
    if found is None:
        return "--"
    value, _, interval = found.text().partition(" ")
    return f"${value}$" if found.low is None else rf"${value}$ {{\scriptsize ${interval}$}}"
