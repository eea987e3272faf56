"""The commands."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperGroup

import covey
from covey.cli import options, printing, studies
from covey.errors import InputError, Interrupted, command, printable


class Commands(TyperGroup):
    def invoke(self, context: Any) -> Any:
        try:
            return super().invoke(context)
        except Interrupted as error:  # typer would end on it without a word
            print(printable(str(error)), file=sys.stderr)
            raise


app = typer.Typer(
    cls=Commands, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


@app.callback(invoke_without_command=True)
def root(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Train teams of reinforcement-learning agents. Try: covey train mappo simple_spread"""
    if version:
        print(f"covey {covey.__version__}")
        raise typer.Exit
    if not context.invoked_subcommand:
        print(context.get_help())
    elif "JAX_ENABLE_X64" in os.environ:  # without it, a command's --help needs no JAX
        from covey.system.compiler import single_precision

        context.with_resource(single_precision())


@app.command()
def train(
    algorithm: options.Algorithm,
    env: options.EnvIfAny = None,
    data: Annotated[
        Path | None,
        Option(metavar="FILE", help="Learn from recorded episodes. ENV is then only to evaluate."),
    ] = None,
    steps: options.Steps = None,
    seed: Annotated[int | None, Option(metavar="S", help="Default: 0.")] = None,
    seeds: Annotated[
        int | None, Option(metavar="K", help="Train K seeds from --seed on, one to a core.")
    ] = None,
    team: options.Teams = None,
    self_play: Annotated[
        bool, Option("--self-play", help="Train the sides against one another, and their past.")
    ] = False,
    init: Annotated[str | None, Option(metavar="RUN", help="Start from this policy.")] = None,
    assignments: options.Assignments = None,
    config: options.ConfigFile = None,
    out: options.Folder = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the run in --out, if it has been begun.")
    ] = False,
    ray: options.Workers = None,
    quiet: options.Quiet = False,
) -> None:
    """Train a new run."""
    with printing.only_results():
        run = covey.train(
            algorithm,
            env,
            data=data,
            steps=steps,
            seed=seed,
            seeds=seeds,
            teams=options.teams(team),
            self_play=self_play,
            init=init,
            settings=options.settings(assignments),
            config=config,
            out=out,
            resume=resume,
            ray=ray,
            quiet=quiet,
        )
    printing.trained(run)


@app.command()
def resume(
    run: options.Run,
    steps: Annotated[str | None, Option(metavar="N", help="The new total.")] = None,
    env: Annotated[
        str | None, Option("--env", metavar="ENV", help="The run's environment, if it has moved.")
    ] = None,
    accept_changes: Annotated[
        bool, Option("--accept-changes", help="Go on although a file of yours was edited.")
    ] = False,
    ray: options.Workers = None,
    quiet: options.Quiet = False,
) -> None:
    """Go on from a run's newest checkpoint."""
    with printing.only_results():
        resumed = covey.open(Path(run)).resume(
            steps, env=env, quiet=quiet, accept_changes=accept_changes, ray=ray
        )
    printing.trained(resumed)


@app.command("eval")
def evaluate(
    run: options.Policy,
    episodes: options.Episodes = 1000,
    seed: options.EpisodeSeed = 0,
    sample: options.Sample = False,
    env: options.OtherEnv = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
    save_replay: Annotated[
        Path | None, Option(metavar="DIR", help="With the real game, write the game's replay here.")
    ] = None,
) -> None:
    """Score a run, a rule or random play."""
    with printing.only_results():
        figures = covey.open(run).evaluate(
            episodes,
            seed=seed,
            sample=sample,
            env=env,
            settings=options.settings(assignments),
            save_replay=save_replay,
        )
    from covey.play.opening import is_run

    manner = sample if is_run(run) else None
    print(json.dumps(figures) if as_json else printing.evaluation(figures, manner))


@app.command()
def render(
    run: options.Policy,
    episodes: options.Episodes = 3,
    seed: options.EpisodeSeed = 0,
    sample: options.Sample = False,
    env: options.OtherEnv = None,
    assignments: options.Assignments = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .gif or .mp4. Default: RUN/episodes.gif.")
    ] = None,
    show: Annotated[bool, Option("--show", help="Play the episodes in a window.")] = False,
) -> None:
    """Make an animation of a policy."""
    settings = options.settings(assignments)
    with printing.only_results():
        path = _one(run).render(
            out, episodes=episodes, seed=seed, sample=sample, env=env, settings=settings, show=show
        )
    if path:
        print(f"Wrote {path}")


