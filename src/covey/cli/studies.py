"""The commands that work on many runs."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covey.cli import options, printing
from covey.errors import command, unknown


def crossplay(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Runs, or folders of seeds.")],
    episodes: options.Episodes = 1000,
    seed: options.EpisodeSeed = 0,
    sample: options.SampleOrGreedy = None,
    out: Annotated[Path, Option(metavar="FILE.png", help="The heat map.")] = Path("crossplay.png"),
    as_json: options.Json = False,
) -> None:
    """Play every run's team against every run's other team."""
    from covey.analysis import crossplay as cross
    from covey.studies.seeds import each_run

    cross.check_picture(out)
    with printing.only_results():
        players = [each for run in runs for each in each_run(run)]
        result = cross.crossplay(players, episodes, seed, sample)
    cross.write_heat_map(out, result)
    print(json.dumps(result.as_json()) if as_json else printing.crossplay(result, out))


def rate(
    runs: Annotated[
        list[str], Argument(metavar="RUN...", help="Policies, or one run for its snapshots.")
    ],
    episodes: Annotated[int, Option(metavar="N", help="For each pair, from each seat.")] = 200,
    seed: options.EpisodeSeed = 0,
    sample: options.SampleOrGreedy = None,
    out: Annotated[Path, Option(metavar="FILE.png", help="The plot.")] = Path("ratings.png"),
    as_json: options.Json = False,
) -> None:
    """Play policies against one another from both seats, and rate them."""
    from covey.analysis import ratings
    from covey.analysis.crossplay import check_picture

    check_picture(out)
    with printing.only_results():
        result = ratings.rate(runs, episodes, seed, sample)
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
        trials = run_sweep(file, out, ray, quiet)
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
    from covey.config.request import gather
    from covey.studies.tune import check_optuna

    check_optuna()
    from covey.studies.tune.run import run_tuning

    teams = options.teams(team) or None
    given = gather(config, options.settings(assignments), steps=steps, teams=teams)
    with printing.only_results():
        tuned = run_tuning(algorithm, env, given, trials, out, ray, quiet)
    print(printing.tuned(tuned))
    printing.suggest(command("train", algorithm, env, "--config", tuned.file))


def report(
    runs: Annotated[
        list[str], Argument(metavar="[LABEL=]RUN...", help="Runs, or folders of them.")
    ],
    out: Annotated[Path, Option(metavar="FILE.html", help="The page.")] = Path("report.html"),
) -> None:
    """Compare runs on one HTML page."""
    from covey.analysis.report.page import write_report

    with printing.only_results():
        folder = write_report(runs, out)
    print(f"Wrote {out}, and its figures and tables in {folder}")
