"""How runs and animations show themselves in a notebook."""

from base64 import b64encode
from html import escape
from pathlib import Path

from covey.config.file import read_config
from covey.settings.text import figure
from covey.store.curve import draw_curve
from covey.store.folder import RunFolder
from covey.store.logs import read_metrics
from covey.system.importing import short_name
from covey.training.recorder import read_summary


class Animation(type(Path())):  # type: ignore[misc]  # Python 3.11 can't subclass Path itself
    """The path of a .gif or .mp4."""

    def _repr_html_(self) -> str | None:
        kind = self.suffix.lower()
        if kind not in (".gif", ".mp4") or not self.is_file():
            return None  # paths that are made from it have its class too
        if kind == ".gif":
            return f'<img src="{embedded("image/gif", self.read_bytes())}" alt="Episodes">'
        return f'<video src="{embedded("video/mp4", self.read_bytes())}" controls loop></video>'


def run_as_html(folder: RunFolder) -> str:
    config, rows = read_config(folder.config), read_metrics(folder.metrics)
    title = f"{short_name(config.algorithm)} on {config.environment}"
    facts = {"folder": str(folder.path), "seed": str(config.seed)}
    if summary := read_summary(folder) if folder.summary.exists() else {}:
        facts["status"] = summary["status"]
        facts["steps"] = f"{summary['steps']:,} of {config.steps:,}"
        facts["steps a second"] = f"{summary.get('steps_per_second', 0):,.0f}"
    facts |= {k: figure(x) for row in rows[-1:] for k, x in row.items() if k.startswith("eval/")}
    cells = "".join(f"<tr><th>{escape(k)}</th><td>{escape(x)}</td></tr>" for k, x in facts.items())
    html = f"<p><b>{escape(title)}</b></p><table>{cells}</table>"
    if rows:
        picture = embedded("image/png", draw_curve(rows, summary.get("levels", {}), ""))
        html += f'<img src="{picture}" alt="Learning curve">'
    return html


def embedded(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"