@app.command()
def record(
    run: options.Policy,
    out: Annotated[Path, Option(metavar="FILE.npz", help="The file to write.")],
    episodes: options.Episodes = 10,
    seed: options.EpisodeSeed = 0,
    sample: options.Sample = False,
    env: options.OtherEnv = None,
    assignments: options.Assignments = None,
) -> None:
    """Write every transition of some episodes, as NumPy arrays."""
    settings = options.settings(assignments)
    with printing.only_results():
        arrays = _one(run).record(
            episodes, out=out, seed=seed, sample=sample, env=env, settings=settings
        )
    print(f"Wrote {len(arrays['step']):,} steps of {episodes:,} episodes to {out}")


@app.command()
def view(
    policies: Annotated[list[str], Argument(metavar="POLICY...", help=options.POLICY)],
    out: Annotated[Path, Option(metavar="FILE.html", help="The file to write.")],
    episodes: options.Episodes = 10,
    seed: options.EpisodeSeed = 0,
    sample: options.Sample = False,
    env: options.OtherEnv = None,
    assignments: options.Assignments = None,
    pictures: Annotated[bool, Option(help="Draw the environment at each step.")] = True,
) -> None:
    """Write a page that shows what each agent saw, chose, expected and earned."""
    settings = options.settings(assignments)
    with printing.only_results():
        covey.view(
            policies,
            env,
            out=out,
            episodes=episodes,
            seed=seed,
            sample=sample,
            settings=settings,
            pictures=pictures,
        )
    print(f"Wrote {out}. Open it in a browser.")


@app.command("list")
def list_(
    name: Annotated[str | None, Argument(metavar="[ALGO | ENV]")] = None,
    env: Annotated[str | None, Argument(metavar="[ENV]")] = None,
    assignments: options.Assignments = None,
) -> None:
    """List what exists, or one name's settings. With ALGO ENV, list what that run would get."""
    from covey.cli import listing

    if assignments and not env:
        raise InputError("--set is for a run's settings: covey list ALGO ENV --set KEY=VALUE.")
    with printing.only_results():
        if name and env:
            text = listing.planned(name, env, options.settings(assignments))
        else:
            text = listing.one(name) if name else listing.everything()
    print(text)


@app.command()
def check(env: options.Env, assignments: options.Assignments = None) -> None:
    """Play an environment at random, and report what would break or hurt training."""
    from covey.training.check import check_environment

    with printing.only_results():
        report = check_environment(env, options.settings(assignments))
    print(printing.checked(report))
    if report.faults:
        raise InputError("The environment isn't fit for training yet. Mend what is listed above.")


@app.command("import")
def import_(
    weights: Annotated[Path, Argument(metavar="WEIGHTS", help="Safetensors, or a PyTorch file.")],
    env: options.Env,
    out: Annotated[Path, Option(metavar="RUN", help="The run folder to write.")],
    assignments: options.Assignments = None,
) -> None:
    """Turn PyMARL's or EPyMARL's agent into a run."""
    from covey.interop.pymarl import import_agent

    with printing.only_results():
        path = import_agent(weights, env, out, options.settings(assignments)).path
    print(f"Wrote {path}. Next:")
    printing.suggest(command("eval", path), command("render", path))


@app.command()
def export(
    run: options.Snapshot,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
) -> None:
    """Write a run's greedy policy as an ONNX model."""
    from covey.interop.onnx import export_run
    from covey.learners.teams import CENTRAL

    central = export_run(run, out)
    print(f"Wrote {out}")
    for team in central:
        print(f"The team {printable(team)} acts centrally: {CENTRAL}")


@app.command()
def trust(
    code: Annotated[
        list[str], Argument(metavar="FILE...", help="Python files, modules or interpreters.")
    ],
) -> None:
    """Let runs from elsewhere use this code of theirs, from now on."""
    covey.trust(*code)


def _one(policy: str) -> Any:
    """A folder of seeds is refused."""
    from covey.play.opening import is_run

    return covey.Run(policy) if is_run(policy) else covey.open(policy)


for study_command in (
    studies.compare,
    studies.crossplay,
    studies.rate,
    studies.reproduce,
    studies.sweep,
    studies.tune,
    studies.report,
):
    app.command()(study_command)
