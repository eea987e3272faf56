"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from covey.errors import InputError

Algorithm = Annotated[
    str, Argument(metavar="ALGO", help="See `covey list`, or name your own as FILE.py:CLASS.")
]
ENV = "A built-in name, pettingzoo:FILE.py:FACTORY, and so on."
Env = Annotated[str, Argument(metavar="ENV", help=ENV)]
EnvIfAny = Annotated[str | None, Argument(metavar="[ENV]", help=f"{ENV} Needed without --data.")]
Run = Annotated[str, Argument(metavar="RUN", help="A run folder.")]
Snapshot = Annotated[str, Argument(metavar="RUN", help="A run folder, RUN@best or RUN@STEP.")]
POLICY = "A run folder, RUN@best, RUN@STEP, `random`, or a rule as FILE.py:NAME."
Policy = Annotated[str, Argument(metavar="POLICY", help=POLICY)]
Policies = Annotated[
    list[str], Argument(metavar="POLICY...", help=f"{POLICY} Or a folder of seeds.")
]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting. May be repeated.")
]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
Episodes = Annotated[int, Option(metavar="N", help="Episodes to play.")]
EpisodeSeed = Annotated[int, Option(metavar="S", help="Decides the episodes.")]
Sample = Annotated[bool, Option("--sample", help="Draw actions instead of taking the likeliest.")]
SampleOrGreedy = Annotated[
    bool | None, Option("--sample/--greedy", help="Default: sample in turn-based games.")
]
OtherEnv = Annotated[
    str | None, Option("--env", metavar="ENV", help="Where to play. Default: the run's own.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Folder = Annotated[
    Path | None, Option(metavar="DIR", help="The folder to write. Default: in runs/.")
]
Steps = Annotated[str | None, Option(metavar="N", help="Such as 2000000, 2e6 or 2M.")]
Teams = Annotated[
    list[str] | None,
    Option(metavar="ROLES=WHO", help="Give roles an ALGO, a POLICY or `script`."),
]
ConfigFile = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings in a file.")]
Workers = Annotated[
    str | None, Option(metavar="ADDRESS", help="Step the environment on a Ray cluster.")
]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on a Ray cluster; `local` starts one.")
]


def settings(assignments: list[str] | None) -> dict[str, object]:
    from covey.settings.text import parse_assignments

    return parse_assignments(assignments or [])


def teams(flags: list[str] | None) -> dict[str, str]:
    return pairs("--team", flags, "ROLES=WHO, as in agent=ddpg")


def varied(flags: list[str] | None) -> dict[str, Any]:
    """A list may go without its brackets."""
    lists = pairs("--vary", flags, "KEY=LIST, as in env.N=[3,5]")
    return settings(
        [f"{key}={x}" if x.startswith("[") else f"{key}=[{x}]" for key, x in lists.items()]
    )


def pairs(option: str, flags: list[str] | None, form: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for flag in flags or ():
        name, _, value = (part.strip() for part in flag.partition("="))
        if not (name and value):
            raise InputError(f"{option} {flag!r} isn't {form}.")
        if name in found:
            raise InputError(f"{option} names {name} twice. Name each once.")
        found[name] = value
    return found
