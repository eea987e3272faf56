"""Joins the replays and the page's own files into one HTML file."""

import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from html import escape
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

from covey.envs.source import Source, environment_name
from covey.types import Team
from covey.viewer.replay import Replay

SCRIPTS = "elements", "tables", "traces", "strip", "agent", "policy", "main"


@dataclass(frozen=True)
class Page:
    """The replay viewer's page. A notebook shows it, and `html` is its text."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 720px; border: 0; background: white"
        source = escape(self.html)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{source}"></iframe>'


def make_page(source: Source, replays: Sequence[tuple[str, Replay]], sample: bool) -> Page:
    """`replays` has each policy's name with its replay."""
    spec, agents = source.spec, source.order
    pictures: dict[str, int] = {}
    names: dict[str, int] = {}  # agents that have the same names share them
    policies = [
        {
            "name": name,
            "names": [names.setdefault(json.dumps(x), len(names)) for x in replay.names(agents)],
            "episodes": list(replay.episodes(agents, pictures)),
        }
        for name, replay in replays
    ]
    data: dict[str, Any] = {
        "environment": environment_name(source.name),
        "sample": sample,
        "rate": replays[0][1].rate,
        "agents": agents,
        "sides": [list(map(agents.index, Team(spec, side).agents)) for side in spec.sides],
        "names": list(map(json.loads, names)),
        "pictures": list(pictures),
        "policies": policies,
    }
    script = "\n".join(_read(f"{name}.js") for name in SCRIPTS)
    digest = b64encode(sha256(script.encode()).digest()).decode()  # no other script may run
    template = Environment(autoescape=True, undefined=StrictUndefined).from_string(
        _read("page.html")
    )
    return Page(
        template.render(replay=data, script=script, digest=digest, style=_read("style.css"))
    )


def _read(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text("utf-8")
