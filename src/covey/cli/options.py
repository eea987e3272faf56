"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Algorithm = Annotated[str, Argument(metavar="ALGO", help="See `covey list`.")]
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
OtherEnv = Annotated[
    str | None, Option("--env", metavar="ENV", help="Play in another environment.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Folder = Annotated[
    Path | None, Option(metavar="DIR", help="The folder to write. Default: in runs/.")
]
