"""Writes our results beside the paper's, with learning curves and animations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from covey.analysis.report.curves import Styles, add_legend, curves_of, draw_curves
from covey.analysis.report.runs import Logged, Variant, find_runs
from covey.papers.tables import MINUTES, TEAM_RETURN, Entry, Paper, Table
from covey.play.opening import open_for_play
from covey.run import Run
from covey.statistics import FEWEST, mean
from covey.store.figures import new_figure, save
from covey.store.files import write_bytes
from covey.store.tables import write_csv
from covey.studies.trial import Trial

Scores = list[dict[str, float]]  # a row's metrics, for each seed
Trials = Mapping[str, Sequence[Trial]]  # by the training's name, one for each seed
PANELS_ACROSS = 3
PAPER, RELEASED = "paper", "released code"


def write_page(
    out: Path,
    paper: Paper,
    scores: Mapping[str, Sequence[Scores]],
    trials: Trials,
    episodes: int,
    quick: bool,
) -> Path:
    lines = [f"# {paper.title}", ""]
    if quick:
        lines += ["**These quick runs only try the command: they are too short to learn.**", ""]
    lines += [
        f"Each seed plays the same {episodes} episodes. A cell gives the mean over seeds, and then "
        f"every seed. With {FEWEST} or more seeds whose scores differ, the mean score has a 95% "
        f"confidence interval. {paper.method}",
    ]
    records: list[list] = [["table", "row", "measure", "paper", "seed", "value", "released"]]
    for table in paper.tables:
        headings = [""]
        for i, heading in enumerate(table.measures.values()):
            headings += [heading, *_sources(table, i)]
        lines += ["", f"## {table.title}", "", _line(headings), "|---" * len(headings) + "|"]
        for row, by_seed in zip(table.rows, scores[table.name], strict=True):
            cells = [row.label]
            for i, (metric, heading) in enumerate(table.measures.items()):
                scale, form = (100, ".1f") if heading.endswith("%") else (1, ".3g")
                values = [scale * metrics[metric] for metrics in by_seed]
                theirs = _published(row, i)
                every = " ".join(format(value, form) for value in values)
                found = mean(values).within(0, 100) if scale == 100 else mean(values)
                # Later seeds reuse what the first compiled, so times aren't independent samples.
                bare = found.low is None or metric == MINUTES
                average = format(found.value, form) if bare else found.text(form)
                cells.append(f"**{average}**<br>{every}")
                cells += [str(theirs.get(source, "")) for source in _sources(table, i)]
                known = [table.name, row.label, heading, theirs.get(PAPER)]
                for seed, value in enumerate(values):
                    records.append([*known, seed, value, theirs.get(RELEASED)])
            lines.append(_line(cells))
        shown = table.rows[0].training
        sample = shown.settings.get("run.eval_sample", False)
        Run(trials[shown.name][0].path).render(out / f"{table.name}.gif", sample=sample)
        lines += ["", f"![{table.rows[0].label}, seed 0]({table.name}.gif)"]
    lines += ["", "![Learning curves](curves.png)", ""]
    _write_curves(out / "curves.png", paper.tables, trials)
    write_csv(out / "tables.csv", records)
    write_bytes(out / "tables.md", "\n".join(lines).encode())
    return out / "tables.md"


def _published(row: Entry, measure: int) -> dict[str, float | str]:
    """Returns others' figures for a table's measure, by their source."""
    sources = {PAPER: row.paper[measure:], RELEASED: row.released[measure:]}
    return {source: x[0] for source, x in sources.items() if x and x[0] is not None}


def _sources(table: Table, measure: int) -> list[str]:
    return list(dict.fromkeys(x for row in table.rows for x in _published(row, measure)))


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _write_curves(path: Path, tables: Sequence[Table], trials: Trials) -> None:
    """Plot each table's first measure in a panel, for each pair of teams that trained together."""
    across = min(len(tables), PANELS_ACROSS)
    down = -(-len(tables) // across)
    with new_figure(4.8 * across, 3.6 * down) as figure:
        for i, table in enumerate(tables):
            variants = [
                Variant(row.label, {}, [*map(_read, trials[row.training.name])])
                for row in table.rows
                if row.adversary in (None, row.training) and not row.settings
            ]
            column = f"eval/metrics/{next(iter(table.measures))}"
            curves = curves_of(variants, column, "steps", Styles())
            axes = figure.add_subplot(down, across, i + 1)
            lines = draw_curves(axes, curves, column, "steps", {})
            add_legend(axes, lines, fontsize=9)
            axes.set_title(table.title, fontsize=10)
        save(figure, path)


def _read(trial: Trial) -> Logged:
    """Read its logs, which have each team's mean return, and add the sum over all agents."""
    [run] = find_runs([trial.path])
    teams = [each.team for each in open_for_play(run.path)[0].policies]
    totals = (sum(row[f"eval/return/{t.name}"] * len(t.agents) for t in teams) for row in run.rows)
    column = f"eval/metrics/{TEAM_RETURN}"
    rows = [row | {column: total} for row, total in zip(run.rows, totals, strict=True)]
    return replace(run, rows=rows)
