"""The commands that work on many runs."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covey.cli import options, printing
from covey.errors import command, require_extra, unknown


def compare(
    policies: options.Policies,
    env: options.OtherEnv = None,
    vary: Annotated[
        list[str] | None, Option(metavar="env.KEY=LIST", help="Values to try. May be repeated.")
    ] = None,
    episodes: options.Episodes = 200,
    seed: options.EpisodeSeed = 0,
    sample: options.Sample = False,
    assignments: options.Assignments = None,
    out: options.Folder = None,
    as_json: options.Json = False,
) -> None:
    """Score policies on the same episodes, under each of several settings."""
    from covey.analysis.compare import measure
    from covey.analysis.comparison import write_comparison
    from covey.play.opening import Play
    from covey.store.files import make_folder
    from covey.store.folder import RunFolder

    asked = Play.parse({"episodes": episodes, "seed": seed})
    varied, settings = options.varied(vary), options.settings(assignments)
    if out:
        make_folder((out := out.expanduser()).parent)
    with printing.only_results():
        found = measure(policies, env, varied, asked, sample, settings)
    out = out or RunFolder.unused("compare", found.environment).path
    write_comparison(out, found)
    rows = {"rows": found.rows}
    print(json.dumps(rows, default=str) if as_json else printing.compared(found, out))


def crossplay(
    runs: options.Policies,
    episodes: options.Episodes = 1000,
    seed: options.EpisodeSeed = 0,
    sample: options.SampleOrGreedy = None,
    env: options.OtherEnv = None,
    assignments: options.Assignments = None,
    out: Annotated[Path, Option(metavar="FILE.png", help="The heat map.")] = Path("crossplay.png"),
    as_json: options.Json = False,
) -> None:
    """Play every policy's team against every policy's other team."""
    from covey.analysis import crossplay as cross
    from covey.studies.seeds import each_run

    _check_picture(out)
    with printing.only_results():
        players = [each for run in runs for each in each_run(run)]
        settings = options.settings(assignments)
        result = cross.crossplay(players, episodes, seed, sample, env, settings)
    cross.write_heat_map(out, result)
    print(json.dumps(result.as_json()) if as_json else printing.crossplay(result, out))


def rate(
    runs: Annotated[
        list[str], Argument(metavar="POLICY...", help="Policies, or one run for its snapshots.")
    ],
    episodes: Annotated[int, Option(metavar="N", help="For each pair, from each seat.")] = 200,
    seed: options.EpisodeSeed = 0,
    sample: Annotated[bool, Option("--sample/--greedy", help="How trained policies act.")] = True,
    env: options.OtherEnv = None,
    assignments: options.Assignments = None,
    out: Annotated[Path, Option(metavar="FILE.png", help="The plot.")] = Path("ratings.png"),
    as_json: options.Json = False,
) -> None:
    """Play policies against one another from both seats, and rate them."""
    from covey.analysis import ratings

    _check_picture(out)
    with printing.only_results():
        result = ratings.rate(runs, episodes, seed, sample, env, options.settings(assignments))
    ratings.write_plot(out, result)
    print(json.dumps(result.as_json()) if as_json else printing.ratings(result, out))


def reproduce(
    paper: Annotated[str, Argument(metavar="PAPER", help="maddpg-paper or cooperative-benchmark.")],
    out: options.Folder = None,
    quick: Annotated[bool, Option("--quick", help="One short seed, to try the command.")] = False,
    quiet: options.Quiet = False,
) -> None:
    """Train what a paper's tables need, and set the results beside them."""
    from covey.papers.reproduce import PAPERS
    from covey.papers.reproduce import reproduce as run

    if paper not in PAPERS:
        raise unknown("paper", paper, PAPERS)
    out = out or Path("runs", f"{paper}-quick" if quick else paper)
    with printing.only_results():
        page = run(PAPERS[paper], out, quick, quiet)
    print(page.read_text("utf-8"))
    print(f"Wrote {page}, with its pictures beside it.")


def sweep(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="What to search over.")],
    out: options.Folder = None,
    ray: options.Ray = None,
    quiet: options.Quiet = False,
) -> None:
    """Train a grid or a random search. Run it again to go on."""
    from covey.studies.sweep.run import run_sweep

    out = out or Path("runs", file.stem)
    with printing.only_results():
        trials, elsewhere = run_sweep(file, out, ray, quiet)
    if elsewhere:
        print(f"No trial is free. Other processes are training the last {elsewhere} of {trials}.")
        return
    print(f"All {trials} trials are finished, and listed in {out / 'trials.csv'}. Next:")
    printing.suggest(command("report", out))


def tune(
    algorithm: options.Algorithm,
    env: options.Env,
    trials: Annotated[int, Option(metavar="N", help="Settings to try, in all.")] = 40,
    steps: options.Steps = None,
    team: options.Teams = None,
    assignments: options.Assignments = None,
    config: options.ConfigFile = None,
    out: options.Folder = None,
    ray: options.Ray = None,
    quiet: options.Quiet = False,
) -> None:
    """Search for settings that learn better, and write best.toml. Run it again to go on."""
    require_extra("Tuning", "tune", "optuna")
    from covey.config.request import gather
    from covey.studies.tune.run import run_tuning

    teams = options.teams(team) or None
    given = gather(config, options.settings(assignments), steps=steps, teams=teams)
    with printing.only_results():
        tuned = run_tuning(algorithm, env, given, trials, out, ray, quiet)
    print(printing.tuned(tuned))
    printing.suggest(command("train", algorithm, env, "--config", tuned.file))


def report(
    runs: Annotated[
        list[str], Argument(metavar="[LABEL=]RUN...", help="Runs, comparisons, or folders of them.")
    ],
    out: Annotated[Path, Option(metavar="FILE.html", help="The page.")] = Path("report.html"),
    baseline: Annotated[
        list[str] | None, Option(metavar="LABEL=POLICY", help="Play it, and draw its level.")
    ] = None,
    animate: Annotated[
        bool, Option("--animate", help="Animate the best runs even if that runs your code.")
    ] = False,
) -> None:
    """Compare runs on one HTML page."""
    from covey.analysis.report.page import write_report

    baselines = options.pairs("--baseline", baseline, "LABEL=POLICY, as in Chance=random")
    with printing.only_results():
        folder = write_report(runs, out, baselines, animate)
    print(f"Wrote {out}, and its figures and tables in {folder}")


def _check_picture(path: Path) -> None:
    from covey.store.files import check_suffix, make_folder

    check_suffix(path, ".png")
    make_folder(path.parent)
