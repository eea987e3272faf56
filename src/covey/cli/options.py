"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from covey.errors import InputError

Algorithm = Annotated[
    str, Argument(metavar="ALGO", help="See `covey list`, or name your own as FILE.py:CLASS.")
]
Env = Annotated[
    str, Argument(metavar="ENV", help="A built-in name, pettingzoo:FILE.py:FACTORY, and so on.")
]
Run = Annotated[str, Argument(metavar="RUN", help="A run folder.")]
Policy = Annotated[str, Argument(metavar="RUN", help="A run folder, RUN@best or RUN@STEP.")]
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
    str | None, Option("--env", metavar="ENV", help="Play in another environment.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Folder = Annotated[
    Path | None, Option(metavar="DIR", help="The folder to write. Default: in runs/.")
]
Steps = Annotated[str | None, Option(metavar="N", help="Such as 2000000, 2e6 or 2M.")]
Teams = Annotated[
    list[str] | None,
    Option(metavar="ROLES=WHO", help="Give roles an ALGO, a frozen RUN, `random` or `script`."),
]
ConfigFile = Annotated[Path | None, Option(metavar="FILE.toml", help="Settings in a file.")]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on a Ray cluster; `local` starts one.")
]


def settings(assignments: list[str] | None) -> dict[str, object]:
    from covey.settings.text import parse_assignments

    return parse_assignments(assignments or [])


def teams(flags: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for flag in flags or ():
        roles, _, who = (part.strip() for part in flag.partition("="))
        if not (roles and who):
            raise InputError(f"--team {flag!r} isn't ROLES=WHO, as in agent=ddpg.")
        if roles in found:
            raise InputError(f"--team names {roles} twice. Name each role once.")
        found[roles] = who
    return found
